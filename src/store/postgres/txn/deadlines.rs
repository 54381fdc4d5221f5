//! Messages with a time of their own: those that are to join their groups, and those that expire.
//!
//! An index of their rows stands for that of a [`Backlog`](crate::rules::backlog::Backlog), so they
//! are found at any depth.

use std::collections::BTreeSet;

use super::advance::read_tails;
use super::{Entry, LaneId, Position, Txn, position_of, sent_entry};
use crate::rules::counters::Counter;
use crate::rules::message::Carried;
use crate::store::postgres::database::{Fields, Number, TxnResult};
use crate::sys::time::Time;

/// About the most that one step takes, except that it always takes one message.
const MESSAGES: usize = 1000;
const BYTES: u64 = 32 << 20;

impl Txn<'_> {
    /// Deals with some of the due messages of locked groups, and returns with how many.
    pub(super) async fn apply_deadlines(&mut self, ids: &[LaneId]) -> TxnResult<u64> {
        if ids.is_empty() {
            return Ok(0);
        }
        let due = self.read_due(ids).await?;
        let count = due.len() as u64;
        let (scheduled, expiring) = due.into_iter().partition(|(_, entry)| entry.is_scheduled());
        self.expire(expiring).await?;
        self.join(scheduled).await?;
        Ok(count)
    }

    /// Returns due messages in the order of their times, and then of their sends. Each group's
    /// deadline becomes that of the rest.
    async fn read_due(&mut self, ids: &[LaneId]) -> TxnResult<Vec<(LaneId, Entry)>> {
        let share = MESSAGES.div_ceil(ids.len());
        let read = query_rows!(
            "SELECT ARRAY (SELECT record_send(ROW(due_at, entry)) FROM laneq.messages
                           WHERE owner = queue AND lane = key AND due_at <= $3
                           ORDER BY due_at, abs(sequence) LIMIT $4),
                    (SELECT due_at FROM laneq.messages
                     WHERE owner = queue AND lane = key AND due_at > $3 ORDER BY due_at LIMIT 1)
             FROM unnest($1::int4[], $2::uuid[]) wanted (queue, key)",
            ids.iter(),
            |id| [id.queue, id.key],
            self.now,
            Number(share as u64),
        );
        let mut found = Vec::new();
        for (row, &id) in self.rows(read).await?.iter().zip(ids) {
            let (messages, lane): (Vec<Fields<'_>>, _) = (row.get(0)?, self.guard_of(id)?.lane);
            if messages.len() < share {
                lane.deadline = row.get::<Option<_>>(1)?.unwrap_or(Time::NEVER);
            }
            for mut message in messages {
                found.push((
                    message.take::<Time>()?,
                    id,
                    lane.current(sent_entry(message.take()?)?),
                ));
            }
        }
        found.sort_unstable_by_key(|(time, _, entry)| (*time, entry.sequence));
        let (mut due, mut bytes) = (Vec::new(), 0);
        for (time, id, entry) in found {
            if bytes < BYTES {
                bytes += u64::from(entry.weight);
                due.push((id, entry));
            } else {
                self.guard_of(id)?.lane.note_deadline(time);
            }
        }
        Ok(due)
    }

    /// A message that is in flight, or that the dead-letter queue refuses, stays. It needs no time
    /// in its own row, because the rules see it again in the front of its group.
    async fn expire(&mut self, messages: Vec<(LaneId, Entry)>) -> TxnResult<()> {
        let (mut letters, mut staying) = (Vec::new(), Vec::<(Position, Option<Time>)>::new());
        for (id, entry) in messages {
            let mut guard = self.guard_of(id)?;
            let (rules, now) = (guard.rules(), guard.now);
            if entry.expiry(entry.lease.load(), rules, now) != Some(Counter::Expired) {
                // The time for which the store was closed puts the expiry off.
                let later = Some(entry.expires_at(rules)).filter(|&time| time > now);
                guard.lane.note_deadline(later.unwrap_or(Time::NEVER));
                staying.push(((id, position_of(&entry)), later));
            } else if rules.dead_letter_expired.load() {
                letters.push((id, entry));
            } else {
                guard.remove(&entry, Counter::Expired);
            }
        }
        let positions = Vec::from_iter(letters.iter().map(|(id, entry)| (*id, position_of(entry))));
        let outcomes = positions.into_iter().zip(self.dead_letter(letters).await?);
        staying
            .extend(outcomes.filter_map(|(position, moved)| moved.err().map(|_| (position, None))));
        if !staying.is_empty() {
            self.write(query_rows!(
                "UPDATE laneq.messages SET due_at = later
                 FROM unnest($1::int4[], $2::uuid[], $3::int8[], $4::int8[])
                     staying (queue, key, number, later),
                 LATERAL (SELECT ctid AS row_id FROM laneq.messages
                          WHERE owner = queue AND lane = key AND sequence = number OFFSET 0) found
                 WHERE messages.ctid = row_id",
                staying.iter(),
                |one| [one.0.0.queue, one.0.0.key, one.0.1, one.1],
            ));
        }
        Ok(())
    }

    /// Moves scheduled messages to the ends of their groups, where they get new sequence numbers.
    async fn join(&mut self, messages: Vec<(LaneId, Entry)>) -> TxnResult<()> {
        if messages.is_empty() {
            return Ok(());
        }
        let supersedes = |entry: &Entry| entry.payload.options().is_some_and(|one| one.supersedes);
        let superseding = messages.iter().filter(|(_, entry)| supersedes(entry));
        if let Some(tails) = read_tails(&BTreeSet::from_iter(superseding.map(|&(id, _)| id))) {
            let tails = self.rows(tails).await?;
            self.take_tails(&tails)?;
        }
        let contents = self.contents(&messages).await?;
        self.reserve_sequences(messages.len()).await?;
        for ((id, scheduled), content) in messages.into_iter().zip(contents) {
            let sequence = self.next_sequence()?;
            let mut guard = self.guard_of(id)?;
            let content = content.joined(guard.id_of(&scheduled));
            let mut joined = scheduled.joined((&content).into(), guard.now);
            joined.sequence = sequence;
            guard.unschedule(&scheduled);
            self.append(id, joined.shareable(), &content)?;
        }
        Ok(())
    }
}
