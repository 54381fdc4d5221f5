//! Reading the content of messages, and moving messages to their dead-letter queues.

use std::collections::BTreeSet;
use std::sync::Arc;

use hashbrown::HashMap;

use super::{Arrival, Entry, LaneId, Position, Target, Txn, position_of};
use crate::codec;
use crate::error::{Error, Result};
use crate::kinds::HoldReason;
use crate::rules::counters::Counter;
use crate::rules::events::Event;
use crate::rules::message::MessageHeader;
use crate::rules::moves::{dead_letter_of, hold_reason};
use crate::store::postgres::database::{Abort, TxnResult};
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
    pub(crate) async fn contents(
        &mut self,
        messages: &[(LaneId, Entry)],
    ) -> TxnResult<Vec<Content>> {
        let messages = Vec::from_iter(messages.iter().map(|(id, entry)| (*id, position_of(entry))));
        let unread = messages.iter().filter(|message| !self.read_ahead.contains_key(*message));
        let (unread, mut rows) = (Vec::from_iter(unread), Vec::new());
        if !unread.is_empty() {
            let read = query_rows!(
                "SELECT (SELECT content FROM laneq.messages
                         WHERE owner = queue AND lane = key AND sequence = number)
                 FROM unnest($1::int4[], $2::uuid[], $3::int8[]) wanted (queue, key, number)",
                unread.iter(),
                |message| [message.0.queue, message.0.key, message.1],
            );
            rows = self.rows(read).await?;
        }
        let mut rows = rows.iter();
        let read = |message: &Position| {
            let value = match self.read_ahead.get(message) {
                Some(value) => Some(&value[..]),
                None => rows.next().map(|row| row.get(0)).transpose()?.flatten(),
            };
            Ok(read_content(value.unwrap_or_default(), message.1.unsigned_abs())?.1)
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

    /// Takes the locks and makes the reads that the copies of `messages` need at their `targets`.
    pub(crate) async fn prepare_moves(
        &mut self,
        messages: &[(LaneId, Entry)],
        targets: &[Result<Target>],
    ) -> TxnResult<()> {
        self.require(targets.iter().flatten().filter_map(|target| target.lane))?;
        let mut tenants = BTreeSet::new();
        for ((id, entry), target) in messages.iter().zip(targets) {
            let Ok(target) = target else { continue };
            let version = self.queue(target.queue)?.version.clone();
            if version.limits.on_backlog {
                let group = &self.guard_of(*id)?.lane.size.name;
                tenants
                    .insert((target.queue, version.rules.tenant_of(&entry.payload, group).into()));
            }
        }
        self.read_tenants(&tenants).await?;
        self.reserve_sequences(messages.len()).await.map(drop)
    }

    /// Moves messages that are not in flight. If a move is refused, it returns the reason, and if
    /// the message is a head it holds the group.
    pub(crate) async fn dead_letter(
        &mut self,
        messages: Vec<(LaneId, Entry)>,
    ) -> TxnResult<Vec<Result<(), HoldReason>>> {
        if messages.is_empty() {
            return Ok(Vec::new());
        }
        let (mut routes, mut found) = (Vec::new(), HashMap::new());
        for &(id, _) in &messages {
            let guard = self.guard_of(id)?;
            let (source, group) = (guard.queue().clone(), guard.lane.size.name.clone());
            let target = match guard.rules().dead_letter_queue() {
                Some(name) => self.open_target(&source, &name, &mut found).await?,
                None => Err(Error::QueueDeleted),
            };
            // The delay of the dead-letter queue does not apply to a dead letter.
            routes.push(target.map(|target| Target::to(&target, &group, Some(Millis::ZERO))));
        }
        self.prepare_moves(&messages, &routes).await?;
        let contents = self.contents(&messages).await?;

        let mut outcomes = Vec::with_capacity(messages.len());
        for (((id, entry), route), content) in messages.into_iter().zip(routes).zip(contents) {
            let guard = self.guard_of(id)?;
            let (source, group) = (&guard.queue().name, guard.lane.size.name.clone());
            let (letter, origin) =
                dead_letter_of(&entry, guard.id_of(&entry), source, guard.rules(), guard.now);
            let content = content.with_dead_letter(Some(letter));
            let arrival = Arrival { group: &group, content: &content, origin: Some(&origin) };
            let moved = route.and_then(|route| self.enqueue(route, arrival));
            let moved = moved.map(drop).map_err(|refusal| hold_reason(&refusal));
            let mut guard = self.guard_of(id)?;
            let head = guard.lane.backlog.head().map(|head| head.sequence);
            match moved {
                Ok(()) => {
                    guard.remove(&entry, Counter::DeadLettered);
                    guard.log(&entry, Event::DeadLettered);
                }
                Err(reason) if head == Some(entry.sequence) => guard.hold(reason),
                Err(_) => {}
            }
            outcomes.push(moved);
        }
        Ok(outcomes)
    }
}
