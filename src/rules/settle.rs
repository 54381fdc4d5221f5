//! What an ack, a nack or an extension does to its message, and what a late one is told.

use std::time::Duration;

use super::message::{FailureReason, Stored};
use crate::atomic::{LeaseState, Snapshot};
use crate::error::{Error, LeaseEnd, Result};
use crate::kinds::QueueKind;
use crate::sys::time::Time;
use crate::types::receipt::Receipt;
use crate::types::settlement::Settlement;

/// What a caller wants of its lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Intent {
    Ack,
    /// A nack or an extension.
    Change,
    /// The ack of a transaction. A repeat must fail, or its sends would be repeated too.
    Commit,
    Lookup,
}

impl Intent {
    pub(crate) fn of(settlement: &Settlement) -> Self {
        if matches!(settlement, Settlement::Ack) { Self::Ack } else { Self::Change }
    }
}

/// A call whose lease is not live.
#[derive(Clone, Copy)]
pub(crate) struct LateCall {
    pub(crate) intent: Intent,
    pub(crate) kind: QueueKind,
    pub(crate) receive_count: u32,
    /// The deadline as far as the caller knows.
    pub(crate) deadline: Time,
    pub(crate) now: Time,
}

/// What a store does with a [`LateCall`].
#[derive(Debug, PartialEq)]
#[must_use]
pub(crate) enum Verdict {
    /// The call succeeds, and changes nothing.
    Repeat,
    /// A standard queue has no order to protect, so the call acts on its message all the same.
    Overrule {
        late_ack: Option<Duration>,
    },
    Lost {
        error: Error,
        late_ack: Option<Duration>,
    },
}

impl Verdict {
    /// How late the call is, if it must be counted and logged as a late ack.
    pub(crate) fn late_ack(&self) -> Option<Duration> {
        match *self {
            Self::Repeat => None,
            Self::Overrule { late_ack } | Self::Lost { late_ack, .. } => late_ack,
        }
    }

    /// The error of a commit or a lookup, which get no other verdict.
    pub(crate) fn into_error(self) -> Error {
        match self {
            Self::Lost { error, .. } => error,
            _ => Error::impossible("a lease that is over was let through"),
        }
    }
}

impl LateCall {
    pub(crate) fn by_receipt(
        intent: Intent,
        kind: QueueKind,
        receipt: &Receipt,
        now: Time,
    ) -> Self {
        Self { intent, kind, receive_count: receipt.receive_count, deadline: receipt.deadline, now }
    }

    /// Judges a call that found `word` on its message, in place of its lease.
    #[cold]
    pub(crate) fn judge<P>(self, message: &Stored<P>, word: Snapshot) -> Verdict {
        let is_own_receive = message.lease.is_generation(word, self.receive_count);
        let is_standard = self.kind == QueueKind::Standard;
        let is_own_ack = is_own_receive && word.state() == LeaseState::Acked;
        if self.intent == Intent::Ack && (is_own_ack || (is_standard && word.is_final())) {
            return Verdict::Repeat;
        }
        let (cause, deadline) = match word.state() {
            LeaseState::Acked | LeaseState::Removed => (LeaseEnd::Removed, self.deadline),
            _ if !is_own_receive => (
                LeaseEnd::Superseded,
                message.expiry_of(self.receive_count).unwrap_or(self.deadline),
            ),
            LeaseState::Leased | LeaseState::Expired => (LeaseEnd::Expired, word.time()),
            LeaseState::Fresh | LeaseState::Waiting | LeaseState::Rejected => {
                (LeaseEnd::Released, self.deadline)
            }
        };
        let late_by = self.now.since(deadline);
        let late_ack = matches!(self.intent, Intent::Ack | Intent::Commit).then_some(late_by);
        if is_standard && !word.is_final() && matches!(self.intent, Intent::Ack | Intent::Change) {
            return Verdict::Overrule { late_ack };
        }
        let receive_count = (cause != LeaseEnd::Removed).then(|| message.lease.receive_count());
        Verdict::Lost { error: Error::LeaseLost { cause, late_by, receive_count }, late_ack }
    }

    /// The error for an extension that a standard queue would let through, were it not that the
    /// message's tenant may be at its `max_in_flight`.
    #[cold]
    pub(crate) fn refuse<P>(self, message: &Stored<P>, word: Snapshot) -> Error {
        Self { kind: QueueKind::Fifo, ..self }.judge(message, word).into_error()
    }

    /// Judges a call whose message has left. Nothing records how it did, so unless the store knows
    /// whether this caller `has_acked`, an ack before the deadline is taken for a repeat.
    #[cold]
    pub(crate) fn judge_departed(self, has_acked: Option<bool>) -> Verdict {
        let is_in_time = self.now < self.deadline;
        let is_late_ack = match self.intent {
            Intent::Ack if self.kind == QueueKind::Standard || has_acked.unwrap_or(is_in_time) => {
                return Verdict::Repeat;
            }
            Intent::Ack => true,
            Intent::Commit => !is_in_time,
            Intent::Change | Intent::Lookup => false,
        };
        let late_by = self.now.since(self.deadline);
        let error = Error::LeaseLost { cause: LeaseEnd::Removed, late_by, receive_count: None };
        Verdict::Lost { error, late_ack: is_late_ack.then_some(late_by) }
    }
}

impl<P> Stored<P> {
    /// Runs `transition` for the holder of a receive, and if it succeeds records why a nack failed.
    #[inline]
    pub(crate) fn with_reason(
        &self,
        kind: QueueKind,
        receive_count: u32,
        settlement: &Settlement,
        transition: impl FnOnce() -> Result<Snapshot, Snapshot>,
    ) -> Result<Snapshot, Snapshot> {
        let (reason, counted) = match settlement {
            Settlement::Nack { reason, counted, .. } => (reason, *counted),
            Settlement::Reject { reason } => (reason, true),
            Settlement::Ack | Settlement::Extend(_) => return transition(),
        };
        // A failure with no reason given must not inherit that of an earlier one.
        let outdates_reason = counted && (receive_count > 1 || kind == QueueKind::Standard);
        // An attempt that costs nothing must not hide why one that counted failed.
        let hides_failure = !counted && self.earlier_attempts.load() > 0;
        if hides_failure || (reason.is_none() && !outdates_reason) {
            return transition();
        }
        let reason = reason.clone().map(|reason| Box::new(FailureReason::Nacked(reason)));
        let mut failure = self.failure.lock();
        let before = transition()?;
        *failure = reason;
        Ok(before)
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

/// Refuses a lease from `issuer` on any other queue.
#[inline]
pub(crate) fn check_issuer(issuer: u64, id: u64, name: &str) -> Result<()> {
    if issuer == id {
        return Ok(());
    }
    let remedy = format!("settle it where it was received, not on {name:?}");
    Err(Error::invalid("receipt", "issued by another queue", remedy))
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::atomic::Lease;
    use crate::kinds::QueueKind::{Fifo, Standard};
    use crate::rules::message::NewNode;

    const DEADLINE: Time = Time::from_millis(30);
    const LATE_BY: Duration = Duration::from_millis(5);

    fn late(intent: Intent, kind: QueueKind) -> LateCall {
        LateCall { intent, kind, receive_count: 1, deadline: DEADLINE, now: Time::from_millis(35) }
    }

    fn leased() -> NewNode<()> {
        let message = Stored::node(Time::ZERO, 1, Lease::new(None, 0), ());
        message.lease.grant(DEADLINE, true);
        message
    }

    fn lost_ack(cause: LeaseEnd, receive_count: Option<u32>) -> Verdict {
        let error = Error::LeaseLost { cause, late_by: LATE_BY, receive_count };
        Verdict::Lost { error, late_ack: Some(LATE_BY) }
    }

    #[test]
    fn a_late_ack_is_lost_on_fifo_and_overrules_on_standard() {
        let message = leased();
        let judge = |intent, kind| late(intent, kind).judge(&message, message.lease.load());
        assert_eq!(judge(Intent::Ack, Fifo), lost_ack(LeaseEnd::Expired, Some(1)));
        assert_eq!(judge(Intent::Ack, Standard), Verdict::Overrule { late_ack: Some(LATE_BY) });
        assert_eq!(judge(Intent::Change, Standard), Verdict::Overrule { late_ack: None });
        assert_eq!(judge(Intent::Commit, Standard), lost_ack(LeaseEnd::Expired, Some(1)));

        message.lease.expire(DEADLINE).unwrap();
        message.lease.grant(Time::from_millis(60), true);
        assert_eq!(judge(Intent::Ack, Fifo), lost_ack(LeaseEnd::Superseded, Some(2)));
    }

    #[test]
    fn an_ack_may_be_repeated_but_a_commit_may_not() {
        let message = leased();
        message.lease.settle(1, Time::ZERO, &Settlement::Ack).unwrap();
        let judge = |intent| late(intent, Fifo).judge(&message, message.lease.load());
        assert_eq!(judge(Intent::Ack), Verdict::Repeat);
        assert_eq!(judge(Intent::Commit), lost_ack(LeaseEnd::Removed, None));
    }

    #[test]
    fn an_ack_of_a_departed_message_is_a_repeat_until_its_deadline() {
        let call = late(Intent::Ack, Fifo);
        assert_eq!(LateCall { now: Time::ZERO, ..call }.judge_departed(None), Verdict::Repeat);
        assert_eq!(call.judge_departed(None), lost_ack(LeaseEnd::Removed, None));
        assert_eq!(call.judge_departed(Some(true)), Verdict::Repeat);
    }
}
