//! The calls of [`Lanes`] for many values at once.

use futures_lite::future::block_on;

use super::{Lanes, Leased, Value};
use crate::engine::Batch;
#[cfg(doc)]
use crate::error::Error;
use crate::error::{Result, SendError};
use crate::limits::check_range;
use crate::rules::request::Request;
use crate::sys::coop::cooperate;
use crate::sys::time::Millis;
use crate::types::batch::{BatchResults, in_chunks};
use crate::types::id::Sent;
use crate::types::settlement::Settlement;

/// # Batches
///
/// The values of a batch share their readings of the clock and overlap their cache misses.
///
/// ```
/// let lanes = laneq::Lanes::new();
/// lanes.send_batch([("a", 1), ("b", 2), ("a", 3)]).all_ok()?;
///
/// let batch = lanes.receive_batch(10)?;
/// assert_eq!(Vec::from_iter(batch.iter().map(|one| *one.value())), [1, 2]);
/// lanes.ack_batch(&batch).all_ok()?;
/// # Ok::<(), laneq::Error>(())
/// ```
impl<T: Send + Sync + 'static> Lanes<T> {
    /// As [`send`](Self::send) for each group and value, in order.
    ///
    /// Once a value is refused with [`Error::Full`], the later ones of its group are too, so that
    /// sending them again keeps their order. Up to 32 values are read before any of them is sent,
    /// so `values` should not wait for its next item.
    ///
    /// ```
    /// let lanes = laneq::Lanes::builder().capacity(1).build()?;
    /// let results = lanes.send_batch([("a", 1), ("a", 2), ("a", 3)]);
    /// let refused = results.into_iter().filter_map(Result::err);
    /// assert_eq!(Vec::from_iter(refused.map(laneq::SendError::into_message)), [2, 3]);
    /// # Ok::<(), laneq::Error>(())
    /// ```
    pub fn send_batch<G: AsRef<str>>(
        &self,
        values: impl IntoIterator<Item = (G, T)>,
    ) -> BatchResults<Sent, SendError<T>> {
        self.send_all(values.into_iter().map(|(group, value)| (group, None::<&str>, value)))
    }

    /// As [`send_batch`](Self::send_batch), with a deduplication ID between each group and value.
    pub fn send_dedup_batch<G: AsRef<str>, I: AsRef<str>>(
        &self,
        values: impl IntoIterator<Item = (G, I, T)>,
    ) -> BatchResults<Sent, SendError<T>> {
        self.send_all(values.into_iter().map(|(group, id, value)| (group, Some(id), value)))
    }

    fn send_all(
        &self,
        values: impl Iterator<Item = (impl AsRef<str>, Option<impl AsRef<str>>, T)>,
    ) -> BatchResults<Sent, SendError<T>> {
        self.engine().send_batch(
            values.size_hint().0,
            |_, value| value.0,
            |batch| {
                for (group, id, value) in values {
                    self.add_to(batch, group.as_ref(), id.as_ref().map(AsRef::as_ref), value);
                }
            },
        )
    }

    #[inline]
    fn add_to(&self, batch: &mut Batch<'_, Value<T>, T>, group: &str, id: Option<&str>, value: T) {
        match self.engine().key_of(group, id) {
            Ok(key) => {
                let node = batch.node();
                batch.add(group, key, node.fill(1, Value(value)));
            }
            Err(error) => batch.add_alone(group, value, |value| Err(SendError::new(error, value))),
        }
    }

    /// Blocks the thread until a value is ready, and takes the heads of up to `max` groups.
    ///
    /// # Errors
    ///
    /// As [`receive`](Self::receive), and [`Error::Invalid`] if `max` is 0.
    pub fn receive_batch(&self, max: usize) -> Result<Vec<Leased<T>>> {
        block_on(self.receive_many(max, Millis::UNLIMITED))
    }

    /// As [`receive_batch`](Self::receive_batch), for a task.
    ///
    /// # Errors
    ///
    /// As [`receive_batch`](Self::receive_batch).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future loses no value and no wake-up.
    pub async fn receive_batch_async(&self, max: usize) -> Result<Vec<Leased<T>>> {
        cooperate().await;
        self.receive_many(max, Millis::UNLIMITED).await
    }

    /// As [`receive_batch`](Self::receive_batch), but it is empty at once if no group is ready, or
    /// if `max` is 0.
    pub fn try_receive_batch(&self, max: usize) -> Vec<Leased<T>> {
        block_on(self.receive_many(max, Millis::ZERO)).unwrap_or_default()
    }

    async fn receive_many(&self, max: usize, wait: Millis) -> Result<Vec<Leased<T>>> {
        check_range("max", max as u64, 1, u64::MAX)?;
        let (mut batch, request) = (Vec::new(), Request { max, ..Request::ONE });
        self.engine().receive(request, wait, |grant| batch.push(Leased(grant))).await?;
        Ok(batch)
    }

    /// As [`Leased::ack`] for each. One that was received from other lanes gets [`Error::Invalid`].
    pub fn ack_batch<'a>(
        &self,
        batch: impl IntoIterator<Item = &'a Leased<T>>,
    ) -> BatchResults<()> {
        let (engine, ack) = (self.engine(), &Settlement::Ack);
        in_chunks(batch, |chunk, results| {
            let foreign = |leased: &&Leased<T>| engine.settle_grant(&leased.0, ack);
            engine.settle_chunk(chunk, ack, |leased| Some(&leased.0), foreign, results);
        })
    }
}
