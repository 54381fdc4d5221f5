//! Ack, nack and extend through the queue: by receipt, and in batches.

use std::time::Duration;

use super::Queue;
use crate::batch::{BatchResults, in_chunks};
use crate::content::Content;
use crate::delivery::AsReceipt;
use crate::delivery::sealed::Handle;
use crate::engine::{Action, Engine};
use crate::error::Result;
#[cfg(feature = "postgres")]
use crate::home::Home;
use crate::nack::Nack;
#[cfg(feature = "postgres")]
use crate::postgres::{Ticket, Verb};
use crate::time::Time;

/// # Settling
///
/// Each method does what the one of the same name on [`Delivery`](crate::Delivery) does, and takes
/// a delivery or its [`Receipt`](crate::Receipt).
impl Queue {
    /// Removes the message for good, and lets its group go on.
    ///
    /// Nothing is kept of a message that has left. So an ack by receipt that finds none succeeds
    /// until the receipt's own deadline, as a repeat, and after that is reported as late.
    pub async fn ack(&self, receipt: impl AsReceipt) -> Result<()> {
        let engine = in_process!(&self.home, |queue| queue.settle(ticket(receipt), Verb::Ack));
        engine.confirm(engine.settle(&receipt, Action::Ack, engine.now())).await
    }

    /// Gives the message back at once, as a failed attempt.
    pub async fn nack(&self, receipt: impl AsReceipt) -> Result<()> {
        self.nack_with(receipt, Nack::new()).await
    }

    /// As [`nack`](Self::nack), but the message and its group wait for `delay` first.
    pub async fn nack_after(&self, receipt: impl AsReceipt, delay: Duration) -> Result<()> {
        self.nack_with(receipt, Nack::new().after(delay)).await
    }

    /// Gives the message back with a delay, a reason, or at no cost to its attempts.
    pub async fn nack_with(&self, receipt: impl AsReceipt, nack: Nack) -> Result<()> {
        let engine =
            in_process!(&self.home, |queue| queue.settle(ticket(receipt), Verb::Nack(nack)));
        engine.confirm(engine.settle(&receipt, Action::nack(&nack)?, engine.now())).await
    }

    /// Makes the lease end `timeout` from now.
    pub async fn extend(&self, receipt: impl AsReceipt, timeout: Duration) -> Result<()> {
        let engine =
            in_process!(&self.home, |queue| queue.settle(ticket(receipt), Verb::Extend(timeout)));
        engine.confirm(engine.settle(&receipt, Action::extend(timeout)?, engine.now())).await
    }

    /// Acks any number of messages, with a result for each.
    pub async fn ack_batch(
        &self,
        receipts: impl IntoIterator<Item: AsReceipt>,
    ) -> Result<BatchResults<()>> {
        let engine =
            in_process!(&self.home, |queue| queue.settle_batch(tickets(receipts), Verb::Ack));
        engine.confirm(engine.settle_batch(receipts, Action::Ack)).await
    }

    /// Nacks any number of messages in the same way, with a result for each.
    pub async fn nack_batch(
        &self,
        receipts: impl IntoIterator<Item: AsReceipt>,
        nack: Nack,
    ) -> Result<BatchResults<()>> {
        let engine = in_process!(&self.home, |queue| queue
            .settle_batch(tickets(receipts), Verb::Nack(nack)));
        engine.confirm(engine.settle_batch(receipts, Action::nack(&nack)?)).await
    }

    /// Makes any number of leases end `timeout` from now, with a result for each.
    pub async fn extend_batch(
        &self,
        receipts: impl IntoIterator<Item: AsReceipt>,
        timeout: Duration,
    ) -> Result<BatchResults<()>> {
        let engine = in_process!(&self.home, |queue| queue
            .settle_batch(tickets(receipts), Verb::Extend(timeout)));
        engine.confirm(engine.settle_batch(receipts, Action::extend(timeout)?)).await
    }
}

#[cfg(feature = "postgres")]
fn ticket(receipt: impl AsReceipt) -> Ticket {
    match receipt.handle() {
        Handle::Delivery(crate::Delivery(crate::Envelope(Home::Postgres(copy), ..))) => copy.into(),
        handle => handle.receipt().into(),
    }
}

#[cfg(feature = "postgres")]
fn tickets(receipts: impl IntoIterator<Item: AsReceipt>) -> Vec<Ticket> {
    receipts.into_iter().map(ticket).collect()
}

impl Engine<Content> {
    #[inline]
    fn settle_batch(
        &self,
        receipts: impl IntoIterator<Item: AsReceipt>,
        action: Action<'_>,
    ) -> Result<BatchResults<()>> {
        self.check_alive()?;
        Ok(in_chunks(receipts, |chunk, results| {
            let now = self.now();
            results.extend(chunk.iter().map(|receipt| self.settle(receipt, action, now)));
        }))
    }

    #[inline]
    fn settle(&self, receipt: &impl AsReceipt, action: Action<'_>, now: Time) -> Result<()> {
        match receipt.handle() {
            Handle::Delivery(delivery) => either!(
                &delivery.0.0,
                |message| self.settle_grant(&message.grant, action, now),
                |foreign| self.settle_receipt(&foreign.receipt(), action, now),
            ),
            Handle::Receipt(receipt) => self.settle_receipt(receipt, action, now),
        }
    }
}
