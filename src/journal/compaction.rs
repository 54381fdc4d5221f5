//! Frees the oldest segment by writing what is live in it again at the head.
//!
//! Compaction always takes the oldest, because an erasure there has no older record left to hide,
//! and can be dropped. It begins when the log is half again as large as its live records, and then
//! reads four bytes for each that callers write. A pass over the whole log therefore ends before
//! the log has doubled.

use std::collections::BTreeMap;

use super::keys::{KEY_BYTES, KEYS_PER_RECORD};
use super::log::Log;
use super::record::{Kind, Records};
use super::segment::{PREAMBLE_BYTES, Reader};
use crate::error::{Error, Result};
use crate::rules::window::Key;
use crate::sys::time::Time;

/// Each step reads at least this much, however little callers write.
const STEP_BYTES: u64 = 64 << 10;
/// A purge can free gigabytes at once, so a step makes up for at most this many erased bytes.
const ERASED_BYTES_MAX: u64 = 2 << 20;
/// Each open begins a segment, so short ones pile up. This many count as one full segment.
const SHORT_SEGMENTS: u64 = 16;

pub(super) struct Compactor {
    segment_bytes: u64,
    pass: Option<Pass>,
    /// Later segments hold only copies. Copying those again could go on for ever.
    last_worth_reading: u32,
    /// What callers have written and erased since the last step.
    changed_bytes: u64,
    live_keys: i64,
    copies: Records,
    /// While the disk is short of room, more waste than this starts compaction.
    pub(super) tolerated_waste: Option<u64>,
    /// Why the oldest segment cannot be read. Compaction stays off until the writer clears this.
    pub(super) obstacle: Option<Error>,
}

/// The progress of copying the oldest segment.
struct Pass {
    reader: Reader,
    offset: u64,
    /// Keys are gathered by queue, because a key alone in a record takes nearly twice the room.
    keys: BTreeMap<u32, Vec<Key>>,
}

impl Compactor {
    pub(super) fn new(segment_bytes: u64, log: &Log) -> Self {
        let copies = Records::default();
        Self {
            segment_bytes,
            pass: None,
            last_worth_reading: log.head(),
            changed_bytes: 0,
            live_keys: 0,
            copies,
            tolerated_waste: None,
            obstacle: None,
        }
    }

    /// The writer must call this for every batch, even one that only let keys expire.
    pub(super) fn note_changes(&mut self, log: &Log, written: u64, erased: u64, keys: i64) {
        self.live_keys += keys;
        self.last_worth_reading = log.head();
        self.changed_bytes = written + erased.min(ERASED_BYTES_MAX);
    }

    pub(super) fn has_work(&self, log: &Log) -> bool {
        let live = log.index.live_bytes + self.live_keys.max(0).cast_unsigned() * KEY_BYTES as u64;
        let segments = u64::from(log.head() - log.oldest());
        let used = log.bytes().max(segments * self.segment_bytes / SHORT_SEGMENTS);
        let is_wasteful = segments > 0 && used > live + live / 2 + 2 * self.segment_bytes;
        let is_needed = self.tolerated_waste.is_some_and(|waste| log.bytes() > live + waste);
        let can_help = log.oldest() <= self.last_worth_reading;
        self.obstacle.is_none() && (self.pass.is_some() || ((is_wasteful || is_needed) && can_help))
    }

    /// Whether the oldest segment has been copied in part.
    pub(super) fn is_under_way(&self) -> bool {
        self.pass.is_some()
    }

    /// Does enough work to keep up with callers, and no more, so that they wait little.
    pub(super) fn step(&mut self, log: &mut Log, now: Time) -> Result<()> {
        let least = STEP_BYTES.min(self.segment_bytes / 4);
        let mut budget = least + 4 * std::mem::take(&mut self.changed_bytes);
        while budget > 0 && self.has_work(log) {
            if log.oldest() == log.head() && log.roll_at(0)? {
                log.publish()?;
            }
            // A record that cannot be read stops compaction, but the queues go on.
            self.obstacle = self.copy(log, now, &mut budget).err();
            let Some(pass) = self.pass.take_if(|pass| pass.offset >= pass.reader.bytes) else {
                return log.commit(&mut self.copies, now);
            };
            for (&queue, keys) in &pass.keys {
                Key::record(keys, queue, &mut self.copies);
            }
            drop(pass);
            log.commit(&mut self.copies, now)?;
            log.drop_oldest(now)?;
            // Dropping a segment takes three syncs, however short the segment is.
            budget = budget.saturating_sub(least);
        }
        Ok(())
    }

    /// Gathers what is live in the next `budget` bytes of the oldest segment.
    fn copy(&mut self, log: &Log, now: Time, budget: &mut u64) -> Result<()> {
        let pass = match &mut self.pass {
            Some(pass) => pass,
            none => none.insert(Pass::new(log.read_oldest()?)),
        };
        let start = pass.offset;
        while pass.offset < pass.reader.bytes.min(start + *budget) {
            pass.offset = pass.copy_next(log, now, &mut self.copies)?;
        }
        *budget = budget.saturating_sub(pass.offset - start);
        Ok(())
    }
}

impl Pass {
    fn new(reader: Reader) -> Self {
        Self { reader, offset: PREAMBLE_BYTES, keys: BTreeMap::new() }
    }

    /// Returns where the next record begins.
    fn copy_next(&mut self, log: &Log, now: Time, copies: &mut Records) -> Result<u64> {
        let offset = self.offset;
        let Some((header, location)) = self.reader.header(offset)? else {
            return Err(self.reader.bad_record(offset));
        };
        let record_key = header.record_key;
        let key_rule = match record_key.kind {
            Kind::Keys => log.index.key_rules.get(&record_key.queue),
            _ => None,
        };
        if key_rule.is_none() && (header.erases || log.index.locate(record_key) != Some(location)) {
            return Ok(location.end());
        }
        let Some(value) = self.reader.value(&header, location)? else {
            return Err(self.reader.bad_record(offset));
        };
        let Some(rule) = key_rule else {
            copies.put(record_key, |copy| copy.extend_from_slice(value));
            return Ok(location.end());
        };
        let keys = self.keys.entry(record_key.queue).or_default();
        keys.extend(Key::decode_all(value).filter(|key| rule.keeps(key, now)));
        if keys.len() >= KEYS_PER_RECORD {
            Key::record(keys, record_key.queue, copies);
            keys.clear();
        }
        Ok(location.end())
    }
}
