//! Ack, nack and extend: one compare-and-swap on the lease word, then a word to the lane.

use std::time::Duration;

use crossbeam_utils::atomic::AtomicCell;

use super::counters::{Count, Mark};
use super::effects::Effects;
use super::log::Logged;
use super::turn::Turn;
use super::verdict::{Action, check_issuer};
use super::{Engine, Grant, Payload, View};
use crate::atomic::{Lease, LeaseState, Settlement, Snapshot};
use crate::config::QueueKind;
use crate::error::{Error, Result};
use crate::receipt::Receipt;
use crate::time::Time;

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
            Ok(before) => self.follow_up_in_time(before, settlement, now),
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

    #[inline]
    fn with_reason(
        &self,
        action: Action<'_>,
        transition: impl FnOnce() -> Result<Snapshot, Snapshot>,
    ) -> Result<Snapshot, Snapshot> {
        let holder = (self.view.engine().kind(), self.view.receive_count);
        self.view.node.with_reason(holder, action, transition)
    }

    /// As `follow_up`, where the lease was live. A late ack is timed as it is counted.
    #[inline]
    pub(super) fn follow_up_in_time(&self, before: Snapshot, settlement: Settlement, now: Time) {
        if matches!(settlement, Settlement::Ack) {
            self.view.engine().counters.time_handling(now.micros_since(self.received_at));
        }
        self.follow_up(before, settlement, now);
    }

    /// Accounts for a transition, and tells the lane of it.
    #[inline]
    fn follow_up(&self, before: Snapshot, settlement: Settlement, now: Time) {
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
        let (error, late_by) = node.lease_lost((*receive_count, self.deadline.load()), word, now);
        if is_late_ack {
            lane.engine.count_late_ack(self.received_at, late_by, now);
            self.view.warn_late_ack(late_by);
        }
        error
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
        let (received_at, deadline) = (receipt.received_at, AtomicCell::new(receipt.deadline));
        Ok(view.map(|view| Grant { view, received_at, deadline }))
    }

    /// Zero, which no lease has, if a power cut lost that receive. Its count may be given out again.
    fn receive_named_by(&self, receipt: &Receipt, lease: &Lease) -> u32 {
        let Receipt { receive_count, epoch, .. } = *receipt;
        let was_kept = epoch == self.epoch
            || receive_count < lease.receive_count()
            || (receive_count, epoch) == (lease.receive_count(), lease.epoch.load());
        if was_kept { receive_count } else { 0 }
    }

    fn settle_departed(&self, receipt: &Receipt, action: Action<'_>, now: Time) -> Result<()> {
        let is_ack = matches!(action, Action::Ack);
        if is_ack && receipt.may_repeat_ack(self.kind(), now) {
            return Ok(());
        }
        Err(self.departed(receipt, now, is_ack))
    }

    fn departed(&self, receipt: &Receipt, now: Time, is_late_ack: bool) -> Error {
        if is_late_ack {
            self.count_late_ack(receipt.received_at, now.since(receipt.deadline), now);
            self.log.warn_late_ack(self.name(), receipt, now);
        }
        receipt.departed(now)
    }

    fn count_late_ack(&self, received_at: Time, late_by: Duration, now: Time) {
        self.counters.add(Count::LateAcks, 1);
        // Otherwise its lease was cut short, which says nothing of the work.
        if !late_by.is_zero() {
            let micros = now.micros_since(received_at);
            self.counters.time_handling(micros);
            Mark::of_late_ack(micros, now).into_iter().for_each(|mark| self.counters.raise(mark));
        }
    }

    #[inline]
    fn check_issuer(&self, issuer: u64) -> Result<()> {
        check_issuer(issuer, (self.id, self.name()))
    }
}
