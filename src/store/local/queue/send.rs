//! Sending, singly and in batches.

use crate::engine::{Outgoing, TxnSend};
use crate::error::{Result, SendError};
use crate::kinds::QueueKind;
use crate::rules::admit::Route;
use crate::store::local::LocalQueue;
use crate::sys::coop::cooperate;
use crate::sys::time::{Millis, Time};
use crate::types::batch::{BatchResults, Chunk, StalledGroups, in_chunks};
use crate::types::content::{Content, Name};
use crate::types::id::Sent;
use crate::types::message::Message;

impl LocalQueue {
    /// Sends before it returns the future, so that the future of a queue in memory holds no
    /// message.
    #[inline]
    pub(crate) fn send(
        &self,
        message: Message,
    ) -> impl Future<Output = Result<Sent, SendError<Message>>> {
        let copy = self.disk().map(|_| Box::new(message.clone()));
        self.confirm_send(self.send_now(message), copy)
    }

    pub(crate) async fn send_wait(&self, message: Message) -> Result<Sent, SendError<Message>> {
        cooperate().await;
        let (weight, copy) = (message.weight(), self.disk().map(|_| Box::new(message.clone())));
        let sent = self.engine.send_when_room(message, weight, |message| self.send_now(message));
        self.confirm_send(sent.await, copy).await
    }

    /// Waits until a send is stored. If the store fails, the error hands back the `copy`.
    #[inline]
    async fn confirm_send(
        &self,
        sent: Result<Sent, SendError<Message>>,
        copy: Option<Box<Message>>,
    ) -> Result<Sent, SendError<Message>> {
        let Some((message, store)) = copy.zip(self.disk()) else { return sent };
        let sent = sent?;
        store
            .journal
            .committed()
            .await
            .map(|()| sent)
            .map_err(|error| SendError::new(error, *message))
    }

    pub(crate) async fn send_batch(
        &self,
        messages: impl IntoIterator<Item = Message>,
    ) -> Result<BatchResults<Sent, SendError<Message>>> {
        let Some(store) = self.disk() else { return Ok(self.send_all(messages)) };
        // The messages are collected first, because the caller's iterator may be slow, and an
        // atomic batch stops all commits.
        let messages = Vec::from_iter(messages);
        let atomic_batch = self.engine.atomic_batch();
        let results = self.send_all(messages);
        drop(atomic_batch);
        if results.iter().any(Result::is_ok) {
            store.journal.committed().await?;
        }
        Ok(results)
    }

    #[inline]
    fn send_all(
        &self,
        messages: impl IntoIterator<Item = Message>,
    ) -> BatchResults<Sent, SendError<Message>> {
        let (engine, mut stalled) = (&self.engine, StalledGroups::default());
        in_chunks(messages, |chunk, results| {
            let mut routes = Chunk::new();
            routes.extend(chunk.iter().map(|message| {
                let routed = engine.route_message(message, true);
                if let Ok((route, _)) = routed {
                    engine.prefetch(route);
                }
                routed
            }));
            let now = engine.now();
            for (message, routed) in chunk.drain(..).zip(routes.drain(..)) {
                let routed = stalled.check(&message).and(routed);
                let result = self.send_routed(message, routed, Some(now));
                if let Err(refused) = &result
                    && engine.kind() == QueueKind::Fifo
                {
                    stalled.note(refused.message(), refused.error());
                }
                results.push(result);
            }
        })
    }

    /// Sends `messages` in order, bypassing the window and waiting for capacity. Returns how many
    /// are known to be stored, and what stopped the rest.
    pub(crate) async fn resend(&self, messages: Vec<Message>) -> (usize, Result<()>) {
        let send = |message: Message| {
            let routed = self.engine.route_message(&message, false);
            self.send_routed(message, routed, None)
        };
        let (mut sent, mut outcome) = (0, Ok(()));
        for message in messages {
            let weight = message.weight();
            if let Err(refused) = self.engine.send_when_room(message, weight, send).await {
                outcome = Err(refused.into());
                break;
            }
            sent += 1;
        }
        self.confirm(Ok(())).await.map_or_else(|lost| (0, Err(lost)), |()| (sent, outcome))
    }

    /// Checks a message for a transaction.
    pub(crate) fn prepare_send<'a>(&'a self, message: &'a Message) -> Result<TxnSend<'a, Content>> {
        let (route, delay) = self.engine.route_message(message, true)?;
        let group = message.get_group().unwrap_or_default();
        let outgoing = Outgoing { route, group, weight: message.weight(), delay, origin: None };
        Ok(TxnSend { engine: &self.engine, message: outgoing, payload: &message.content })
    }

    fn send_now(&self, message: Message) -> Result<Sent, SendError<Message>> {
        let routed = self.engine.route_message(&message, true);
        self.send_routed(message, routed, None)
    }

    #[inline(always)]
    fn send_routed(
        &self,
        message: Message,
        routed: Result<(Route, Option<Millis>)>,
        now: Option<Time>,
    ) -> Result<Sent, SendError<Message>> {
        let (route, delay) = match routed {
            Ok(routed) => routed,
            Err(error) => return Err(SendError::new(error, message)),
        };
        let group = message.group.as_ref().map_or("", Name::as_str);
        let weight = message.content.weight(group);
        let outgoing = Outgoing { route, group, weight, delay, origin: None };
        self.engine.send(&outgoing, message.content, now).map_err(|refused| {
            refused.map(|content| Message { group: message.group, delay: message.delay, content })
        })
    }
}
