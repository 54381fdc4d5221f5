//! Ack, nack and extend through the queue: by receipt, and in batches.

use std::time::Duration;

use super::Queue;
use crate::api::delivery::{AsReceipt, lease_of};
#[cfg(doc)]
use crate::error::Error;
use crate::error::Result;
use crate::types::batch::BatchResults;
use crate::types::nack::Nack;
use crate::types::settlement::Settlement;

/// # Settling
///
/// Each method does what the one of the same name on [`Delivery`](crate::Delivery) does, and takes
/// a delivery or its [`Receipt`](crate::Receipt).
impl Queue {
    /// Removes the message for good, and lets its group go on.
    ///
    /// Nothing is kept of a message that has left. So an ack by receipt that finds none succeeds
    /// until the receipt's own deadline, as a repeat, and after that is reported as late.
    ///
    /// # Errors
    ///
    /// [`Error::LeaseLost`] if the lease has ended, [`Error::Invalid`] for another queue's receipt,
    /// and the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the change happens wholly or not at all. The call is safe to
    /// repeat.
    pub async fn ack(&self, receipt: impl AsReceipt) -> Result<()> {
        dispatch!(&self.backend, async |queue| queue.settle(lease_of(&receipt), Settlement::Ack))
    }

    /// Gives the message back at once, as a failed attempt.
    ///
    /// # Errors
    ///
    /// As [`ack`](Self::ack).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the change happens wholly or not at all.
    pub async fn nack(&self, receipt: impl AsReceipt) -> Result<()> {
        self.nack_with(receipt, Nack::new()).await
    }

    /// As [`nack`](Self::nack), but the message and its group wait for `delay` first.
    ///
    /// # Errors
    ///
    /// As [`ack`](Self::ack), and [`Error::Invalid`] for a delay over the
    /// [limit](crate::limits::DURATION).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the change happens wholly or not at all.
    pub async fn nack_after(&self, receipt: impl AsReceipt, delay: Duration) -> Result<()> {
        self.nack_with(receipt, Nack::new().after(delay)).await
    }

    /// Gives the message back with a delay, a reason, or at no cost to its attempts.
    ///
    /// # Errors
    ///
    /// As [`ack`](Self::ack), and [`Error::Invalid`] for a delay over the
    /// [limit](crate::limits::DURATION).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the change happens wholly or not at all.
    pub async fn nack_with(&self, receipt: impl AsReceipt, nack: Nack) -> Result<()> {
        dispatch!(&self.backend, async |queue| queue
            .settle(lease_of(&receipt), Settlement::nack(nack)?))
    }

    /// Makes the lease end `timeout` from now.
    ///
    /// # Errors
    ///
    /// As [`ack`](Self::ack), and [`Error::Invalid`] for a timeout over the
    /// [limit](crate::limits::DURATION).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the change happens wholly or not at all.
    pub async fn extend(&self, receipt: impl AsReceipt, timeout: Duration) -> Result<()> {
        dispatch!(&self.backend, async |queue| queue
            .settle(lease_of(&receipt), Settlement::extend(timeout)?))
    }

    /// Acks any number of messages, with a result for each.
    ///
    /// # Errors
    ///
    /// A lost lease or a foreign receipt fails only its entry. The whole call fails with the
    /// [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the messages may have been acked. The call is safe to repeat.
    pub async fn ack_batch(
        &self,
        receipts: impl IntoIterator<Item: AsReceipt>,
    ) -> Result<BatchResults<()>> {
        dispatch!(&self.backend, async |queue| queue.settle_batch(
            receipts,
            lease_of,
            Settlement::Ack
        ))
    }

    /// Nacks any number of messages in the same way, with a result for each.
    ///
    /// # Errors
    ///
    /// As [`ack_batch`](Self::ack_batch), and the whole call fails with [`Error::Invalid`] for the
    /// delay.
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the messages may have been nacked.
    pub async fn nack_batch(
        &self,
        receipts: impl IntoIterator<Item: AsReceipt>,
        nack: Nack,
    ) -> Result<BatchResults<()>> {
        dispatch!(&self.backend, async |queue| queue.settle_batch(
            receipts,
            lease_of,
            Settlement::nack(nack)?
        ))
    }

    /// Makes any number of leases end `timeout` from now, with a result for each.
    ///
    /// # Errors
    ///
    /// As [`ack_batch`](Self::ack_batch), and the whole call fails with [`Error::Invalid`] for the
    /// timeout.
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the leases may have been extended.
    pub async fn extend_batch(
        &self,
        receipts: impl IntoIterator<Item: AsReceipt>,
        timeout: Duration,
    ) -> Result<BatchResults<()>> {
        dispatch!(&self.backend, async |queue| queue.settle_batch(
            receipts,
            lease_of,
            Settlement::extend(timeout)?
        ))
    }
}
