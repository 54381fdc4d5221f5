//! What an ack, a nack or an extension does to its message, and what a late one is told.

use std::time::Duration;

use super::stored::{Failure, Stored};
use crate::atomic::{LeaseState, Settlement, Snapshot};
use crate::config::QueueKind;
use crate::error::{Error, LeaseEnd, Result};
use crate::nack::Nack;
use crate::receipt::Receipt;
use crate::time::{Span, Time};

/// What a receiver asks for, with its durations checked.
#[derive(Clone, Copy)]
pub(crate) enum Action<'a> {
    Ack,
    Nack { delay: Span, counted: bool, reason: Option<&'a str> },
    Reject { reason: Option<&'a str> },
    Extend(Span),
}

impl<'a> Action<'a> {
    pub(crate) fn nack(nack: &'a Nack) -> Result<Self> {
        let delay = Span::checked("nack delay", nack.delay)?;
        let reason = nack.reason.as_deref();
        Ok(match nack.permanent {
            true => Self::Reject { reason },
            false => Self::Nack { delay, counted: !nack.uncounted, reason },
        })
    }

    pub(crate) fn extend(timeout: Duration) -> Result<Self> {
        Span::checked("lease extension", timeout).map(Self::Extend)
    }

    #[inline]
    pub(crate) fn at(self, now: Time) -> Settlement {
        match self {
            Self::Ack => Settlement::Ack,
            Self::Nack { delay, counted, .. } => {
                Settlement::Nack { visible_at: now.after_delay(delay), counted }
            }
            Self::Reject { .. } => Settlement::Reject,
            Self::Extend(timeout) => Settlement::Extend { deadline: now.after(timeout) },
        }
    }
}

impl<P> Stored<P> {
    /// Runs `transition` for the holder of a receive, and if it succeeds records why a nack failed.
    #[inline]
    pub(crate) fn with_reason(
        &self,
        (kind, receive_count): (QueueKind, u32),
        action: Action<'_>,
        transition: impl FnOnce() -> Result<Snapshot, Snapshot>,
    ) -> Result<Snapshot, Snapshot> {
        let (reason, counted) = match action {
            Action::Nack { reason, counted, .. } => (reason, counted),
            Action::Reject { reason } => (reason, true),
            Action::Ack | Action::Extend(_) => return transition(),
        };
        // A failure with no reason given must not inherit that of an earlier one.
        let outdates_reason = counted && (receive_count > 1 || kind == QueueKind::Standard);
        // An attempt that costs nothing must not hide why one that counted failed.
        let hides_failure = !counted && self.earlier_attempts.load() > 0;
        if hides_failure || (reason.is_none() && !outdates_reason) {
            return transition();
        }
        let reason = reason.map(|reason| Box::new(Failure::Nacked(reason.into())));
        let mut failure = self.failure.lock();
        transition().inspect(|_| *failure = reason)
    }

    /// The error for the holder of a receive who found `word` in place of its lease, and how late
    /// that holder is.
    #[cold]
    pub(crate) fn lease_lost(
        &self,
        (receive_count, known_deadline): (u32, Time),
        word: Snapshot,
        now: Time,
    ) -> (Error, Duration) {
        let (cause, deadline) = match word.state() {
            LeaseState::Acked | LeaseState::Removed => (LeaseEnd::Removed, known_deadline),
            _ if !self.lease.is_generation(word, receive_count) => {
                (LeaseEnd::Superseded, self.expiry_of(receive_count).unwrap_or(known_deadline))
            }
            LeaseState::Leased | LeaseState::Expired => (LeaseEnd::Expired, word.time()),
            LeaseState::Fresh | LeaseState::Waiting | LeaseState::Rejected => {
                (LeaseEnd::Released, known_deadline)
            }
        };
        let late_by = now.since(deadline);
        let receive_count = (cause != LeaseEnd::Removed).then(|| self.lease.receive_count());
        (Error::LeaseLost { cause, late_by, receive_count }, late_by)
    }

    /// Undoes a receive that never reached its caller, and says whether it was a redelivery.
    /// `None` if it is too late. The message came to this queue with `inherited` receives.
    pub(crate) fn rescind(&self, receive_count: u32, inherited: u32) -> Option<bool> {
        self.lease.rescind(receive_count).then(|| {
            let earlier = self.lease.receive_count();
            if earlier == 0 {
                self.first_received_at.store(Time::NEVER);
            }
            if earlier == inherited {
                self.last_received_at.store(Time::NEVER);
            }
            earlier != inherited
        })
    }
}

/// For a receipt whose message has left. Nothing records how it did.
impl Receipt {
    /// An ack that is not late is taken to be a repeat.
    pub(crate) fn may_repeat_ack(&self, kind: QueueKind, now: Time) -> bool {
        now < self.deadline || kind == QueueKind::Standard
    }

    pub(crate) fn departed(&self, now: Time) -> Error {
        let late_by = now.since(self.deadline);
        Error::LeaseLost { cause: LeaseEnd::Removed, late_by, receive_count: None }
    }
}

/// Refuses a lease from `issuer` on any other queue.
#[inline]
pub(crate) fn check_issuer(issuer: u64, (id, name): (u64, &str)) -> Result<()> {
    if issuer == id {
        return Ok(());
    }
    let remedy = format!("settle it where it was received, not on {name:?}");
    Err(Error::invalid("receipt", "issued by another queue", remedy))
}
