//! Sending, singly and in batches.

use std::sync::Arc;

use super::Queue;
use crate::batch::{BatchResults, Chunk, StalledGroups, in_chunks};
use crate::config::QueueKind;
use crate::content::{Content, Name};
use crate::coop::cooperate;
use crate::engine::{Enclosure, Engine, Outgoing, Route};
use crate::error::{Result, SendError};
use crate::id::Sent;
use crate::message::Message;
use crate::time::{Span, Time};

/// # Sending
impl Queue {
    /// Enqueues a message, or finds that it is a duplicate. It never waits for room: past a limit
    /// it fails with [`Error::Full`](crate::Error::Full). Every refusal hands the message back and leaves no key behind.
    ///
    /// On disk it returns once the message is stored, or for a duplicate, the original. After
    /// [`Error::OutcomeUnknown`](crate::Error::OutcomeUnknown), or if the future is dropped, the message may have been sent.
    #[inline]
    pub async fn send(&self, message: Message) -> Result<Sent, SendError<Message>> {
        let engine = in_process!(&self.home, |queue| queue.send(message));
        let Some(store) = engine.store() else { return engine.send_now(message) };
        let sent = engine.send_now(message.clone())?;
        let stored = store.journal.committed().await;
        stored.map(|()| sent).map_err(|error| SendError::new(error, message))
    }

    /// As [`send`](Self::send), but waits for room instead of failing with [`Error::Full`](crate::Error::Full).
    ///
    /// Waiting sends take their turns, but any message that fits goes ahead of one that does not.
    /// Dropping the future while it waits for room drops the message unsent.
    pub async fn send_wait(&self, message: Message) -> Result<Sent, SendError<Message>> {
        let engine = in_process!(&self.home, |queue| queue.send_wait(message));
        cooperate().await;
        let weight = message.weight();
        let on_disk = engine.store().map(|store| (store, message.clone()));
        let sent =
            engine.send_when_room(message, weight, |message| engine.send_now(message)).await?;
        let Some((store, message)) = on_disk else { return Ok(sent) };
        let stored = store.journal.committed().await;
        stored.map(|()| sent).map_err(|error| SendError::new(error, message))
    }

    /// Sends any number of messages in order, with a result for each.
    ///
    /// On a FIFO queue, once an entry is refused with [`Error::Full`](crate::Error::Full), the later ones of its group
    /// are too, so that sending them again keeps their order. An invalid entry fails alone.
    ///
    /// Every refusal is in its entry, with its message. The outer error is for a store that fails
    /// and cannot tell what was sent, which never happens in memory. A crash keeps all the accepted
    /// entries, or none.
    pub async fn send_batch(
        &self,
        messages: impl IntoIterator<Item = Message>,
    ) -> Result<BatchResults<Sent, SendError<Message>>> {
        let engine =
            in_process!(&self.home, |queue| queue.send_batch(messages.into_iter().collect()));
        let Some(store) = engine.store() else { return Ok(engine.send_all(messages)) };
        // The caller's iterator may be slow, and no commit can be made during the batch.
        let messages = Vec::from_iter(messages);
        let together = engine.together();
        let results = engine.send_all(messages);
        drop(together);
        if results.iter().any(Result::is_ok) {
            store.journal.committed().await?;
        }
        Ok(results)
    }
}

impl Engine<Content> {
    #[inline]
    fn send_all(
        self: &Arc<Self>,
        messages: impl IntoIterator<Item = Message>,
    ) -> BatchResults<Sent, SendError<Message>> {
        let mut stalled = StalledGroups::default();
        in_chunks(messages, |chunk, results| {
            let check =
                |message| self.check_message(message).inspect(|&(route, _)| self.prefetch(route));
            let mut checks = Chunk::new();
            checks.extend(chunk.iter().map(check));
            let now = self.now();
            for (message, checked) in chunk.drain(..).zip(checks.drain(..)) {
                let checked = stalled.check(&message).and(checked);
                let result = self.send_checked(message, checked, Some(now));
                if let Err(refused) = &result
                    && self.kind() == QueueKind::Fifo
                {
                    stalled.note(refused.message(), refused.error());
                }
                results.push(result);
            }
        })
    }

    /// As `send_wait`, but it is never a duplicate, and does not wait to be stored.
    pub(super) async fn send_past_window(self: &Arc<Self>, message: Message) -> Result<Sent> {
        let send = |message: Message| {
            let is_valid = message.content.validate(self.max_body_bytes());
            let route = is_valid.and_then(|()| self.route_without_key(message.get_group()));
            self.send_checked(message, route.map(|route| (route, None)), None)
        };
        let weight = message.weight();
        Ok(self.send_when_room(message, weight, send).await?)
    }

    /// Checks a message for a transaction.
    pub(crate) fn enclose<'a>(
        self: &'a Arc<Self>,
        message: &'a Message,
    ) -> Result<Enclosure<'a, Content>> {
        let ((route, delay), weight) = (self.check_message(message)?, message.weight());
        let group = message.get_group().unwrap_or_default();
        let outgoing = Outgoing { route, group, weight, delay, past: None };
        Ok(Enclosure { engine: self, message: outgoing, payload: &message.content })
    }

    fn send_now(self: &Arc<Self>, message: Message) -> Result<Sent, SendError<Message>> {
        let checked = self.check_message(&message);
        self.send_checked(message, checked, None)
    }

    #[inline]
    fn check_message(&self, message: &Message) -> Result<(Route, Option<Span>)> {
        message.content.validate(self.max_body_bytes())?;
        let delay = message.delay.map(|delay| Span::checked("delay", delay)).transpose()?;
        let route =
            self.route(message.get_group(), message.get_dedup_id(), Some(message.body()))?;
        Ok((route, delay))
    }

    #[inline(always)]
    fn send_checked(
        self: &Arc<Self>,
        message: Message,
        checked: Result<(Route, Option<Span>)>,
        now: Option<Time>,
    ) -> Result<Sent, SendError<Message>> {
        let (route, delay) = match checked {
            Ok(checked) => checked,
            Err(error) => return Err(SendError::new(error, message)),
        };
        let group = message.group.as_ref().map_or("", Name::as_str);
        let weight = message.content.weight(group);
        let outgoing = Outgoing { route, group, weight, delay, past: None };
        self.send(&outgoing, message.content, now).map_err(|refused| {
            refused.map(|content| Message { group: message.group, delay: message.delay, content })
        })
    }
}
