//! How a job came out, before it is settled.

use std::time::Duration;

use super::Failure;

#[derive(Clone)]
pub(super) enum Outcome {
    Succeeded,
    /// The job's fact was completed already, so it is acked without running.
    Skipped,
    Failed(Failure),
    TimedOut,
    /// The job did not finish, through no fault of the message.
    Released(Failure),
    /// The lease or the claim was lost, so what the handler returned says nothing of its work.
    Lost,
}

impl Outcome {
    /// The outcome of a job that goes back to its queue for `delay`, at no cost.
    pub(super) fn put_back(reason: impl std::fmt::Display, delay: Duration) -> Self {
        Self::Released(Failure::new(reason).after(delay).uncounted())
    }

    /// Whether the message is to be acked.
    pub(super) fn is_done(&self) -> bool {
        matches!(self, Self::Succeeded | Self::Skipped)
    }

    /// Whether the message is to be charged an attempt.
    pub(super) fn is_charged(&self) -> bool {
        match self {
            Self::Failed(failure) => failure.permanent || !failure.uncounted,
            Self::TimedOut => true,
            Self::Succeeded | Self::Skipped | Self::Released(_) | Self::Lost => false,
        }
    }

    /// Whether the work may have been done, in whole or in part.
    pub(super) fn may_have_effects(&self) -> bool {
        match self {
            Self::Failed(failure) | Self::Released(failure) => failure.in_doubt,
            Self::Succeeded | Self::TimedOut | Self::Lost => true,
            Self::Skipped => false,
        }
    }
}

impl From<Result<(), Failure>> for Outcome {
    fn from(handled: Result<(), Failure>) -> Self {
        handled.map_or_else(Self::Failed, |()| Self::Succeeded)
    }
}
