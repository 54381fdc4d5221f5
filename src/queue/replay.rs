//! Reading a queue's history, and sending it again.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::SystemTime;

use futures_core::Stream;
use futures_lite::{StreamExt, future, stream};

use super::Queue;
use crate::content::Content;
use crate::engine::{Acked, Cursor, Engine};
use crate::error::{Error, Result};
use crate::home::Home;
use crate::limits::{self, check_name};
use crate::message::Message;
use crate::replayed::Replayed;
use crate::time::Time;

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
    /// Each is a new message with its old body, group, deduplication ID and attributes, and none
    /// is dropped as a duplicate. If it stops early, [`Error::ReplayIncomplete`] says where.
    /// Dropping the future leaves the start of the range sent, and does not say how much of it.
    pub async fn replay_into(&self, query: ReplayQuery, target: &Queue) -> Result<u64> {
        let (mut pages, mut sent, mut last_sequence) = (self.pages(&query).await?, 0, query.after);
        loop {
            let (placed, outcome) = match pages.next().await {
                Ok(Some(page)) => {
                    let sequences = Vec::from_iter(page.iter().map(Replayed::sequence));
                    let messages = page.into_iter().map(Replayed::into_message).collect();
                    let (placed, outcome) = target.resend(messages).await;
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

    /// Sends in order and past the window, and waits for room. Returns how many are known to be
    /// stored, and what stopped the rest.
    async fn resend(&self, messages: Vec<Message>) -> (usize, Result<()>) {
        let engine = in_process!(&self.home, |queue| queue.resend(messages));
        let mut placed = 0;
        let send = async {
            for message in messages {
                engine.send_past_window(message).await?;
                placed += 1;
            }
            Ok(())
        };
        let outcome = send.await;
        engine.confirm(Ok(())).await.map_or_else(|lost| (0, Err(lost)), |()| (placed, outcome))
    }

    async fn pages(&self, query: &ReplayQuery) -> Result<Pages> {
        let group = query.group.as_deref();
        group.map_or(Ok(()), |group| check_name("group", group, limits::GROUP_BYTES))?;
        if query.since.zip(query.until).is_some_and(|(since, until)| until < since) {
            let remedy = "give the earlier time to `since`, and the later to `until`";
            return Err(Error::invalid("replay range", "ends before it begins", remedy));
        }
        let timeline = either!(&self.home, |engine| engine.timeline(), |queue| queue.timeline());
        let times = query.since.map_or(Time::ZERO, |time| timeline.to_broker_time(time))
            ..query.until.map_or(Time::NEVER, |time| timeline.to_broker_time(time));
        let engine = in_process!(&self.home, |queue| async {
            let cursor = queue.cursor(group, times, query.after).await?;
            Ok(Pages { _queue: self.clone(), cursor: Home::Postgres(cursor) })
        });
        let mut cursor = engine.cursor(group, times, query.after)?;
        // Now, or what leaves the history before the first read would not be missed.
        while engine.survey(&mut cursor) {
            future::yield_now().await;
        }
        Ok(Pages { _queue: self.clone(), cursor: Home::Process((engine.clone(), cursor)) })
    }
}

#[cfg(feature = "postgres")]
use crate::postgres::HistoryCursor;
#[cfg(not(feature = "postgres"))]
type HistoryCursor = std::convert::Infallible;

struct Pages {
    /// Keeps the broker alive.
    _queue: Queue,
    cursor: Home<(Arc<Engine<Content>>, Cursor), HistoryCursor>,
}

impl Pages {
    /// Never empty.
    async fn next(&mut self) -> Result<Option<Vec<Replayed>>> {
        let (engine, cursor) = in_process!(&mut self.cursor, |cursor| async {
            let page = cursor.next_page().await?;
            if page.is_empty() { end(cursor.expected) } else { Ok(Some(page)) }
        });
        loop {
            // A long replay must not keep its thread from live traffic.
            future::yield_now().await;
            engine.check_readable()?;
            let Some(page) = engine.next_page(cursor) else { return end(cursor.expected) };
            let page = match engine.recorder() {
                Some(recorder) => recorder.read_acked(engine, page).await?,
                None => page.into_iter().filter_map(|acked| in_memory(engine, acked)).collect(),
            };
            cursor.expected = cursor.expected.saturating_sub(page.len() as u64);
            if !page.is_empty() {
                return Ok(Some(page));
            }
        }
    }
}

fn end(missed: u64) -> Result<Option<Vec<Replayed>>> {
    if missed == 0 { Ok(None) } else { Err(Error::HistoryLost { missed }) }
}

fn in_memory(
    engine: &Engine<Content>,
    (sequence, acked): (u64, Acked<Content>),
) -> Option<Replayed> {
    let (kept, timeline) = (acked.kept?, engine.timeline());
    Some(Replayed {
        id: engine.id_of(sequence, &kept.node.payload),
        sequence,
        sent_at: timeline.to_wall(kept.node.sent_at),
        acked_at: timeline.to_wall(acked.summary.acked_at),
        group: kept.group.clone(),
        content: kept.node.payload.clone(),
    })
}

/// The [`Stream`] of a queue's acked messages, from [`Queue::replay`]. After an error it ends.
#[must_use = "a stream does nothing until it is polled"]
pub struct Replay(Pin<Box<dyn Stream<Item = Result<Replayed>> + Send + Sync>>);

impl Replay {
    /// The next item, with no need for a `StreamExt` trait.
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
