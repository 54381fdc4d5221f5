//! The calls of [`OwnedLanes`] for many values at once.

use super::{GroupGuard, OwnedLanes, Slot, hand_back, hand_over};
#[cfg(doc)]
use crate::api::lanes::Lanes;
use crate::api::lanes::Leased;
use crate::error::{Result, SendError};
use crate::types::batch::BatchResults;
use crate::types::id::Sent;

/// # Batches
///
/// Each value of a received batch is of another group, and has a guard of its own.
///
/// ```
/// let lanes = laneq::OwnedLanes::new();
/// lanes.send_batch([("a", 1), ("b", 2), ("a", 3)]).all_ok()?;
///
/// let (values, guards): (Vec<_>, Vec<_>) = lanes.receive_batch(10)?.into_iter().unzip();
/// assert_eq!(values, [1, 2]);
/// drop(guards);
/// assert_eq!(lanes.receive()?.0, 3);
/// # Ok::<(), laneq::Error>(())
/// ```
impl<T: Send + 'static> OwnedLanes<T> {
    /// See [`Lanes::send_batch`].
    pub fn send_batch<G: AsRef<str>>(
        &self,
        values: impl IntoIterator<Item = (G, T)>,
    ) -> BatchResults<Sent, SendError<T>> {
        let slots = values.into_iter().map(|(group, value)| (group, Slot::new(value)));
        hand_back_each(self.0.send_batch(slots))
    }

    /// See [`Lanes::send_dedup_batch`].
    pub fn send_dedup_batch<G: AsRef<str>, I: AsRef<str>>(
        &self,
        values: impl IntoIterator<Item = (G, I, T)>,
    ) -> BatchResults<Sent, SendError<T>> {
        let slots = values.into_iter().map(|(group, id, value)| (group, id, Slot::new(value)));
        hand_back_each(self.0.send_dedup_batch(slots))
    }

    /// Blocks the thread until a value is ready, and takes the heads of up to `max` groups.
    ///
    /// # Errors
    ///
    /// As [`Lanes::receive_batch`].
    pub fn receive_batch(&self, max: usize) -> Result<Vec<(T, GroupGuard<T>)>> {
        self.0.receive_batch(max).map(hand_over_each)
    }

    /// As [`receive_batch`](Self::receive_batch), for a task.
    ///
    /// # Errors
    ///
    /// As [`Lanes::receive_batch`].
    ///
    /// # Cancel safety
    ///
    /// Dropping the future loses no value and no wake-up.
    pub async fn receive_batch_async(&self, max: usize) -> Result<Vec<(T, GroupGuard<T>)>> {
        self.yield_if_idle().await;
        self.0.receive_batch_async(max).await.map(hand_over_each)
    }

    /// As [`receive_batch`](Self::receive_batch), but it is empty at once if no group is ready, or
    /// if `max` is 0.
    pub fn try_receive_batch(&self, max: usize) -> Vec<(T, GroupGuard<T>)> {
        hand_over_each(self.0.try_receive_batch(max))
    }
}

fn hand_over_each<T: Send>(batch: Vec<Leased<Slot<T>>>) -> Vec<(T, GroupGuard<T>)> {
    batch.into_iter().map(hand_over).collect()
}

fn hand_back_each<T>(
    results: BatchResults<Sent, SendError<Slot<T>>>,
) -> BatchResults<Sent, SendError<T>> {
    BatchResults(results.into_iter().map(|result| result.map_err(hand_back)).collect())
}
