//! Looking at a queue without changing it.

use std::fmt;
use std::ops::Deref;

use super::Queue;
use crate::engine::Reserve;
use crate::engine::survey::Survey;
use crate::envelope::{Envelope, Resident};
use crate::error::Result;
use crate::group::{GroupInfo, GroupPage, GroupQuery, MessageState};
use crate::stats::{Stats, Totals};

/// # Inspection
///
/// None of these takes a lease or counts as a receive. They also work after the broker is closed,
/// except for a peek at a body that is only on disk. The counts and the groups can include changes
/// that are still on their way to disk.
impl Queue {
    /// What the queue holds and has done. It reads every group, so with very many groups prefer
    /// [`totals`](Self::totals) in a tight loop.
    pub async fn stats(&self) -> Result<Stats> {
        let engine = in_process!(&self.home, |queue| queue.stats());
        engine.check_not_deleted()?;
        Ok(engine.stats())
    }

    pub(crate) async fn survey(&self) -> Result<Survey> {
        let engine = in_process!(&self.home, |queue| queue.survey());
        engine.check_not_deleted()?;
        Ok(engine.survey_groups())
    }

    /// What the queue has done, in constant time.
    pub async fn totals(&self) -> Result<Totals> {
        let engine = in_process!(&self.home, |queue| queue.totals());
        engine.check_not_deleted()?;
        Ok(engine.totals())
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
    pub async fn group(&self, name: impl AsRef<str>) -> Result<Option<GroupInfo>> {
        let engine = in_process!(&self.home, |queue| queue.group(name.as_ref()));
        engine.check_not_deleted()?;
        engine.group(name.as_ref())
    }

    /// One page of the groups of a FIFO queue, each with its depth and why it is blocked.
    pub async fn groups(&self, query: GroupQuery) -> Result<GroupPage> {
        let engine = in_process!(&self.home, |queue| queue.groups(query));
        engine.check_not_deleted()?;
        engine.groups(&query)
    }

    /// Messages in the order in which they were sent, whatever state they are in.
    pub async fn peek(&self, query: PeekQuery) -> Result<Vec<Peeked>> {
        self.peek_page(query, Reserve::UNLIMITED).await
    }

    /// As [`peek`](Self::peek), but the page ends before the first message that `reserve` refuses, as
    /// in [`receive_batch_within`](Self::receive_batch_within). No later body is read.
    pub async fn peek_within(
        &self,
        query: PeekQuery,
        reserve: impl Fn(u64) -> bool + Send + Sync + 'static,
    ) -> Result<Vec<Peeked>> {
        self.peek_page(query, Reserve::new(reserve)).await
    }

    async fn peek_page(&self, query: PeekQuery, reserve: Reserve) -> Result<Vec<Peeked>> {
        let engine = in_process!(&self.home, |queue| async {
            let found =
                queue.peek(query.group, query.after, query.limit, reserve).await?.into_iter();
            Ok(found
                .map(|(copy, state)| Peeked { envelope: Envelope::fetched(copy), state })
                .collect())
        });
        engine.check_not_deleted()?;
        let (mut page, mut after) = (Vec::new(), query.after);
        loop {
            let wanted = query.limit - page.len();
            let found = engine.peek(query.group.as_deref(), after, wanted)?;
            let found = found.take_while(|(view, _)| reserve.grants(view.stored().weight));
            let mut found =
                Vec::from_iter(found.map(|(view, state)| (Resident::new(view.into()), state)));
            if let Some(store) = engine.store().filter(|_| query.needs_bodies) {
                let _stopped = store.journal.committed().await;
                store.fetch_bodies(found.iter_mut().map(|(message, _)| message).collect()).await?;
            }
            let is_last = found.len() < wanted;
            after = found.last().map_or(after, |(last, _)| last.grant.view.sequence());
            // Others make up for messages that have left meanwhile, since a short page is the last.
            let whole =
                found.into_iter().filter(|(one, _)| !(query.needs_bodies && one.lacks_body()));
            page.extend(whole.map(|(message, state)| Peeked { envelope: message.into(), state }));
            if is_last || page.len() == query.limit {
                return Ok(page);
            }
        }
    }
}

/// Which messages to [`peek`](Queue::peek) at. By default, the oldest 10 of the whole queue.
#[derive(Clone, Debug)]
#[must_use]
pub struct PeekQuery {
    group: Option<String>,
    after: u64,
    limit: usize,
    /// Without them a peek needs nothing of the disk.
    pub(crate) needs_bodies: bool,
}

impl PeekQuery {
    /// The oldest 10 of the whole queue.
    pub fn new() -> Self {
        Self { group: None, after: 0, limit: 10, needs_bodies: true }
    }

    /// Only this group.
    pub fn group(mut self, group: impl AsRef<str>) -> Self {
        self.group = Some(group.as_ref().to_owned());
        self
    }

    /// Only messages with a higher [`sequence`](Envelope::sequence), for the next page.
    pub fn after(mut self, sequence: u64) -> Self {
        self.after = sequence;
        self
    }

    /// The most messages to return: 1 or more.
    pub fn limit(mut self, limit: usize) -> Self {
        self.limit = limit;
        self
    }
}

impl Default for PeekQuery {
    fn default() -> Self {
        Self::new()
    }
}

/// A message that was only looked at. It dereferences to its [`Envelope`].
pub struct Peeked {
    envelope: Envelope,
    state: MessageState,
}

impl Peeked {
    /// What it was doing.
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
