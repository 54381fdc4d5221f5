//! Putting a message in a locked group: deduplicate, admit, number and enqueue.

use std::sync::atomic::Ordering::SeqCst;

use super::changes::NewMessage;
use super::entry::put_entry;
use super::{Lane, LaneId, LockSet, Txn};
use crate::atomic::LeaseState;
use crate::atomic::Linked;
use crate::codec;
use crate::error::{Error, Result};
use crate::kinds::QueueKind;
use crate::limits;
use crate::rules::counters::Counter;
use crate::rules::fingerprint::Fingerprint;
use crate::rules::message::{DeadLetterOrigin, MessageHeader, Stored};
use crate::store::postgres::queue::PgQueue;
use crate::sys::time::Millis;
use crate::types::content::Content;
use crate::types::id::{MessageId, Sent};
use crate::types::message::Message;

/// Where a message goes, and the key that it is deduplicated by.
pub(crate) struct Target {
    queue: i32,
    /// `None` on a standard queue, where each message gets a new lane.
    pub(crate) lane: Option<LaneId>,
    key: Option<Fingerprint>,
    /// The keys that an earlier copy could have, if the scope or the content hash has ever changed.
    former_keys: Vec<Fingerprint>,
    delay: Option<Millis>,
}

impl Target {
    /// The target of a message that bypasses deduplication.
    pub(crate) fn to(queue: &PgQueue, group: &str, delay: Option<Millis>) -> Self {
        let lane = (queue.kind == QueueKind::Fifo).then(|| queue.lane(group));
        Self { queue: queue.number, lane, key: None, former_keys: Vec::new(), delay }
    }

    /// The keys that would make the message a duplicate, each with its queue.
    fn keys(&self) -> impl Iterator<Item = (i32, Fingerprint)> {
        self.key.iter().chain(&self.former_keys).map(|&key| (self.queue, key))
    }
}

pub(crate) struct Arrival<'a> {
    pub(crate) group: &'a str,
    pub(crate) content: &'a Content,
    pub(crate) origin: Option<&'a DeadLetterOrigin>,
}

impl<'a> From<&'a Message> for Arrival<'a> {
    fn from(message: &'a Message) -> Self {
        Self {
            group: message.get_group().unwrap_or_default(),
            content: &message.content,
            origin: None,
        }
    }
}

impl LockSet {
    /// Checks a message against the rules of `queue`, and adds the locks and reads that its send
    /// needs.
    pub(crate) fn route(
        &mut self,
        queue: &PgQueue,
        message: &Message,
        uses_window: bool,
    ) -> Result<Target> {
        let rules = &self.assume(queue).rules;
        let (bytes, most) = (message.body().len() as u64, limits::POSTGRES_BODY_BYTES);
        if bytes > most {
            // The queue's own limits on content are reported first, and a bad group or ID last.
            message.content.validate(rules.max_body.load())?;
            let remedy = format!("use at most {most} bytes on PostgreSQL");
            return Err(Error::invalid("body", format!("{bytes} bytes"), remedy));
        }
        let (checked, delay) =
            rules.route_message(queue.secret, message, uses_window, || queue.store.timers.now())?;
        let (group, id) = (message.get_group().unwrap_or_default(), message.get_dedup_id());
        let mut target = Target { key: checked.key, ..Target::to(queue, group, delay) };
        if target.key.is_some() && rules.has_former_keys(|| queue.store.timers.now()) {
            target.former_keys = rules.possible_keys(queue.secret, group, id, message.body());
        }
        self.lanes.extend(target.lane);
        self.keys.extend(target.keys());
        self.sequences += 1;
        Ok(target)
    }
}

impl Txn<'_> {
    /// The target's group must be locked, and a sequence number reserved. A refusal changes nothing.
    pub(crate) fn enqueue(&mut self, target: Target, message: Arrival<'_>) -> Result<Sent> {
        let Arrival { group, content, origin } = message;
        let (queue, weight) = (self.queue(target.queue)?.clone(), content.weight(group));
        let (number, rules) = (target.queue, &queue.version.rules);
        let sent = |sequence, is_duplicate| {
            Sent::new(MessageId::new(queue.handle.id, sequence), is_duplicate)
        };
        if let Some(&original) = target.keys().filter_map(|key| self.keys.get(&key)).min() {
            self.changes.counts.add(number, Counter::Duplicates, 1);
            return Ok(sent(original, true));
        }
        self.admit(&target, group, weight)?;

        let unreserved = || Error::impossible("no sequence number was reserved");
        let sequence = self.sequences.pop_front().ok_or_else(unreserved)?;
        let id = target.lane.unwrap_or(LaneId { queue: number, key: u128::from(sequence).into() });
        let mut entry = Linked::new(Stored::unsent(weight, content.origin()));
        entry.arrive(rules, target.delay, origin, self.now);
        entry.sequence = sequence;
        let word = entry.lease.load();
        let mut row = NewMessage {
            id,
            sequence,
            sent_at: entry.sent_at,
            visible_at: (word.state() != LeaseState::Fresh).then(|| word.time()),
            entry: Vec::new(),
            content: Vec::with_capacity(weight as usize),
        };
        put_entry(&mut row.entry, &entry, None);
        let header =
            MessageHeader { sequence, sent_at: entry.sent_at, group, lane: Some(id.key.into()) };
        codec::put_message(&mut row.content, header, content);
        self.changes.insert(row, weight);
        self.changes.counts.add(number, Counter::SentBytes, content.body_bytes());
        if let Some(key) = target.key {
            self.keys.insert((number, key), sequence);
            self.changes.remember((number, key), sequence, self.now.after(rules.window.load()));
        }

        let lane = self.lanes.entry(id).or_insert_with(Lane::empty);
        lane.push(entry.shareable());
        if lane.size.depth == 1 {
            (lane.size.name, lane.joins_at_back) = (group.to_owned(), true);
            self.mark(id);
        }
        Ok(sent(sequence, false))
    }

    fn admit(&self, target: &Target, group: &str, weight: u32) -> Result<()> {
        let queue = self.queue(target.queue)?;
        if queue.handle.is_closed.load(SeqCst) {
            return Err(Error::QueueClosed);
        }
        let lane = target.lane.and_then(|id| self.lanes.get(&id));
        let used = |counter| self.used(target.queue, counter);
        queue.version.rules.admit(
            group,
            weight,
            lane.map_or(0, |lane| lane.size.weight),
            |max| target.key.is_none() || used(Counter::Keys) < max,
            |max| used(Counter::Bytes) + u64::from(weight) <= max,
        )
    }
}
