//! Looking at a queue without changing it.

use std::fmt;
use std::ops::Deref;

use super::Queue;
use crate::api::envelope::Envelope;
#[cfg(doc)]
use crate::error::Error;
use crate::error::Result;
use crate::rules::reserve::Reserve;
use crate::rules::snapshot::QueueSnapshot;
use crate::types::group::{GroupInfo, GroupPage, GroupQuery, MessageState};
use crate::types::query::PeekQuery;
use crate::types::stats::{MessageCounts, Stats, Totals};

/// # Inspection
///
/// None of these takes a lease or counts as a receive. They also work after the broker is closed,
/// except for a peek at a body that is only on disk. The counts and the groups can include changes
/// that are still on their way to disk.
///
/// In memory and on disk, a call that reads every group yields after every few hundred, and stops
/// when it is dropped. One group is read in one go, with all its delayed or peeked messages.
/// Concurrent calls of `stats`, or of a report, share one reading.
impl Queue {
    /// How many messages are visible, in flight, delayed and scheduled. It reads counters and no
    /// group, so an autoscaler can poll it. On PostgreSQL its time grows with the messages that have a send
    /// delay.
    ///
    /// # Errors
    ///
    /// Only the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future changes nothing.
    pub async fn counts(&self) -> Result<MessageCounts> {
        dispatch!(&self.backend, async |queue| queue.counts())
    }

    /// What the queue holds and has done. It reads every group, so in a tight loop prefer
    /// [`counts`](Self::counts) and [`totals`](Self::totals).
    ///
    /// # Errors
    ///
    /// Only the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future changes nothing.
    pub async fn stats(&self) -> Result<Stats> {
        dispatch!(&self.backend, async |queue| queue.stats())
    }

    pub(crate) async fn snapshot(&self) -> Result<QueueSnapshot> {
        dispatch!(&self.backend, async |queue| queue.snapshot())
    }

    /// What the queue has done, in constant time.
    ///
    /// # Errors
    ///
    /// Only the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future changes nothing.
    pub async fn totals(&self) -> Result<Totals> {
        dispatch!(&self.backend, async |queue| queue.totals())
    }

    /// One group of a FIFO queue, or `None` if it is empty and not paused.
    ///
    /// ```
    /// # use laneq::{Blocked, Broker, Message, QueueConfig};
    /// # laneq::blocking::wait(async {
    /// # let queue = Broker::memory().create_queue("jobs", QueueConfig::fifo()).await?;
    /// # queue.send(Message::new("debit 20").group("account-7")).await?;
    /// let delivery = queue.receive().await?;
    /// let group = queue.group("account-7").await?.unwrap();
    /// assert_eq!(group.blocked, Some(Blocked::InFlight));
    /// # Ok::<(), laneq::Error>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::WrongKind`] on a standard queue, [`Error::Invalid`] for the name, and the [common
    /// errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future changes nothing.
    pub async fn group(&self, name: impl AsRef<str>) -> Result<Option<GroupInfo>> {
        dispatch!(&self.backend, async |queue| queue.group(name.as_ref()))
    }

    /// One page of the groups of a FIFO queue, each with its depth and why it is blocked.
    ///
    /// # Errors
    ///
    /// [`Error::WrongKind`] on a standard queue, [`Error::Invalid`] for the query, and the [common
    /// errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future changes nothing.
    pub async fn groups(&self, query: GroupQuery) -> Result<GroupPage> {
        dispatch!(&self.backend, async |queue| queue.groups(query))
    }

    /// Messages in the order in which they were sent, whatever state they are in.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] for the query, and the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future changes nothing.
    pub async fn peek(&self, query: PeekQuery) -> Result<Vec<Peeked>> {
        self.peek_page(query, Reserve::UNLIMITED).await
    }

    /// As [`peek`](Self::peek), but the page ends before the first message that `reserve` refuses, as
    /// in [`receive_batch_within`](Self::receive_batch_within). No later body is read.
    ///
    /// # Errors
    ///
    /// As [`peek`](Self::peek).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future changes nothing.
    pub async fn peek_within(
        &self,
        query: PeekQuery,
        reserve: impl Fn(u64) -> bool + Send + Sync + 'static,
    ) -> Result<Vec<Peeked>> {
        self.peek_page(query, Reserve::new(reserve)).await
    }

    async fn peek_page(&self, query: PeekQuery, reserve: Reserve) -> Result<Vec<Peeked>> {
        let page = dispatch!(&self.backend, async |queue| queue.peek(query, reserve))?.into_iter();
        Ok(page
            .map(|(message, state)| Peeked { envelope: Envelope::new(message), state })
            .collect())
    }
}

/// A message that was only looked at. It dereferences to its [`Envelope`].
pub struct Peeked {
    envelope: Envelope,
    state: MessageState,
}

impl Peeked {
    /// The state of the message at the time of the peek.
    pub fn state(&self) -> MessageState {
        self.state
    }
}

impl Deref for Peeked {
    type Target = Envelope;

    fn deref(&self) -> &Envelope {
        &self.envelope
    }
}

impl fmt::Debug for Peeked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.debug("Peeked", f).field("state", &self.state).finish_non_exhaustive()
    }
}
