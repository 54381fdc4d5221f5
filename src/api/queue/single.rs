//! Following and cancelling one message.

use super::{Queue, ReplayQuery};
use crate::api::envelope::Envelope;
use crate::error::{Error, Result};
use crate::types::id::MessageId;
use crate::types::status::{MessageInfo, MessageQuery, Status, Wanted};

/// # One message
///
/// With a [group](MessageQuery::group) of a FIFO queue, and an ID, these take about the same time
/// at any depth. A deduplication ID does as well while the window has its key and the message is
/// found. Anything else is a search, which goes in slices and blocks nobody.
impl Queue {
    /// What has become of a message. It looks in this queue, its dead-letter queue and its history.
    ///
    /// ```
    /// # use laneq::{Broker, Message, MessageQuery, QueueConfig, Status};
    /// # laneq::blocking::wait(async {
    /// # let queue = Broker::memory().create_queue("jobs", QueueConfig::fifo()).await?;
    /// queue.send(Message::new("debit 20").group("account-7")).await?;
    /// let sent = queue.send(Message::new("debit 30").group("account-7").dedup_id("txn-92")).await?;
    ///
    /// let found = queue.status(MessageQuery::dedup_id("txn-92")).await?;
    /// assert_eq!((found.status, found.ahead), (Status::Waiting, 1));
    /// assert!(queue.cancel(sent.id()).await?);
    /// assert_eq!(queue.status(sent.id()).await?.status, Status::Gone);
    /// # Ok::<(), laneq::Error>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] for the query, and the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future changes nothing.
    pub async fn status(&self, message: impl Into<MessageQuery>) -> Result<MessageInfo> {
        let query = message.into();
        let by_window = self.by_window(&query).await?;
        for query in by_window.iter().chain([&query]) {
            if let Some(found) = self.locate(query).await? {
                return Ok(found);
            }
        }
        Ok(MessageInfo::new(Status::Gone, by_window.unwrap_or(query).wanted.id()))
    }

    /// Removes a message from anywhere in its group, or from the schedule, and returns whether it
    /// was there. It is [counted](crate::Totals::cancelled), and its key stays in the window.
    ///
    /// # Errors
    ///
    /// [`Error::InFlight`] if a receiver has the message, [`Error::Invalid`] for the query, and the
    /// [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the change happens wholly or not at all. With an ID, the call is
    /// safe to repeat.
    pub async fn cancel(&self, message: impl Into<MessageQuery>) -> Result<bool> {
        let query = message.into();
        for query in self.by_window(&query).await?.iter().chain([&query]) {
            if dispatch!(&self.backend, async |queue| queue.cancel(query))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Validates a query, and turns its deduplication ID into an ID if the window can. That saves a
    /// search, unless a redrive has given the message another ID.
    async fn by_window(&self, query: &MessageQuery) -> Result<Option<MessageQuery>> {
        query.validate()?;
        let Wanted::DedupId(dedup_id) = &query.wanted else { return Ok(None) };
        let group = query.group.as_deref();
        let id = dispatch!(&self.backend, async |queue| queue.original_of(group, dedup_id))?;
        Ok(id.map(|id| MessageQuery { wanted: Wanted::Id(id), group: query.group.clone() }))
    }

    /// The places are in the order in which a message goes through them, so it cannot slip past.
    async fn locate(&self, query: &MessageQuery) -> Result<Option<MessageInfo>> {
        if let Some((_, found)) = dispatch!(&self.backend, async |queue| queue.find(query))? {
            return Ok(Some(found));
        }
        let config = self.config().await?;
        if let Some(name) = config.other_dead_letter_queue(self.name()) {
            match self.find_dead_letter(name, query).await {
                Ok(None) | Err(Error::QueueNotFound { .. } | Error::QueueDeleted) => {}
                found => return found,
            }
        }
        if config.get_keep_history().is_zero() {
            return Ok(None);
        }
        Ok(self.find_acked(query).await?.map(|id| MessageInfo::new(Status::Acked, Some(id))))
    }

    async fn find_dead_letter(
        &self,
        name: &str,
        query: &MessageQuery,
    ) -> Result<Option<MessageInfo>> {
        let mut query = query.clone();
        if let Wanted::DedupId(dedup_id) = query.wanted {
            query.wanted = Wanted::DeadLetter { dedup_id, source: self.name().to_owned() };
        }
        let dead_letters = self.broker.queue(name).await?;
        let found = dispatch!(&dead_letters.backend, async |queue| queue.find(&query))?;
        Ok(found.and_then(|(message, found)| {
            let message = Envelope::new(message);
            let letter = message.dead_letter().filter(|letter| letter.source == self.name())?;
            let (receive_count, last_error) = (letter.receive_count, letter.reason.clone());
            let status = MessageInfo::new(Status::DeadLettered, found.id);
            Some(MessageInfo { group: found.group, receive_count, last_error, ..status })
        }))
    }

    async fn find_acked(&self, query: &MessageQuery) -> Result<Option<MessageId>> {
        let group = query.group.as_deref();
        if let Some(id) = query.wanted.id() {
            let is_there = dispatch!(&self.backend, async |queue| queue.history_has(id, group))?;
            return Ok(is_there.then_some(id));
        }
        let mut history =
            self.replay(group.into_iter().fold(ReplayQuery::new(), ReplayQuery::group)).await?;
        loop {
            match history.next().await {
                Some(Ok(acked)) if query.wanted.matches(&acked.content) => {
                    return Ok(Some(acked.id));
                }
                Some(Ok(_)) => {}
                None | Some(Err(Error::HistoryLost { .. })) => return Ok(None),
                Some(Err(error)) => return Err(error),
            }
        }
    }
}
