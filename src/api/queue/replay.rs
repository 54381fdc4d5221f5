//! Reading a queue's history, and sending it again.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::SystemTime;

use futures_core::Stream;
use futures_lite::{StreamExt, stream};

use super::Queue;
use crate::error::{Error, Result};
use crate::limits::{self, check_name};
use crate::store::AnyCursor;
use crate::sys::time::Time;
use crate::types::replayed::Replayed;

/// Which acked messages to [`replay`](Queue::replay).
///
/// Times are those of the acks, so `since` the moment of a downstream system's last backup gives
/// all that it has lost, even messages that were sent earlier.
#[derive(Clone, Debug)]
#[must_use]
pub struct ReplayQuery {
    group: Option<String>,
    since: Option<SystemTime>,
    until: Option<SystemTime>,
    after: u64,
}

impl ReplayQuery {
    /// The whole history.
    pub fn new() -> Self {
        Self { group: None, since: None, until: None, after: 0 }
    }

    /// Only what was acked at or after `time`.
    pub fn since(mut self, time: SystemTime) -> Self {
        self.since = Some(time);
        self
    }

    /// Only what was acked before `time`.
    pub fn until(mut self, time: SystemTime) -> Self {
        self.until = Some(time);
        self
    }

    /// Only this group.
    pub fn group(mut self, group: impl AsRef<str>) -> Self {
        self.group = Some(group.as_ref().to_owned());
        self
    }

    /// Only messages with a higher [`sequence`](Replayed::sequence), to go on after a stop.
    pub fn after(mut self, sequence: u64) -> Self {
        self.after = sequence;
        self
    }
}

impl Default for ReplayQuery {
    fn default() -> Self {
        Self::new()
    }
}

/// # Replay
///
/// These need [`keep_history`](crate::QueueConfig::keep_history). A replay covers what had been
/// acked when it began, in the order of sending. It takes no lease, and holds about 256 KiB of
/// messages at a time. If some leave the history before it reaches them, it gives the others and
/// then [`Error::HistoryLost`].
impl Queue {
    /// Acked messages, as a [`Stream`].
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use laneq::{Broker, Message, QueueConfig, ReplayQuery};
    /// # laneq::blocking::wait(async {
    /// let config = QueueConfig::fifo().keep_history(Duration::from_secs(7 * 24 * 60 * 60));
    /// let orders = Broker::memory().create_queue("orders", config).await?;
    /// orders.send(Message::new("debit 20").group("account-7")).await?;
    /// orders.receive().await?.ack().await?;
    ///
    /// let mut replay = orders.replay(ReplayQuery::new().group("account-7")).await?;
    /// while let Some(message) = replay.next().await {
    ///     assert_eq!(message?.body(), "debit 20");
    /// }
    /// # Ok::<(), laneq::Error>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] for the query or if the queue keeps no history, and the [common
    /// errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future changes nothing.
    pub async fn replay(&self, query: ReplayQuery) -> Result<Replay> {
        let pages = stream::try_unfold(self.pages(&query).await?, |mut pages| async {
            Ok(pages.next().await?.map(|page| (page, pages)))
        });
        let messages = pages.flat_map(|page: Result<Vec<Replayed>>| {
            stream::iter(
                page.map_or_else(|e| vec![Err(e)], |page| page.into_iter().map(Ok).collect()),
            )
        });
        Ok(Replay(Box::pin(messages.fuse())))
    }

    /// Sends acked messages to `target`, which may be this queue or in another broker, and returns
    /// how many. It waits for room there, so the range may be far larger than the target's limits.
    ///
    /// Each is a new message with its old body, group, tenant, deduplication ID and attributes,
    /// and none is dropped as a duplicate.
    ///
    /// # Errors
    ///
    /// As [`replay`](Self::replay) before it begins. After that, [`Error::ReplayIncomplete`] says
    /// where it stopped, and why.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future leaves the start of the range sent, and does not say how much of it.
    pub async fn replay_into(&self, query: ReplayQuery, target: &Queue) -> Result<u64> {
        let (mut pages, mut sent, mut last_sequence) = (self.pages(&query).await?, 0, query.after);
        loop {
            let (placed, outcome) = match pages.next().await {
                Ok(Some(page)) => {
                    let sequences = Vec::from_iter(page.iter().map(Replayed::sequence));
                    let messages = page.into_iter().map(Replayed::into_message).collect();
                    let (placed, outcome) =
                        dispatch!(&target.backend, async |queue| queue.resend(messages));
                    last_sequence = sequences[..placed].last().map_or(last_sequence, |&last| last);
                    (placed, outcome)
                }
                Ok(None) => return Ok(sent),
                Err(cause) => (0, Err(cause)),
            };
            sent += placed as u64;
            let incomplete = |cause| Error::ReplayIncomplete { sent, last_sequence, cause };
            outcome.map_err(Box::new).map_err(incomplete)?;
        }
    }

    async fn pages(&self, query: &ReplayQuery) -> Result<Pages> {
        let group = query.group.as_deref();
        group.map_or(Ok(()), |group| check_name("group", group, limits::GROUP_BYTES))?;
        if query.since.zip(query.until).is_some_and(|(since, until)| until < since) {
            let remedy = "give the earlier time to `since`, and the later to `until`";
            return Err(Error::invalid("replay range", "ends before it begins", remedy));
        }
        let timeline = dispatch!(&self.backend, |queue| queue.timeline());
        let times = query.since.map_or(Time::ZERO, |time| timeline.to_broker_time(time))
            ..query.until.map_or(Time::NEVER, |time| timeline.to_broker_time(time));
        let cursor = dispatch!(&self.backend, async |queue| queue.cursor(group, times, query.after) => AnyCursor::from)?;
        Ok(Pages { _queue: self.clone(), cursor })
    }
}

struct Pages {
    /// Keeps the broker alive.
    _queue: Queue,
    cursor: AnyCursor,
}

impl Pages {
    /// Returns the next page, which is never empty, or `None` at the end of the replay.
    async fn next(&mut self) -> Result<Option<Vec<Replayed>>> {
        let page = dispatch!(&mut self.cursor, async |cursor| cursor.next_page())?;
        match dispatch!(&self.cursor, |cursor| cursor.unread()) {
            _ if !page.is_empty() => Ok(Some(page)),
            0 => Ok(None),
            missed => Err(Error::HistoryLost { missed }),
        }
    }
}

/// The [`Stream`] of a queue's acked messages, from [`Queue::replay`]. After an error it ends.
#[must_use = "a stream does nothing until it is polled"]
pub struct Replay(Pin<Box<dyn Stream<Item = Result<Replayed>> + Send + Sync>>);

impl Replay {
    /// The next item, with no need for a `StreamExt` trait.
    ///
    /// # Errors
    ///
    /// The last item can be [`Error::HistoryLost`], or one of the [common
    /// errors](crate::Queue#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future loses no item.
    pub async fn next(&mut self) -> Option<Result<Replayed>> {
        self.0.next().await
    }
}

impl Stream for Replay {
    type Item = Result<Replayed>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.as_mut().poll_next(cx)
    }
}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay").finish_non_exhaustive()
    }
}
