//! Ack, nack and extend, with the group locked.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::desk::Call;
use super::{Fetched, SharedQueue};
use crate::atomic::{Settlement, Snapshot};
use crate::batch::BatchResults;
use crate::config::QueueKind;
use crate::engine::verdict::check_issuer;
use crate::engine::{Action, Mark};
use crate::error::{Error, Result};
use crate::nack::Nack;
use crate::postgres::counters::Counter;
use crate::postgres::database::{Attempt, Stop};
use crate::postgres::work::{Entry, Event, LaneId, Needs, Removal, Turn, Work};
use crate::receipt::Receipt;
use crate::time::Time;

pub(crate) enum Verb {
    Ack,
    Nack(Nack),
    Extend(Duration),
    /// Undoes a receive that never reached its caller.
    Rescind,
}

impl Verb {
    fn action(&self) -> Result<Option<Action<'_>>> {
        match self {
            Self::Ack => Ok(Some(Action::Ack)),
            Self::Nack(nack) => Action::nack(nack).map(Some),
            Self::Extend(timeout) => Action::extend(*timeout).map(Some),
            Self::Rescind => Ok(None),
        }
    }
}

/// Names a lease, with its delivery if the caller has that.
pub(crate) struct Ticket {
    receipt: Receipt,
    delivery: Option<Arc<Fetched>>,
}

impl From<Receipt> for Ticket {
    fn from(receipt: Receipt) -> Self {
        Self { receipt, delivery: None }
    }
}

impl From<&Arc<Fetched>> for Ticket {
    fn from(delivery: &Arc<Fetched>) -> Self {
        Self { receipt: delivery.receipt(), delivery: Some(delivery.clone()) }
    }
}

pub(super) struct Settlements {
    pub(super) verb: Verb,
    pub(super) tickets: Vec<Ticket>,
}

impl Settlements {
    pub(super) fn add_needs(&self, queue: &SharedQueue, needs: &mut Needs) {
        needs.lanes.extend(self.tickets.iter().flat_map(|ticket| queue.lane_of(&ticket.receipt)));
    }

    /// With the new deadline of each lease that is extended.
    pub(super) fn apply(
        &self,
        queue: &SharedQueue,
        work: &mut Work<'_>,
    ) -> Attempt<Vec<Result<Option<Time>>>> {
        let action = self.verb.action()?;
        let settle = |ticket: &Ticket| {
            let id = match queue.lane_of(&ticket.receipt) {
                Ok(id) => id,
                Err(foreign) => return Ok(Err(foreign)),
            };
            work.mark(id);
            let mut turn = work.turn(id)?;
            let outcome = match action {
                Some(action) => turn.settle(ticket, action),
                None => turn.rescind(&ticket.receipt),
            };
            // So that an ack makes the next message of a run count, before that is settled too.
            if action.is_some() {
                turn.advance();
            }
            Ok(outcome)
        };
        self.tickets.iter().map(settle).collect()
    }

    /// Follows the commit.
    pub(super) fn finish(&self, outcomes: Vec<Result<Option<Time>>>) -> Vec<Result<()>> {
        let note = |(ticket, outcome): (&Ticket, Result<Option<Time>>)| {
            if let Some((deadline, delivery)) = outcome?.zip(ticket.delivery.as_ref()) {
                delivery.deadline.store(deadline);
            }
            Ok(())
        };
        self.tickets.iter().zip(outcomes).map(note).collect()
    }
}

impl SharedQueue {
    pub(crate) async fn settle(self: &Arc<Self>, ticket: Ticket, verb: Verb) -> Result<()> {
        self.settle_batch(vec![ticket], verb).await?.all_ok().map(drop)
    }

    pub(crate) async fn settle_batch(
        self: &Arc<Self>,
        tickets: Vec<Ticket>,
        verb: Verb,
    ) -> Result<BatchResults<()>> {
        verb.action()?;
        self.check_alive()?;
        let settlements = Settlements { verb, tickets };
        self.submit(|replier| Call::Settle(settlements, replier)).await.map(BatchResults)
    }

    pub(crate) async fn find_delivery(self: &Arc<Self>, receipt: &Receipt) -> Result<Fetched> {
        self.check_alive()?;
        let (queue, receipt, id) = (self.clone(), receipt.clone(), self.lane_of(receipt)?);
        let resume = self.store.write([self.number], async move |work| {
            queue.open(work, Needs::lanes([id])).await?;
            let entry = work.turn(id)?.live_entry(&receipt, false)?;
            let content = work.contents(&[(id, entry.sequence)]).await?.pop();
            let content = content.ok_or_else(|| Stop::unreadable("messages"))?;
            Ok(Fetched::new(&queue, (id, &work.turn(id)?.lane.size.name), &entry, content))
        });
        resume.await
    }

    pub(crate) fn lane_of(&self, receipt: &Receipt) -> Result<LaneId> {
        check_issuer(receipt.queue, (self.id, &self.name))?;
        Ok(LaneId { queue: self.number, key: receipt.lane.into() })
    }
}

impl Turn<'_> {
    /// Every message that has been received is in the group's front.
    fn entry(&self, receipt: &Receipt) -> Option<Entry> {
        let entry = self.lane.backlog.find(receipt.sequence);
        entry.filter(|entry| !entry.lease.load().is_final()).cloned()
    }

    /// The message of `receipt`, if that lease is live. Otherwise `is_ack` counts a late ack.
    pub(crate) fn live_entry(&mut self, receipt: &Receipt, is_ack: bool) -> Result<Entry> {
        let Some(entry) = self.entry(receipt) else {
            return Err(self.departed(receipt, is_ack && receipt.deadline <= self.now));
        };
        match entry.lease.load() {
            word if entry.lease.is_live(word, receipt.receive_count, self.now) => Ok(entry),
            word => Err(self.lease_lost(&entry, receipt, word, is_ack)),
        }
    }

    fn settle(&mut self, ticket: &Ticket, action: Action<'_>) -> Result<Option<Time>> {
        let (Ticket { receipt, delivery }, kind) = (ticket, self.queue().kind);
        let (is_ack, now) = (matches!(action, Action::Ack), self.now);
        let Some(entry) = self.entry(receipt) else {
            let is_repeat = match (delivery, kind) {
                (Some(delivery), QueueKind::Fifo) => delivery.acks.load(Relaxed) > 0,
                _ => receipt.may_repeat_ack(kind, now),
            };
            return if is_ack && is_repeat {
                Ok(None)
            } else {
                Err(self.departed(receipt, is_ack))
            };
        };
        let (holder, settlement) = ((kind, receipt.receive_count), action.at(now));
        let transition = || entry.lease.settle(receipt.receive_count, now, settlement);
        if let Err(word) = entry.with_reason(holder, action, transition) {
            let lost = self.lease_lost(&entry, receipt, word, is_ack);
            // With no order to protect, any receipt acts on its message for as long as that exists.
            let overrule =
                || entry.with_reason(holder, action, || entry.lease.overrule(settlement));
            if kind == QueueKind::Fifo || overrule().is_err() {
                return Err(lost);
            }
        } else if is_ack {
            self.time_handling(receipt);
        }
        match settlement {
            Settlement::Ack => {
                delivery.iter().for_each(|delivery| _ = delivery.acks.fetch_add(1, Relaxed));
                self.changes.acked_through.extend(delivery.clone());
                self.remove(&entry, Removal::Acked);
            }
            Settlement::Extend { deadline } => {
                self.lane.backlog.note_deadline(deadline);
                return Ok(Some(deadline));
            }
            Settlement::Nack { .. } | Settlement::Reject => {}
        }
        Ok(None)
    }

    fn rescind(&mut self, receipt: &Receipt) -> Result<Option<Time>> {
        let entry = self.entry(receipt).filter(|entry| self.lane.backlog.hold_on(entry).is_none());
        let undo = |entry: Entry| {
            entry.rescind(receipt.receive_count, entry.payload.map_or(0, |(_, receives)| receives))
        };
        if let Some(was_redelivery) = entry.and_then(undo) {
            self.changes.counts.subtract(self.id.queue, Counter::Received, 1);
            self.changes.counts.subtract(
                self.id.queue,
                Counter::Redelivered,
                was_redelivery.into(),
            );
        }
        Ok(None)
    }

    fn lease_lost(
        &mut self,
        entry: &Entry,
        receipt: &Receipt,
        word: Snapshot,
        is_ack: bool,
    ) -> Error {
        let (error, late_by) =
            entry.lease_lost((receipt.receive_count, receipt.deadline), word, self.now);
        if is_ack {
            self.count_late_ack(receipt, late_by);
            self.log(entry, Event::LateAck(late_by));
        }
        error
    }

    /// As the engine does.
    fn count_late_ack(&mut self, receipt: &Receipt, late_by: Duration) {
        self.count(Counter::LateAcks);
        if !late_by.is_zero() {
            for mark in Mark::of_late_ack(self.time_handling(receipt), self.now) {
                self.changes.counts.raise(self.id.queue, mark);
            }
        }
    }

    fn departed(&mut self, receipt: &Receipt, is_late_ack: bool) -> Error {
        if is_late_ack {
            self.count_late_ack(receipt, self.now.since(receipt.deadline));
            self.queue().log.warn_late_ack(&self.queue().name, receipt, self.now);
        }
        receipt.departed(self.now)
    }
}
