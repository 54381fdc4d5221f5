//! Acks, nacks and extensions, in each of the ways that a lease can be named.

use laneq::{AsReceipt, BatchResults, Delivery, Queue, Receipt, Result};

use super::translate::{deadline, nack, refusal, rejection};
use super::{Checked, Driver, Via, at_once, from_end};
use crate::reference::{Claim, QueueNo, Time, Verdict, end_of};

/// A delivery is kept for the whole run, so that it can be used long after its lease.
pub(super) struct Held {
    pub(super) queue: QueueNo,
    pub(super) delivery: Delivery,
    first_receipt: (Receipt, Time),
    /// What the delivery should take its deadline to be.
    deadline: Time,
}

impl Held {
    pub(super) fn new(queue: QueueNo, delivery: Delivery) -> Self {
        let deadline = deadline(&delivery);
        Self { queue, first_receipt: (printed(&delivery), deadline), deadline, delivery }
    }

    pub(super) fn claim(&self, by_receipt: bool) -> Claim {
        Claim {
            queue: self.queue,
            sequence: self.delivery.sequence(),
            receive_count: self.delivery.receive_count(),
            deadline: self.deadline,
            by_receipt,
        }
    }
}

pub fn printed(delivery: &Delivery) -> Receipt {
    delivery.receipt().to_string().parse().unwrap()
}

impl Driver {
    pub(super) fn settle(&mut self, back: usize, via: Via, verdict: &Verdict) -> Checked {
        let Some(index) = from_end(&self.deliveries, back) else { return Ok(()) };
        let held = &self.deliveries[index];
        let number = match via {
            Via::DeliveryOn(name) | Via::ReceiptOn(name) => self.number(name).unwrap_or(held.queue),
            _ => held.queue,
        };
        let queue = &self.queues[number];
        let (real, claim) = match via {
            Via::Delivery => (at_once(on_delivery(&held.delivery, verdict)), held.claim(false)),
            Via::DeliveryOn(_) => {
                (at_once(on_queue(queue, &held.delivery, verdict)), held.claim(false))
            }
            Via::Receipt | Via::ReceiptOn(_) => {
                (at_once(on_queue(queue, printed(&held.delivery), verdict)), held.claim(true))
            }
            Via::FirstReceipt => {
                let (receipt, deadline) = held.first_receipt.clone();
                (at_once(on_queue(queue, receipt, verdict)), Claim { deadline, ..held.claim(true) })
            }
        };
        self.check_settled(number, index, claim, verdict, real)?;
        self.check_deadline(index);
        Ok(())
    }

    pub(super) fn settle_batch(
        &mut self,
        backs: &[usize],
        by_receipt: bool,
        verdict: &Verdict,
    ) -> Checked {
        let indices: Vec<_> = backs.iter().filter_map(|&b| from_end(&self.deliveries, b)).collect();
        let Some(&first) = indices.first() else { return Ok(()) };
        let number = self.deliveries[first].queue;
        let deliveries = indices.iter().map(|&index| &self.deliveries[index].delivery);
        let real = match by_receipt {
            true => at_once(in_batch(&self.queues[number], deliveries.map(printed), verdict)),
            false => at_once(in_batch(&self.queues[number], deliveries, verdict)),
        };
        let outer = real.as_ref().map(drop).map_err(|error| refusal(error.clone()));
        self.check(outer, |model| model.begin_batch(number, verdict))?;
        let Ok(results) = real else { return Ok(()) };
        assert_eq!(results.len(), indices.len());
        for (&index, real) in indices.iter().zip(results) {
            let claim = self.deliveries[index].claim(by_receipt);
            self.check_settled(number, index, claim, verdict, real)?;
        }
        indices.into_iter().for_each(|index| self.check_deadline(index));
        Ok(())
    }

    fn check_settled(
        &mut self,
        queue: QueueNo,
        index: usize,
        claim: Claim,
        verdict: &Verdict,
        real: Result<()>,
    ) -> Checked {
        match *verdict {
            Verdict::Ack if real.is_ok() => {
                self.acked.insert((queue, claim.sequence));
            }
            Verdict::Extend(timeout) if real.is_ok() && !claim.by_receipt => {
                self.deliveries[index].deadline = end_of(self.now(), timeout);
            }
            Verdict::Reject(_) => self.reached.note("permanent nack", real.is_ok()),
            _ => {}
        }
        self.check(real.map_err(refusal), |model| model.settle(queue, claim, verdict))
    }

    fn check_deadline(&self, index: usize) {
        let held = &self.deliveries[index];
        assert_eq!(deadline(&held.delivery), held.deadline, "the deadline of a delivery");
    }
}

pub async fn on_delivery(delivery: &Delivery, verdict: &Verdict) -> Result<()> {
    match verdict {
        Verdict::Ack => delivery.ack().await,
        Verdict::Nack { delay, counted, reason } => {
            delivery.nack_with(nack(*delay, *counted, reason)).await
        }
        Verdict::Reject(reason) => delivery.nack_with(rejection(reason)).await,
        Verdict::Extend(timeout) => delivery.extend(*timeout).await,
    }
}

pub async fn on_queue(queue: &Queue, receipt: impl AsReceipt, verdict: &Verdict) -> Result<()> {
    match verdict {
        Verdict::Ack => queue.ack(receipt).await,
        Verdict::Nack { delay, counted, reason } => {
            queue.nack_with(receipt, nack(*delay, *counted, reason)).await
        }
        Verdict::Reject(reason) => queue.nack_with(receipt, rejection(reason)).await,
        Verdict::Extend(timeout) => queue.extend(receipt, *timeout).await,
    }
}

pub async fn in_batch(
    queue: &Queue,
    receipts: impl Iterator<Item: AsReceipt>,
    verdict: &Verdict,
) -> Result<BatchResults<()>> {
    match verdict {
        Verdict::Ack => queue.ack_batch(receipts).await,
        Verdict::Nack { delay, counted, reason } => {
            queue.nack_batch(receipts, nack(*delay, *counted, reason)).await
        }
        Verdict::Reject(reason) => queue.nack_batch(receipts, rejection(reason)).await,
        Verdict::Extend(timeout) => queue.extend_batch(receipts, *timeout).await,
    }
}
