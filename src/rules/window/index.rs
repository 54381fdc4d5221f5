//! Finds a key's place in the ring with one cache miss, which can be started early.
//!
//! Each bucket is one cache line of entries, and a full bucket overflows into the next. An entry is
//! the low bits of a position, under as many bits of the key's hash as there is room for. Nothing
//! is ever removed, and a match is only a hint: the ring has the whole fingerprint.

use super::ring::{Position, Ring};
use crate::sys::prefetch::Address;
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
    #[inline(always)]
    fn has(&self, mask: u32, bits: u32) -> bool {
        self.0.iter().fold(false, |found, entry| found | (entry & mask == bits))
    }

    /// Moving every entry along is quicker than finding the first free one.
    #[inline(always)]
    fn push_front(&mut self, entry: u32) {
        self.0.copy_within(..BUCKET_ENTRIES - 1, 1);
        self.0[0] = entry;
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Vacancy {
    number: usize,
    tag: u32,
}

/// Where an index was. With this, a key's cache miss can be started before its shard is locked.
#[derive(Clone, Copy, Default)]
pub(crate) struct IndexPlace {
    pub(crate) start: Address,
    pub(crate) buckets: usize,
}

impl IndexPlace {
    #[inline]
    fn home(self, hash: u64) -> usize {
        (((hash >> 32) * self.buckets as u64) >> 32) as usize
    }

    #[inline]
    pub(crate) fn prefetch(self, hash: u64) {
        Address(self.start.0.wrapping_add(self.home(hash) * size_of::<Bucket>())).prefetch(1);
    }
}

#[derive(Default)]
pub(super) struct Index {
    buckets: Box<[Bucket]>,
    /// How many more entries it can take.
    room: u32,
    /// The bits of an entry that are a position.
    position_mask: u32,
}

impl Index {
    /// An index with room for `capacity` entries, whose positions lie within `span` of each other.
    pub(super) fn new(capacity: usize, span: usize) -> Self {
        let buckets = vec![Bucket([EMPTY; BUCKET_ENTRIES]); capacity.div_ceil(BUCKET_LOAD)];
        let position_mask = (span.next_power_of_two() - 1) as u32 & !OCCUPIED;
        Self { room: (buckets.len() * BUCKET_LOAD) as u32, buckets: buckets.into(), position_mask }
    }

    #[inline]
    pub(super) fn capacity(&self) -> usize {
        self.buckets.len() * BUCKET_LOAD
    }

    /// Whether it can take another entry, from a ring that now covers `span` positions.
    #[inline]
    pub(super) fn has_room(&self, span: usize) -> bool {
        self.room > 0 && span <= self.position_mask as usize + 1
    }

    #[inline]
    fn home(&self, hash: u64) -> usize {
        self.place().home(hash)
    }

    #[inline]
    fn next(&self, bucket: usize) -> usize {
        if bucket + 1 == self.buckets.len() { 0 } else { bucket + 1 }
    }

    #[inline]
    fn tag(&self, hash: u64) -> u32 {
        tag(hash, self.position_mask)
    }

    #[inline]
    pub(super) fn place(&self) -> IndexPlace {
        IndexPlace { start: Address(self.buckets.as_ptr().addr()), buckets: self.buckets.len() }
    }

    /// The place for a new entry, if one look shows that the key is not here and that there is
    /// room. That is the usual case.
    #[inline(always)]
    pub(super) fn vacancy(&self, hash: u64) -> Option<Vacancy> {
        let (number, tag) = (self.home(hash), self.tag(hash));
        let bucket = self.buckets.get(number)?;
        let is_vacant = !bucket.has(!self.position_mask, tag) && self.room > 0 && !bucket.is_full();
        is_vacant.then_some(Vacancy { number, tag })
    }

    /// The index has not changed since it gave `vacancy`, and has room for `position`.
    #[inline(always)]
    pub(super) fn fill(&mut self, Vacancy { number, tag }: Vacancy, position: Position) {
        self.buckets[number].push_front(tag | position & self.position_mask);
        self.room -= 1;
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
            if bucket.has(!mask, tag) {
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
    pub(super) fn insert(&mut self, hash: u64, position: Position) {
        debug_assert!(self.room > 0, "the index is full");
        let mut number = self.home(hash);
        while self.buckets[number].is_full() {
            number = self.next(number);
        }
        self.fill(Vacancy { number, tag: self.tag(hash) }, position);
    }

    /// Fills a new index that has room for all of `ring`.
    pub(super) fn fill_from(&mut self, ring: &Ring) {
        // These fit in the first-level cache, so no entry waits for its bucket to be read.
        let mut lengths = vec![0u8; self.buckets.len()];
        let (place, mask, buckets) = (self.place(), self.position_mask, &mut self.buckets[..]);
        ring.for_each(
            #[inline(always)]
            |position, fingerprint| {
                let hash = fingerprint.table_hash();
                let mut number = place.home(hash);
                while usize::from(lengths[number]) >= BUCKET_ENTRIES {
                    std::hint::cold_path();
                    number = (number + 1) % buckets.len();
                }
                buckets[number].0[usize::from(lengths[number])] = tag(hash, mask) | position & mask;
                lengths[number] += 1;
            },
        );
        self.room -= ring.len() as u32;
    }
}

#[inline(always)]
fn tag(hash: u64, position_mask: u32) -> u32 {
    (hash as u32 | OCCUPIED) & !position_mask
}
