//! What a transaction has changed in memory, and the statements that write it.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;

use super::lane::Columns;
use super::{Effects, LaneId, Txn};
use crate::rules::counters::Counter;
use crate::rules::fingerprint::Fingerprint;
use crate::store::postgres::counters::Counts;
use crate::store::postgres::database::{Number, RowId, TxnResult};
use crate::store::postgres::queue::{PgMessage, PgQueue};
use crate::sys::time::Time;
use crate::types::content::OVERHEAD_BYTES;

/// One statement inserts about this much, which is far below the protocol's limit of 1 GB.
const INSERT_BYTES: usize = 16 << 20;
/// The most acked messages that one statement evicts.
const EVICTED_ROWS: u64 = 1000;
/// Added to a group's place in the ready order, this puts it ahead of all the ordinary groups.
const JUMP: i64 = -(1 << 62);

#[derive(Default)]
pub(crate) struct Changes {
    pub(crate) counts: Counts,
    pub(crate) effects: Effects,
    /// The deliveries whose count of acks must be put back if the transaction is rolled back.
    pub(crate) acked_through: Vec<Arc<PgMessage>>,
    arrivals: Vec<NewMessage>,
    deleted: Vec<(LaneId, u64)>,
    acked: Vec<Acked>,
    /// The keys are inserted in order, so that two transactions cannot deadlock on them.
    new_keys: BTreeMap<(i32, Fingerprint), (u64, Time)>,
}

pub(super) struct NewMessage {
    pub(super) id: LaneId,
    pub(super) sequence: u64,
    pub(super) sent_at: Time,
    /// `None` if the message follows the queue's delay.
    pub(super) visible_at: Option<Time>,
    pub(super) entry: Vec<u8>,
    pub(super) content: Vec<u8>,
}

pub(super) struct Acked {
    pub(super) message: (LaneId, u64),
    /// The fingerprint of its group's name.
    pub(super) label: Fingerprint,
    pub(super) weight: u64,
    /// This is broker time. The downtime is subtracted when the row is written.
    pub(super) expires_at: Time,
}

impl Changes {
    pub(super) fn insert(&mut self, message: NewMessage, weight: u32) {
        self.counts.add(message.id.queue, Counter::Sent, 1);
        self.counts.add(message.id.queue, Counter::Bytes, weight.into());
        self.arrivals.push(message);
    }

    pub(super) fn remember(&mut self, key: (i32, Fingerprint), sequence: u64, expires_at: Time) {
        self.counts.add(key.0, Counter::Keys, 1);
        self.effects.note_expiry(expires_at);
        self.new_keys.insert(key, (sequence, expires_at));
    }

    pub(crate) fn count_removal(&mut self, queue: i32, how: Counter, count: u64, weight: u64) {
        self.counts.add(queue, how, count);
        self.counts.subtract(queue, Counter::Bytes, weight);
        self.effects.note_capacity(queue);
    }

    pub(super) fn delete(&mut self, message: (LaneId, u64)) {
        self.deleted.push(message);
    }

    pub(super) fn add_to_history(&mut self, acked: Acked) {
        self.counts.add(acked.message.0.queue, Counter::History, 1);
        self.counts.add(acked.message.0.queue, Counter::HistoryBytes, acked.weight);
        self.effects.note_expiry(acked.expires_at);
        self.acked.push(acked);
    }
}

/// What one call of the routine `write` does.
#[derive(Default)]
struct Writes<'a> {
    arrivals: &'a mut [NewMessage],
    deleted: Vec<(LaneId, u64)>,
    groups: Vec<NewGroup>,
    emptied: Vec<RowId>,
    keys: BTreeMap<(i32, Fingerprint), (u64, Time)>,
    counts: Counts,
}

/// A row of `groups` to write.
struct NewGroup {
    row_id: Option<RowId>,
    id: LaneId,
    name: Vec<u8>,
    columns: Columns,
    /// With `None`, the group takes the next place in the ready order, plus `jump`.
    ready_order: Option<i64>,
    jump: i64,
}

impl Txn<'_> {
    /// Writes the messages that have come and gone so far.
    pub(super) fn write_messages(&mut self) {
        if !self.changes.arrivals.is_empty() || !self.changes.deleted.is_empty() {
            self.write_with_messages(Writes::default());
        }
        self.write_history();
    }

    fn write_with_messages(&mut self, rest: Writes<'_>) {
        let (mut arrivals, mut bytes) = (take(&mut self.changes.arrivals), 0);
        let has_room = |one: &NewMessage, _: &NewMessage| {
            bytes += one.content.len();
            bytes < INSERT_BYTES || take(&mut bytes) == 0
        };
        let mut chunks = Vec::from_iter(arrivals.chunk_by_mut(has_room));
        let arrivals = chunks.pop().unwrap_or_default();
        for arrivals in chunks {
            self.call_write(Writes { arrivals, ..Writes::default() });
        }
        let deleted = take(&mut self.changes.deleted);
        self.call_write(Writes { arrivals, deleted, ..rest });
    }

    fn call_write(&mut self, writes: Writes<'_>) {
        let Writes { arrivals, deleted, mut groups, emptied, keys, counts } = writes;
        let write = query!(
            "SELECT laneq.write($1,$2,$3,$4,$5,$6,$7,$8,$9,$10,$11,$12,$13,$14,$15,$16,$17,$18,$19,\
             $20,$21,$22,$23,$24,$25,$26,$27,$28,$29,$30,$31,$32,$33,$34,$35,$36,$37,$38,$39,$40,\
             $41,$42,$43)",
            self.store.schema.floor_lock,
            !self.conn.is_lent(),
        );
        let write = write
            .with(columns!(arrivals.iter_mut(), |row| [
                row.id.queue,
                row.id.key,
                Number(row.sequence),
                row.sent_at,
                row.visible_at,
                take(&mut row.entry),
                take(&mut row.content),
            ]))
            .with(columns!(deleted.iter(), |gone| [gone.0.queue, gone.0.key, Number(gone.1)]))
            .with(columns!(groups.iter_mut(), |group| [
                group.row_id,
                group.id.queue,
                group.id.key,
                group.columns.depth,
                group.columns.weight,
                group.columns.head,
                group.columns.head_sent_at,
                group.columns.front_end,
                group.ready_order,
                group.jump,
                group.columns.due_at,
                group.columns.in_flight,
                group.columns.delayed,
                group.columns.held,
                group.columns.paused,
                group.columns.ready,
                group.columns.head_failed,
                take(&mut group.name),
                take(&mut group.columns.front),
            ]))
            .with(params![emptied])
            .with(columns!(keys.iter(), |key| [key.0.0, key.0.1, Number(key.1.0), key.1.1]))
            .with(counts.into_params());
        self.write(write.routine());
    }

    fn write_history(&mut self) {
        let acked = take(&mut self.changes.acked);
        if acked.is_empty() {
            return;
        }
        let downtime = self.downtime();
        let archive = query_rows!(
            "SELECT laneq.archive($1, $2, $3, $4, $5, $6, $7)",
            acked.iter(),
            |acked| [
                acked.message.0.queue,
                acked.message.0.key,
                Number(acked.message.1),
                acked.label,
                Number(acked.weight),
                acked.expires_at.shifted(-downtime),
            ],
            self.now,
        );
        self.write(archive.routine());
    }

    /// Each transaction makes room only for its own acks, since others may see the same excess.
    pub(super) async fn trim_histories(&mut self) -> TxnResult<()> {
        for (number, queue) in self.queues.clone() {
            let added = self.changes.counts.value(number, Counter::HistoryBytes);
            if added == 0 {
                continue;
            }
            let without = self.used(number, Counter::HistoryBytes).saturating_sub(added);
            self.trim_history(&queue.handle, queue.version.rules.max_history.load().max(without))
                .await?;
        }
        Ok(())
    }

    /// Drops the oldest acked messages of an open queue, until `most` bytes are left.
    pub(crate) async fn trim_history(&mut self, queue: &Arc<PgQueue>, most: u64) -> TxnResult<()> {
        let number = queue.number;
        while let excess @ 1.. = self.used(number, Counter::HistoryBytes).saturating_sub(most) {
            let evict = query!(
                "WITH oldest AS (
                     SELECT sequence, acked_at, bytes FROM laneq.history WHERE owner = $1
                     ORDER BY acked_at, sequence LIMIT $2 FOR UPDATE SKIP LOCKED),
                 summed AS (
                     SELECT sequence AS number,
                            sum(bytes) OVER (ORDER BY acked_at, sequence) - bytes AS before
                     FROM oldest)
                 DELETE FROM laneq.history USING summed
                 WHERE owner = $1 AND sequence = number AND before < $3::int8
                 RETURNING bytes, expires_at",
                number,
                Number(excess.div_ceil(OVERHEAD_BYTES as u64).min(EVICTED_ROWS)),
                Number(excess),
            );
            let evicted = self.rows(evict).await?;
            let now = self.open_time();
            for row in &evicted {
                let counts = &mut self.changes.counts;
                counts.subtract(number, Counter::History, 1);
                counts.subtract(number, Counter::HistoryBytes, row.get::<Number>(0)?.0);
                if now < row.get::<Time>(1)? {
                    counts.add(number, Counter::HistoryEvicted, 1);
                    self.changes.effects.note_full_history(queue);
                }
            }
            if evicted.is_empty() {
                break;
            }
        }
        Ok(())
    }

    /// Writes all that has not been written. Returns what to do once that has committed.
    pub(super) fn write_the_rest(&mut self) -> Effects {
        self.write_history();
        let (groups, emptied) = self.changed_groups();
        let Changes { counts, effects, new_keys, .. } = &mut self.changes;
        let (mut counts, mut effects, keys) = (take(counts), take(effects), take(new_keys));
        let owners = counts.changed_owners();
        for &owner in &owners {
            effects.note_counted(owner, counts.value(owner, Counter::Received));
        }
        // A message or a key that comes or goes is always counted. The call is made after any other
        // change too, because it makes the commit synchronous.
        if self.has_written || !(owners.is_empty() && groups.is_empty() && emptied.is_empty()) {
            self.write_with_messages(Writes { groups, emptied, keys, counts, ..Writes::default() });
        }
        effects
    }

    /// Returns the rows to write, in their ready order, and the groups to delete.
    fn changed_groups(&mut self) -> (Vec<NewGroup>, Vec<RowId>) {
        let mut lanes = Vec::from_iter(&self.lanes);
        lanes.sort_unstable_by_key(|&(&id, lane)| (lane.mark, id));
        let (mut changed, mut emptied) = (Vec::new(), Vec::new());
        for (&id, lane) in lanes {
            let Some(queue) = self.queues.get(&id.queue) else {
                emptied.extend(lane.row_id);
                continue;
            };
            let (rules, counts) = (&queue.version.rules, &mut self.changes.counts);
            counts.subtract(id.queue, Counter::InFlight, lane.stored.in_flight.0);
            counts.subtract(id.queue, Counter::DelayedInFront, lane.stored.delayed.0);
            if lane.is_empty() {
                emptied.extend(lane.row_id);
                continue;
            }
            let columns = lane.columns(rules, self.now);
            counts.add(id.queue, Counter::InFlight, columns.in_flight.0);
            counts.add(id.queue, Counter::DelayedInFront, columns.delayed.0);
            // Notify even if the group was ready before, because a receive may have skipped it
            // while it was locked.
            if columns.ready && !queue.version.is_paused {
                self.changes.effects.note_ready(id.queue);
            }
            let keeps_place = !lane.joins_at_back && (lane.stored.ready || !columns.ready);
            if columns != lane.stored || !keeps_place {
                self.changes.effects.note_due(columns.due_at.unwrap_or(Time::NEVER));
                let jump = if lane.backlog.jumps_the_queue(rules) { JUMP } else { 0 };
                let (name, ready_order) =
                    (lane.size.name.clone().into(), keeps_place.then_some(lane.ready_order));
                changed.push(NewGroup {
                    row_id: lane.row_id,
                    id,
                    name,
                    columns,
                    ready_order,
                    jump,
                });
            }
        }
        (changed, emptied)
    }
}
