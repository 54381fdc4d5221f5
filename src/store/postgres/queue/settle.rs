//! Ack, nack and extend, with the group locked.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::desk::Call;
use super::{Fetched, SharedQueue};
use crate::error::{Error, Result};
use crate::rules::counters::{Counter, Tally};
use crate::rules::events::Event;
use crate::rules::settle::{Intent, LateCall, Verdict, check_issuer};
use crate::store::postgres::database::{Attempt, Stop};
use crate::store::postgres::work::{Entry, LaneId, Needs, Turn, Work};
use crate::store::{AnyMessage, Backend, LeaseRef};
use crate::sys::time::Time;
use crate::types::batch::BatchResults;
use crate::types::receipt::Receipt;
use crate::types::settlement::Settlement;

/// Names a lease, with its delivery if the caller has that.
pub(super) struct Ticket {
    receipt: Receipt,
    delivery: Option<Arc<Fetched>>,
}

impl From<Receipt> for Ticket {
    fn from(receipt: Receipt) -> Self {
        Self { receipt, delivery: None }
    }
}

impl From<LeaseRef<'_>> for Ticket {
    fn from(lease: LeaseRef<'_>) -> Self {
        match lease {
            LeaseRef::Message(Backend::Postgres(delivery)) => {
                Self { receipt: delivery.receipt(), delivery: Some(delivery.clone()) }
            }
            lease => lease.receipt().into(),
        }
    }
}

pub(super) struct Settlements {
    /// `None` undoes receives that never reached their caller.
    pub(super) settlement: Option<Settlement>,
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
        let settle = |ticket: &Ticket| {
            let id = match queue.lane_of(&ticket.receipt) {
                Ok(id) => id,
                Err(foreign) => return Ok(Err(foreign)),
            };
            work.mark(id);
            let mut turn = work.turn(id)?;
            let outcome = match &self.settlement {
                Some(settlement) => turn.settle(ticket, settlement),
                None => turn.rescind(&ticket.receipt),
            };
            // So that an ack makes the next message of a run count, before that is settled too.
            if self.settlement.is_some() {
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
    pub(crate) async fn settle(
        self: &Arc<Self>,
        lease: LeaseRef<'_>,
        settlement: Settlement,
    ) -> Result<()> {
        self.settle_tickets(vec![lease.into()], settlement).await?.all_ok().map(drop)
    }

    pub(crate) async fn settle_batch<R>(
        self: &Arc<Self>,
        receipts: impl IntoIterator<Item = R>,
        lease_of: impl Fn(&R) -> LeaseRef<'_>,
        settlement: Settlement,
    ) -> Result<BatchResults<()>> {
        let tickets = receipts.into_iter().map(|receipt| lease_of(&receipt).into()).collect();
        self.settle_tickets(tickets, settlement).await
    }

    async fn settle_tickets(
        self: &Arc<Self>,
        tickets: Vec<Ticket>,
        settlement: Settlement,
    ) -> Result<BatchResults<()>> {
        self.check_alive()?;
        let settlements = Settlements { settlement: Some(settlement), tickets };
        self.submit(|replier| Call::Settle(settlements, replier)).await.map(BatchResults)
    }

    pub(crate) async fn find_delivery(self: &Arc<Self>, receipt: &Receipt) -> Result<AnyMessage> {
        self.check_alive()?;
        let (queue, receipt, id) = (self.clone(), receipt.clone(), self.lane_of(receipt)?);
        let resume = self.store.write([self.number], async move |work| {
            queue.open(work, Needs::lanes([id])).await?;
            let entry = work.turn(id)?.live_entry(&receipt, Intent::Lookup)?;
            let content = work.contents(&[(id, entry.sequence)]).await?.pop();
            let content = content.ok_or_else(|| Stop::unreadable("messages"))?;
            Ok(Fetched::new(&queue, (id, &work.turn(id)?.lane.size.name), &entry, content))
        });
        Ok(Arc::new(resume.await?).into())
    }

    pub(crate) fn lane_of(&self, receipt: &Receipt) -> Result<LaneId> {
        check_issuer(receipt.queue, self.id, &self.name)?;
        Ok(LaneId { queue: self.number, key: receipt.lane.into() })
    }
}

impl Fetched {
    pub(crate) async fn settle(self: &Arc<Self>, settlement: Settlement) -> Result<()> {
        let ticket = Ticket { receipt: self.receipt(), delivery: Some(self.clone()) };
        self.queue.settle_tickets(vec![ticket], settlement).await?.all_ok().map(drop)
    }
}

impl Turn<'_> {
    /// Every message that has been received is in the group's front.
    fn entry(&self, receipt: &Receipt) -> Option<Entry> {
        let entry = self.lane.backlog.find(receipt.sequence);
        entry.filter(|entry| !entry.lease.load().is_final()).cloned()
    }

    /// The message of `receipt`, if that lease is live.
    pub(crate) fn live_entry(&mut self, receipt: &Receipt, intent: Intent) -> Result<Entry> {
        let Some(entry) = self.entry(receipt) else {
            return Err(self.judge_departed(intent, receipt, None).into_error());
        };
        if entry.lease.is_live(entry.lease.load(), receipt.receive_count, self.now) {
            return Ok(entry);
        }
        Err(self.judge(intent, receipt, &entry).into_error())
    }

    fn settle(&mut self, ticket: &Ticket, settlement: &Settlement) -> Result<Option<Time>> {
        let (Ticket { receipt, delivery }, intent) = (ticket, Intent::of(settlement));
        let (kind, receive_count, now) = (self.queue().kind, receipt.receive_count, self.now);
        let Some(entry) = self.entry(receipt) else {
            let has_acked = delivery.as_ref().map(|delivery| delivery.acks.load(Relaxed) > 0);
            return match self.judge_departed(intent, receipt, has_acked) {
                Verdict::Repeat => Ok(None),
                verdict => Err(verdict.into_error()),
            };
        };
        if !entry.lease.is_live(entry.lease.load(), receive_count, now) {
            match self.judge(intent, receipt, &entry) {
                Verdict::Repeat => return Ok(None),
                Verdict::Lost { error, .. } => return Err(error),
                Verdict::Overrule { .. } => {}
            }
        } else if intent == Intent::Ack {
            self.time_handling(receipt);
        }
        entry
            .with_reason(kind, receive_count, settlement, || entry.lease.overrule(settlement, now))
            .map_err(|_| Error::impossible("a message left while its group was locked"))?;
        match *settlement {
            Settlement::Ack => {
                delivery.iter().for_each(|delivery| _ = delivery.acks.fetch_add(1, Relaxed));
                self.changes.acked_through.extend(delivery.clone());
                self.remove(&entry, Counter::Acked);
            }
            Settlement::Extend(timeout) => {
                self.lane.backlog.note_deadline(now.after(timeout));
                return Ok(Some(now.after(timeout)));
            }
            Settlement::Nack { .. } | Settlement::Reject { .. } => {}
        }
        Ok(None)
    }

    fn judge(&mut self, intent: Intent, receipt: &Receipt, entry: &Entry) -> Verdict {
        let call = LateCall::by_receipt(intent, self.queue().kind, receipt, self.now);
        let verdict = call.judge(entry, entry.lease.load());
        if let Some(late_by) = verdict.late_ack() {
            self.changes.counts.tally(self.id.queue).count_late_ack(
                receipt.received_at,
                late_by,
                self.now,
            );
            self.log(entry, Event::LateAck(late_by));
        }
        verdict
    }

    fn judge_departed(
        &mut self,
        intent: Intent,
        receipt: &Receipt,
        has_acked: Option<bool>,
    ) -> Verdict {
        let call = LateCall::by_receipt(intent, self.queue().kind, receipt, self.now);
        let verdict = call.judge_departed(has_acked);
        if let Some(late_by) = verdict.late_ack() {
            self.changes.counts.tally(self.id.queue).count_late_ack(
                receipt.received_at,
                late_by,
                self.now,
            );
            self.queue().log.warn_late_ack(&self.queue().name, receipt, self.now);
        }
        verdict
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
}
