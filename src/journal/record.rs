//! A record is the one thing that a segment holds: a value for a key, or the erasure of that key.

use std::ops::RangeInclusive;

use bytes::{Buf, BufMut};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::codec::summary_part;

pub(super) const HEADER_BYTES: usize = 25;
const ERASES: u8 = 0x80;

/// What a record holds. The kinds of a queue are in the order in which they are loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Queue = 1,
    /// Which of a queue's keys are live.
    Window,
    /// A paused group.
    Pause,
    /// What has happened to a message since it was sent.
    State,
    Message,
    /// A body that is not kept in memory. It outlives its queue if its message was moved.
    Body,
    /// Deduplication keys. These records accumulate, and the queue's `Window` says when a key ends.
    Keys,
    /// The order of a queue's groups at a clean close.
    Order,
    /// Ends a commit, whose records count all together or not at all.
    Commit,
    /// A message in its queue's history. Only its summary is loaded.
    Acked,
    /// The settings of a fact store. Its completed facts are `Keys`, under a `Window`.
    FactStore,
    Claim,
    Result,
    /// A purge or a deletion that has begun. An open finishes it.
    Purge,
    /// The settings of a tenant.
    Tenant,
}

impl Kind {
    fn from_byte(byte: u8) -> Option<Self> {
        use Kind::*;
        const ALL: [Kind; 15] = [
            Queue, Window, Pause, State, Message, Body, Keys, Order, Commit, Acked, FactStore,
            Claim, Result, Purge, Tenant,
        ];
        ALL.get(usize::from(byte).checked_sub(1)?).copied()
    }

    /// The part of a value that opening a store takes into memory.
    pub(super) fn loaded_part(self, value: &[u8]) -> &[u8] {
        match self {
            Self::Body => &[],
            Self::Acked => summary_part(value),
            _ => value,
        }
    }
}

/// What a record is about. A later record with the same key replaces the earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RecordKey {
    pub(crate) queue: u32,
    pub(crate) kind: Kind,
    /// For a message, its sequence number.
    pub(crate) item: u64,
}

impl Kind {
    pub(crate) fn of(self, queue: u32, item: u64) -> RecordKey {
        RecordKey { queue, kind: self, item }
    }

    pub(crate) fn all_of(self, queue: u32) -> RangeInclusive<RecordKey> {
        self.of(queue, 0)..=self.of(queue, u64::MAX)
    }
}

/// Where a record is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Location {
    pub(super) segment: u32,
    pub(super) offset: u64,
    /// The record's length, with its header.
    pub(super) bytes: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Header {
    pub(super) record_key: RecordKey,
    pub(super) erases: bool,
    value_bytes: u32,
    value_check: u32,
}

/// Seeds the check of a header, so that a record is valid only where it was written: not when a
/// disk misplaces it, and not inside the body of a message.
#[derive(Clone, Copy)]
pub(super) struct Salt(pub(super) u64);

impl Salt {
    fn at(self, segment: u32, offset: u64) -> u64 {
        self.0 ^ u64::from(segment).rotate_left(40) ^ offset
    }
}

pub(super) fn checksum(bytes: &[u8], seed: u64) -> u32 {
    xxh3_64_with_seed(bytes, seed) as u32
}

impl Header {
    /// `None` unless `bytes` begin with a header that was written at this place.
    pub(super) fn verified(bytes: &[u8], salt: Salt, segment: u32, offset: u64) -> Option<Self> {
        let (check, fields) = bytes.get(..HEADER_BYTES)?.split_first_chunk()?;
        let intact = |_: &Self| checksum(fields, salt.at(segment, offset)).to_le_bytes() == *check;
        Self::parse(fields).filter(intact)
    }

    fn parse(mut fields: &[u8]) -> Option<Self> {
        let (value_check, value_bytes) = (fields.get_u32_le(), fields.get_u32_le());
        let tag = fields.get_u8();
        let record_key =
            Kind::from_byte(tag & !ERASES)?.of(fields.get_u32_le(), fields.get_u64_le());
        value_bytes.checked_add(HEADER_BYTES as u32)?;
        Some(Self { record_key, erases: tag & ERASES != 0, value_bytes, value_check })
    }

    pub(super) fn matches_checksum(&self, value: &[u8]) -> bool {
        checksum(value, 0) == self.value_check
    }

    pub(super) fn location(&self, segment: u32, offset: u64) -> Location {
        Location { segment, offset, bytes: HEADER_BYTES as u32 + self.value_bytes }
    }
}

impl Location {
    pub(super) fn end(self) -> u64 {
        self.offset + u64::from(self.bytes)
    }
}

/// Records on their way to a segment. The writer adds their checksums, outside the senders' lock.
#[derive(Default)]
pub(crate) struct Records {
    bytes: Vec<u8>,
    /// How many deduplication keys the records hold.
    pub(super) keys: u64,
}

impl Records {
    /// The limits on a message keep every value far below 4 GiB.
    pub(crate) fn put(&mut self, record_key: RecordKey, write_value: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        self.begin(record_key, 0);
        write_value(&mut self.bytes);
        let length = (self.bytes.len() - start - HEADER_BYTES) as u32;
        (&mut self.bytes[start + 8..]).put_u32_le(length);
    }

    pub(crate) fn erase(&mut self, record_key: RecordKey) {
        self.begin(record_key, ERASES);
    }

    fn begin(&mut self, record_key: RecordKey, flags: u8) {
        let mut header = [0; HEADER_BYTES];
        let mut fields = &mut header[12..];
        fields.put_u8(record_key.kind as u8 | flags);
        fields.put_u32_le(record_key.queue);
        fields.put_u64_le(record_key.item);
        self.bytes.extend_from_slice(&header);
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Empties the buffer, and gives back the memory that a burst took.
    pub(super) fn clear(&mut self) {
        self.keys = 0;
        self.bytes.clear();
        self.bytes.shrink_to(1 << 20);
    }

    /// Fills in the checksums for a write at `start`, and shows each record to `visit`.
    pub(super) fn seal(
        &mut self,
        salt: Salt,
        segment: u32,
        start: u64,
        mut visit: impl FnMut(&Header, Location, &[u8]),
    ) {
        let (mut rest, mut offset) = (&mut self.bytes[..], start);
        while let Some(header) = rest.get(4..HEADER_BYTES).and_then(Header::parse) {
            let location = header.location(segment, offset);
            let (record, later) = rest.split_at_mut(location.bytes as usize);
            let (fields, value) = record.split_at_mut(HEADER_BYTES);
            (&mut fields[4..]).put_u32_le(checksum(value, 0));
            let check = checksum(&fields[4..], salt.at(segment, offset));
            (&mut fields[..]).put_u32_le(check);
            visit(&header, location, value);
            (rest, offset) = (later, location.end());
        }
    }
}
