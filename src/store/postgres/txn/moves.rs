//! Reading the content of messages, and moving heads to their dead-letter queues.

use std::sync::Arc;

use hashbrown::HashMap;

use super::{Arrival, LaneId, Target, Txn};
use crate::codec;
use crate::error::{Error, Result};
use crate::kinds::HoldReason;
use crate::rules::counters::Counter;
use crate::rules::events::Event;
use crate::rules::message::MessageHeader;
use crate::rules::moves::{dead_letter_of, hold_reason};
use crate::store::postgres::database::{Abort, Number, TxnResult};
use crate::store::postgres::queue::PgQueue;
use crate::sys::time::Millis;
use crate::types::content::Content;
use crate::types::names::queue_not_found;

/// Decodes the column `content` of a message, or of an acked one.
pub(crate) fn read_content(value: &[u8], sequence: u64) -> TxnResult<(MessageHeader<'_>, Content)> {
    codec::get_message(value, sequence).ok_or_else(|| Abort::unreadable("messages"))
}

impl Txn<'_> {
    /// Reads the content of each of `messages`, in order. Their groups must be locked.
    pub(crate) async fn contents(&mut self, messages: &[(LaneId, u64)]) -> TxnResult<Vec<Content>> {
        let unread = messages.iter().filter(|message| !self.read_ahead.contains_key(*message));
        let (unread, mut rows) = (Vec::from_iter(unread), Vec::new());
        if !unread.is_empty() {
            let read = query_rows!(
                "SELECT (SELECT content FROM laneq.messages
                         WHERE owner = queue AND lane = key AND sequence = number)
                 FROM unnest($1::int4[], $2::uuid[], $3::int8[]) wanted (queue, key, number)",
                unread.iter(),
                |message| [message.0.queue, message.0.key, Number(message.1)],
            );
            rows = self.rows(read).await?;
        }
        let mut rows = rows.iter();
        let read = |message: &(LaneId, u64)| {
            let value = match self.read_ahead.get(message) {
                Some(value) => Some(&value[..]),
                None => rows.next().map(|row| row.get(0)).transpose()?.flatten(),
            };
            Ok(read_content(value.unwrap_or_default(), message.1)?.1)
        };
        messages.iter().map(read).collect()
    }

    /// Opens the queue `name`, to move a message there from `source`. `found` saves looking twice.
    pub(crate) async fn open_target(
        &mut self,
        source: &PgQueue,
        name: &str,
        found: &mut HashMap<String, Option<Arc<PgQueue>>>,
    ) -> TxnResult<Result<Arc<PgQueue>>> {
        if !found.contains_key(name) {
            let target = self.find_queue(name).await?;
            self.open_queues(target.iter().map(|target| target.number)).await?;
            found
                .insert(name.to_owned(), target.filter(|target| self.queue(target.number).is_ok()));
        }
        let target = found.get(name).cloned().flatten().ok_or_else(|| queue_not_found(name));
        Ok(target.and_then(|to| to.kind.check_takes_from(name, source.kind).map(|()| to)))
    }

    /// Moves the head of each group, which must not be in flight. If a move is refused, it holds
    /// the group and returns the reason.
    pub(crate) async fn dead_letter_heads(
        &mut self,
        ids: &[LaneId],
    ) -> TxnResult<Vec<Result<(), HoldReason>>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let (mut heads, mut routes, mut found) = (Vec::new(), Vec::new(), HashMap::new());
        for &id in ids {
            let guard = self.guard_of(id)?;
            let head =
                guard.lane.backlog.head().cloned().ok_or_else(|| Abort::unreadable("groups"))?;
            let (source, group) = (guard.queue().clone(), guard.lane.size.name.clone());
            let target = match guard.rules().dead_letter_queue() {
                Some(name) => self.open_target(&source, &name, &mut found).await?,
                None => Err(Error::QueueDeleted),
            };
            // The delay of the dead-letter queue does not apply to a dead letter.
            routes.push(target.map(|target| Target::to(&target, &group, Some(Millis::ZERO))));
            heads.push((id, head, group));
        }
        self.require(routes.iter().flatten().filter_map(|route| route.lane))?;
        let messages = Vec::from_iter(heads.iter().map(|(id, head, _)| (*id, head.sequence)));
        let contents = self.contents(&messages).await?;
        self.reserve_sequences(heads.len()).await?;

        let mut outcomes = Vec::with_capacity(heads.len());
        for (((id, head, group), route), content) in heads.into_iter().zip(routes).zip(contents) {
            let super::Opened { handle: source, version } = self.queue(id.queue)?;
            let (letter, origin) =
                dead_letter_of(&head, source.id_of(&head), &source.name, &version.rules, self.now);
            let content = content.with_dead_letter(Some(letter));
            let arrival = Arrival { group: &group, content: &content, origin: Some(&origin) };
            let moved = route.and_then(|route| self.enqueue(route, arrival));
            let mut guard = self.guard_of(id)?;
            outcomes.push(moved.map(drop).map_err(|refusal| hold_reason(&refusal)));
            if let Some(&Err(reason)) = outcomes.last() {
                guard.hold(reason);
            } else {
                guard.remove(&head, Counter::DeadLettered);
                guard.log(&head, Event::DeadLettered);
            }
        }
        Ok(outcomes)
    }
}
