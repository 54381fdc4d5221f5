//! Ack, nack and extend: one compare-and-swap on the lease word, then a word to the lane.

use std::time::Duration;

use crossbeam_utils::atomic::AtomicCell;

use super::counters::Count;
use super::effects::Effects;
use super::stored::Failure;
use super::turn::Turn;
use super::{Engine, Grant, Payload, View};
use crate::atomic::{Lease, LeaseState, Settlement, Snapshot};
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
    fn at(self, now: Time) -> Settlement {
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

impl<P: Payload> Grant<P> {
    #[inline]
    pub(crate) fn settle(&self, action: Action<'_>) -> Result<()> {
        self.settle_at(action, self.view.engine().now())
    }

    #[inline]
    fn settle_at(&self, action: Action<'_>, now: Time) -> Result<()> {
        self.view.engine().check_alive()?;
        let settlement = action.at(now);
        let transition = || self.view.node.lease.settle(self.view.receive_count, now, settlement);
        let engine = self.view.engine();
        let outcome = match engine.recorder().is_some() || engine.keeps_history() {
            false => self.with_reason(action, transition),
            true => self.as_owner(action, transition),
        };
        match outcome {
            Ok(before) => self.follow_up(before, settlement, now),
            Err(word) => return self.settle_late(word, action, now),
        }
        Ok(())
    }

    /// As `with_reason`, and the store and the history hear of it before the lane can act on it.
    #[inline(never)]
    fn as_owner(
        &self,
        action: Action<'_>,
        transition: impl FnOnce() -> Result<Snapshot, Snapshot>,
    ) -> Result<Snapshot, Snapshot> {
        self.view.lane.visit_briefly(|turn| self.in_turn(turn, action, transition))
    }

    fn in_turn(
        &self,
        turn: &mut Turn<'_, P>,
        action: Action<'_>,
        transition: impl FnOnce() -> Result<Snapshot, Snapshot>,
    ) -> Result<Snapshot, Snapshot> {
        self.with_reason(action, transition).inspect(|_| turn.note_settlement(&self.view.node))
    }

    /// Undoes the receive, which never reached its caller. Only on a queue with a store.
    pub(crate) fn rescind(&self) {
        let View { lane, node, receive_count, .. } = &self.view;
        lane.visit_briefly(|turn| {
            if turn.backlog().hold_on(node).is_some() || !node.lease.rescind(*receive_count) {
                return;
            }
            let earlier = node.lease.receive_count();
            if earlier == 0 {
                node.first_received_at.store(Time::NEVER);
            }
            if earlier == node.payload.origin().map_or(0, |(_, receives)| receives) {
                node.last_received_at.store(Time::NEVER);
            } else {
                lane.engine.counters.add(Count::RescindedRedeliveries, 1);
            }
            lane.engine.counters.add(Count::Rescinded, 1);
            turn.record(node);
        });
    }

    /// Runs `transition`, and if it succeeds records why a nack failed.
    #[inline]
    fn with_reason(
        &self,
        action: Action<'_>,
        transition: impl FnOnce() -> Result<Snapshot, Snapshot>,
    ) -> Result<Snapshot, Snapshot> {
        let (reason, counted) = match action {
            Action::Nack { reason, counted, .. } => (reason, counted),
            Action::Reject { reason } => (reason, true),
            Action::Ack | Action::Extend(_) => return transition(),
        };
        // A failure with no reason given must not inherit that of an earlier one.
        let may_have_failed =
            self.view.receive_count > 1 || self.view.engine().kind() == QueueKind::Standard;
        let outdates_reason = counted && may_have_failed;
        if reason.is_none() && !outdates_reason {
            return transition();
        }
        let reason = reason.map(|reason| Box::new(Failure::Nacked(reason.into())));
        let mut failure = self.view.node.failure.lock();
        transition().inspect(|_| *failure = reason)
    }

    /// Accounts for a transition, and tells the lane of it.
    #[inline]
    pub(super) fn follow_up(&self, before: Snapshot, settlement: Settlement, now: Time) {
        let View { lane, node, .. } = &self.view;
        let mut effects = Effects::new();
        match settlement {
            Settlement::Ack => {
                lane.engine.counters.add(Count::Acked, 1);
                lane.remove_weight(node.weight.into());
                effects.freed_room = true;
            }
            Settlement::Nack { .. } | Settlement::Reject => {}
            Settlement::Extend { deadline } => {
                self.deadline.store(deadline);
                // The lane finds out about a later deadline when its timer fires.
                if !before.is_leased() || deadline < before.time() {
                    lane.visit(|turn| turn.backlog().note_deadline(deadline));
                }
                return;
            }
        }
        lane.notify(now, &mut effects);
        effects.run(&lane.engine, lane.key);
    }

    /// Handles a call whose lease is not live. `word` is what it found instead.
    #[cold]
    fn settle_late(&self, word: Snapshot, action: Action<'_>, now: Time) -> Result<()> {
        let View { lane, node, receive_count, .. } = &self.view;
        let is_ack = matches!(action, Action::Ack);
        let is_ours = node.lease.is_generation(word, *receive_count);
        if is_ack && is_ours && word.state() == LeaseState::Acked {
            return Ok(());
        }
        let is_fifo = lane.engine.kind() == QueueKind::Fifo;
        let lost = self.lease_lost(word, is_ack && (is_fifo || !word.is_final()), now);
        if is_fifo {
            return Err(lost);
        }
        // With no order to protect, any receipt acts on its message for as long as that exists.
        let settlement = action.at(now);
        match lane.visit(|turn| self.in_turn(turn, action, || node.lease.overrule(settlement))) {
            Ok(before) => self.follow_up(before, settlement, now),
            Err(_) if is_ack => {}
            Err(gone) => return Err(self.lease_lost(gone, false, now)),
        }
        Ok(())
    }

    /// The error for a call that found `word` in place of its lease.
    #[cold]
    pub(super) fn lease_lost(&self, word: Snapshot, is_late_ack: bool, now: Time) -> Error {
        let View { lane, node, receive_count, .. } = &self.view;
        let known_deadline = self.deadline.load();
        let (cause, deadline) = match word.state() {
            LeaseState::Acked | LeaseState::Removed => (LeaseEnd::Removed, known_deadline),
            _ if !node.lease.is_generation(word, *receive_count) => {
                (LeaseEnd::Superseded, node.expiry_of(*receive_count).unwrap_or(known_deadline))
            }
            LeaseState::Leased | LeaseState::Expired => (LeaseEnd::Expired, word.time()),
            LeaseState::Fresh | LeaseState::Waiting | LeaseState::Rejected => {
                (LeaseEnd::Released, known_deadline)
            }
        };
        let late_by = now.since(deadline);
        if is_late_ack {
            lane.engine.counters.add(Count::LateAcks, 1);
            self.view.warn_late_ack(late_by);
        }
        let receive_count = (cause != LeaseEnd::Removed).then(|| node.lease.receive_count());
        Error::LeaseLost { cause, late_by, receive_count }
    }
}

impl<P: Payload> Engine<P> {
    #[inline]
    pub(crate) fn settle_grant(
        &self,
        grant: &Grant<P>,
        action: Action<'_>,
        now: Time,
    ) -> Result<()> {
        self.check_issuer(grant.view.engine().id)?;
        grant.settle_at(action, now)
    }

    pub(crate) fn settle_receipt(
        &self,
        receipt: &Receipt,
        action: Action<'_>,
        now: Time,
    ) -> Result<()> {
        match self.grant_of(receipt)? {
            Some(grant) => grant.settle_at(action, now),
            // The lease may have run out, and the message left, since `now` was read.
            None => self.settle_departed(receipt, action, self.now()),
        }
    }

    /// For a transaction, where a repeat must fail, or its sends would be repeated too.
    pub(crate) fn grant_to_commit(&self, receipt: &Receipt) -> Result<Grant<P>> {
        self.grant_of(receipt)?.ok_or_else(|| {
            let now = self.now();
            self.departed(receipt, now, receipt.deadline <= now)
        })
    }

    /// The lease that `receipt` names, with the deadline that it has now, if it is live.
    pub(crate) fn live_grant(&self, receipt: &Receipt) -> Result<Grant<P>> {
        let (grant, now) = (self.grant_of(receipt)?, self.now());
        let grant = grant.ok_or_else(|| self.departed(receipt, now, false))?;
        let (lease, receive_count) = (&grant.view.node.lease, grant.view.receive_count);
        let word = lease.load();
        if !lease.is_live(word, receive_count, now) {
            return Err(grant.lease_lost(word, false, now));
        }
        grant.deadline.store(word.time());
        Ok(grant)
    }

    /// `None` if the message has left.
    fn grant_of(&self, receipt: &Receipt) -> Result<Option<Grant<P>>> {
        self.check_alive()?;
        self.check_issuer(receipt.queue)?;
        let view = self.directory.get(receipt.lane.into()).and_then(|lane| {
            lane.visit(|turn| {
                let node = turn.backlog().find(receipt.sequence)?;
                let receive_count = self.receive_named_by(receipt, &node.lease);
                Some(View { receive_count, ..View::of(&lane, node) })
            })
        });
        let view = view.filter(|view| !view.node.lease.load().is_final());
        Ok(view.map(|view| Grant { view, deadline: AtomicCell::new(receipt.deadline) }))
    }

    /// Zero, which no lease has, if a power cut lost that receive. Its count may be given out again.
    fn receive_named_by(&self, receipt: &Receipt, lease: &Lease) -> u32 {
        let Receipt { receive_count, epoch, .. } = *receipt;
        let was_kept = epoch == self.epoch
            || receive_count < lease.receive_count()
            || (receive_count, epoch) == (lease.receive_count(), lease.epoch.load());
        if was_kept { receive_count } else { 0 }
    }

    /// Nothing records how a message left. An ack that is not late is taken to be a repeat.
    fn settle_departed(&self, receipt: &Receipt, action: Action<'_>, now: Time) -> Result<()> {
        let is_ack = matches!(action, Action::Ack);
        if is_ack && (now < receipt.deadline || self.kind() == QueueKind::Standard) {
            return Ok(());
        }
        Err(self.departed(receipt, now, is_ack))
    }

    /// The error for a call whose message has left.
    fn departed(&self, receipt: &Receipt, now: Time, is_late_ack: bool) -> Error {
        let late_by = now.since(receipt.deadline);
        if is_late_ack {
            self.counters.add(Count::LateAcks, 1);
            self.warn_late_ack(receipt.sequence, late_by);
        }
        Error::LeaseLost { cause: LeaseEnd::Removed, late_by, receive_count: None }
    }

    #[inline]
    fn check_issuer(&self, issuer: u64) -> Result<()> {
        if issuer == self.id {
            return Ok(());
        }
        let remedy = format!("settle it where it was received, not on {:?}", self.name());
        Err(Error::invalid("receipt", "issued by another queue", remedy))
    }
}
