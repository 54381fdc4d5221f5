//! [`Lanes`] whose receives hand the value over.
//!
//! The engine keeps a message until it is acked, so each value travels in a [`Slot`] that its
//! receiver empties. A slot must therefore be delivered only once. The leases here are unlimited,
//! and [`OwnedLanes`] and [`GroupGuard`] leave out every call that could end one early: nack,
//! extend, revoke and purge.

mod batch;
mod builder;
mod guard;
mod slot;

use std::fmt;
use std::time::Duration;

use futures_lite::future::yield_now;

pub use self::builder::OwnedLanesBuilder;
pub use self::guard::GroupGuard;
use self::guard::hand_over;
use self::slot::{Slot, hand_back};
use super::Lanes;
#[cfg(doc)]
use crate::error::Error;
use crate::error::{Result, SendError};
use crate::types::group::{GroupInfo, GroupPage, GroupQuery};
use crate::types::id::Sent;
use crate::types::stats::{MessageCounts, Stats, Totals};

/// As [`Lanes`], but a receive gives the value itself, with a [`GroupGuard`] that blocks its group
/// until it is dropped. Clones share it.
///
/// There is no lease, so a value is received once however long its handler takes, and is not tried
/// again if that fails. `T` need only be `Send`. This does the work of a map of channels with a
/// task for each key, on as many tasks or threads as you choose.
///
/// ```
/// use tokio::sync::oneshot;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> laneq::Result<()> {
/// let lanes = laneq::OwnedLanes::<(u32, oneshot::Sender<u32>)>::new();
/// for _ in 0..4 {
///     let lanes = lanes.clone();
///     tokio::spawn(async move {
///         while let Ok(((number, reply), _guard)) = lanes.receive_async().await {
///             let _ = reply.send(number * 2);
///         }
///     });
/// }
///
/// let (reply, answer) = oneshot::channel();
/// lanes.send("account-7", (21, reply))?;
/// assert_eq!(answer.await, Ok(42));
/// lanes.close();
/// # Ok(()) }
/// ```
///
/// A value counts as in flight, and against the capacity, until its guard is dropped. It then
/// counts as acked. Values that were never received are dropped with the last handle.
pub struct OwnedLanes<T: Send + 'static>(Lanes<Slot<T>>);

impl<T: Send + 'static> OwnedLanes<T> {
    /// Lanes with the defaults of [`OwnedLanesBuilder`].
    ///
    /// # Panics
    ///
    /// If the operating system refuses a thread or random bytes. [`OwnedLanesBuilder::build`]
    /// returns that as an error.
    pub fn new() -> Self {
        Self::builder().build().unwrap_or_else(|error| panic!("{error}"))
    }

    /// A builder, to choose other limits or clocks.
    pub fn builder() -> OwnedLanesBuilder<T> {
        OwnedLanesBuilder::new()
    }

    /// Adds a value to a group. It never waits, and a refusal hands the value back.
    ///
    /// # Errors
    ///
    /// As [`Lanes::send`].
    #[inline]
    pub fn send(&self, group: impl AsRef<str>, value: T) -> Result<Sent, SendError<T>> {
        self.0.send(group, Slot::new(value)).map_err(hand_back)
    }

    /// As [`send`](Self::send), but drops the value if `dedup_id` was sent inside the window.
    ///
    /// # Errors
    ///
    /// As [`Lanes::send_dedup`].
    #[inline]
    pub fn send_dedup(
        &self,
        group: impl AsRef<str>,
        dedup_id: impl AsRef<str>,
        value: T,
    ) -> Result<Sent, SendError<T>> {
        self.0.send_dedup(group, dedup_id, Slot::new(value)).map_err(hand_back)
    }

    /// Sends with or without a deduplication ID, and blocks the thread until there is room.
    ///
    /// # Errors
    ///
    /// As [`Lanes::send_wait`].
    pub fn send_wait(
        &self,
        group: impl AsRef<str>,
        dedup_id: Option<&str>,
        value: T,
    ) -> Result<Sent, SendError<T>> {
        self.0.send_wait(group, dedup_id, Slot::new(value)).map_err(hand_back)
    }

    /// As [`send_wait`](Self::send_wait), for a task.
    ///
    /// # Errors
    ///
    /// As [`Lanes::send_wait`].
    ///
    /// # Cancel safety
    ///
    /// Dropping the future drops the value unsent.
    pub async fn send_wait_async(
        &self,
        group: impl AsRef<str>,
        dedup_id: Option<&str>,
        value: T,
    ) -> Result<Sent, SendError<T>> {
        self.0.send_wait_async(group, dedup_id, Slot::new(value)).await.map_err(hand_back)
    }

    /// Blocks the thread until a value is ready, and takes it.
    ///
    /// # Errors
    ///
    /// [`Error::Drained`] once the lanes are closed and empty, and every guard has been dropped.
    #[inline]
    pub fn receive(&self) -> Result<(T, GroupGuard<T>)> {
        self.0.receive().map(hand_over)
    }

    /// As [`receive`](Self::receive), for a task.
    ///
    /// # Errors
    ///
    /// As [`receive`](Self::receive).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future loses no value and no wake-up.
    #[inline]
    pub async fn receive_async(&self) -> Result<(T, GroupGuard<T>)> {
        self.yield_if_idle().await;
        self.0.receive_async().await.map(hand_over)
    }

    /// Lets other tasks send before this one parks. Tokio runs a woken task next, so a receiver that
    /// parked at once would be woken for each value, and then park again.
    #[inline]
    async fn yield_if_idle(&self) {
        if !self.0.engine().has_ready_lane() {
            yield_now().await;
        }
    }

    /// The next value, or `None` at once if no group is ready.
    #[inline]
    pub fn try_receive(&self) -> Option<(T, GroupGuard<T>)> {
        self.0.try_receive().map(hand_over)
    }

    /// As [`receive`](Self::receive), but gives up with `None` after `timeout`. [`Duration::MAX`]
    /// waits for ever.
    ///
    /// # Errors
    ///
    /// As [`Lanes::receive_timeout`].
    pub fn receive_timeout(&self, timeout: Duration) -> Result<Option<(T, GroupGuard<T>)>> {
        Ok(self.0.receive_timeout(timeout)?.map(hand_over))
    }

    /// Receives until the lanes are closed and empty. The end waits for every guard to be dropped,
    /// so collecting the items would never finish.
    ///
    /// ```
    /// let lanes = laneq::OwnedLanes::<Box<dyn FnOnce(&mut i32) + Send>>::new();
    /// lanes.send("account-7", Box::new(|balance| *balance -= 20))?;
    /// lanes.send("account-7", Box::new(|balance| *balance *= 2))?;
    /// lanes.close();
    ///
    /// let mut balance = 100;
    /// for (change, _guard) in lanes.iter() {
    ///     change(&mut balance);
    /// }
    /// assert_eq!(balance, 160);
    /// # Ok::<(), laneq::Error>(())
    /// ```
    pub fn iter(&self) -> impl Iterator<Item = (T, GroupGuard<T>)> + use<T> {
        self.0.iter().map(hand_over)
    }

    /// See [`Lanes::close`].
    pub fn close(&self) {
        self.0.close();
    }

    /// Whether the lanes are closed and empty, and every guard has been dropped.
    pub fn is_drained(&self) -> bool {
        self.0.is_drained()
    }

    /// See [`Lanes::counts`].
    pub fn counts(&self) -> MessageCounts {
        self.0.counts()
    }

    /// See [`Lanes::stats`].
    pub fn stats(&self) -> Stats {
        self.0.stats()
    }

    /// See [`Lanes::totals`].
    pub fn totals(&self) -> Totals {
        self.0.totals()
    }

    /// See [`Lanes::group`].
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if the name is empty or too long.
    pub fn group(&self, name: impl AsRef<str>) -> Result<Option<GroupInfo>> {
        self.0.group(name)
    }

    /// See [`Lanes::groups`].
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] for the query.
    pub fn groups(&self, query: GroupQuery) -> Result<GroupPage> {
        self.0.groups(query)
    }

    /// See [`Lanes::pause_group`].
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if the name is empty or too long.
    pub fn pause_group(&self, group: impl AsRef<str>) -> Result<()> {
        self.0.pause_group(group)
    }

    /// Ends a pause, and returns whether there was one. A guard still blocks its group.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if the name is empty or too long.
    pub fn resume_group(&self, group: impl AsRef<str>) -> Result<bool> {
        self.0.resume_group(group)
    }
}

impl<T: Send + 'static> Clone for OwnedLanes<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Send + 'static> Default for OwnedLanes<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Send + 'static> fmt::Debug for OwnedLanes<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OwnedLanes").field("name", &self.0.engine().name()).finish_non_exhaustive()
    }
}
