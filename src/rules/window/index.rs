//! Finds a key's place in the ring with one cache miss, which can be started early.
//!
//! Each bucket is one cache line of entries, and a full bucket overflows into the next. An entry is
//! the low bits of a position, under as many bits of the key's hash as there is room for. Nothing
//! is ever removed, and a match is only a hint: the ring has the whole fingerprint.

use prefetch_index::prefetch_index;

use super::ring::Position;
use crate::sys::sizes::BUCKET_ENTRIES;

const EMPTY: u32 = 0;
/// Set in every entry, so that none is `EMPTY`.
const OCCUPIED: u32 = 1 << 31;
/// The average fill at which the index is full. Beyond it, overflows become common.
const BUCKET_LOAD: usize = BUCKET_ENTRIES * 3 / 4;

/// A bucket is filled from the front.
#[derive(Clone)]
#[repr(align(64))]
struct Bucket([u32; BUCKET_ENTRIES]);

impl Bucket {
    #[inline]
    fn is_full(&self) -> bool {
        self.0[BUCKET_ENTRIES - 1] != EMPTY
    }

    /// With no branch for each entry, this compiles to a few vector instructions.
    #[inline]
    fn count(&self, mask: u32, bits: u32) -> usize {
        self.0.iter().map(|entry| u32::from(entry & mask == bits)).sum::<u32>() as usize
    }
}

#[derive(Default)]
pub(super) struct Index {
    buckets: Box<[Bucket]>,
    len: u32,
    /// The bits of an entry that are a position.
    position_mask: u32,
}

impl Index {
    /// An index with room for `capacity` entries, whose positions lie within `span` of each other.
    pub(super) fn new(capacity: usize, span: usize) -> Self {
        let buckets = vec![Bucket([EMPTY; BUCKET_ENTRIES]); capacity.div_ceil(BUCKET_LOAD)];
        let position_mask = (span.next_power_of_two() - 1) as u32 & !OCCUPIED;
        Self { buckets: buckets.into(), len: 0, position_mask }
    }

    #[inline]
    pub(super) fn capacity(&self) -> usize {
        self.buckets.len() * BUCKET_LOAD
    }

    /// Whether it can take another entry, from a ring that now covers `span` positions.
    #[inline]
    pub(super) fn has_room(&self, span: usize) -> bool {
        (self.len as usize) < self.capacity() && span <= self.position_mask as usize + 1
    }

    #[inline]
    fn home(&self, hash: u64) -> usize {
        (((hash >> 32) * self.buckets.len() as u64) >> 32) as usize
    }

    #[inline]
    fn next(&self, bucket: usize) -> usize {
        if bucket + 1 == self.buckets.len() { 0 } else { bucket + 1 }
    }

    #[inline]
    fn tag(&self, hash: u64) -> u32 {
        (hash as u32 | OCCUPIED) & !self.position_mask
    }

    #[inline]
    pub(super) fn prefetch(&self, hash: u64) {
        prefetch_index(&self.buckets, self.home(hash));
    }

    /// Offers `check` each position that may hold the key. They are counted from `start`.
    #[inline]
    pub(super) fn find<T>(
        &self,
        hash: u64,
        start: Position,
        check: impl Fn(Position) -> Option<T>,
    ) -> Option<T> {
        let (tag, mask) = (self.tag(hash), self.position_mask);
        let mut number = self.home(hash);
        loop {
            let bucket = self.buckets.get(number)?;
            if bucket.count(!mask, tag) > 0 {
                let matches = bucket.0.iter().filter(|&entry| entry & !mask == tag);
                let mut positions =
                    matches.map(|entry| start.wrapping_add(entry.wrapping_sub(start) & mask));
                if let Some(found) = positions.find_map(&check) {
                    return Some(found);
                }
            }
            if !bucket.is_full() {
                return None;
            }
            number = self.next(number);
        }
    }

    /// The caller has checked that the index has room.
    #[inline]
    pub(super) fn insert(&mut self, hash: u64, position: Position) {
        debug_assert!((self.len as usize) < self.capacity(), "the index is full");
        let entry = self.tag(hash) | position & self.position_mask;
        let mut number = self.home(hash);
        while self.buckets[number].is_full() {
            number = self.next(number);
        }
        let bucket = &mut self.buckets[number];
        bucket.0[bucket.count(OCCUPIED, OCCUPIED)] = entry;
        self.len += 1;
    }
}
