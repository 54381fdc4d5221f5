//! One shard of the window, as plain sequential code: a ring of keys and a hash index into it.
//!
//! Expiry touches only the ring. The index keeps the positions of expired keys, which no longer
//! resolve, and is rebuilt from the ring when it is full. That reads memory in order, where
//! deleting from the index would cost a cache miss for every key.
//!
//! The index is far larger than the cache, so new keys join it in small batches, whose misses
//! overlap. Until then they are found by a scan of their tags.

use hashbrown::HashTable;

use super::ring::{Key, Position, Ring};
use crate::engine::fingerprint::Fingerprint;
use crate::sizes::INDEX_BATCH;
use crate::time::{Span, Time};

pub(crate) struct Shard {
    ring: Ring,
    index: HashTable<Position>,
    length: Span,
    /// Keys at the end of the ring that are not in the index yet.
    pending: u32,
    /// Those beyond `pending` are left over, and mean nothing.
    pending_tags: [u16; INDEX_BATCH],
}

#[inline]
fn tag(fingerprint: Fingerprint) -> u16 {
    fingerprint.table_hash() as u16
}

#[inline]
fn expiry(key: Key, length: Span) -> Time {
    Time::from_millis(key.accepted_millis + length.millis())
}

#[inline]
fn is_live(key: Key, length: Span, now: Time) -> bool {
    now < expiry(key, length)
}

impl Shard {
    pub(crate) fn new(length: Span) -> Self {
        Self {
            ring: Ring::new(),
            index: HashTable::new(),
            length,
            pending: 0,
            pending_tags: [0; INDEX_BATCH],
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.ring.len()
    }

    /// The sequence number of the send that holds this key.
    #[inline]
    pub(crate) fn find(&self, fingerprint: Fingerprint, now: Time) -> Option<u64> {
        let holder = |key: Key| {
            (key.fingerprint == fingerprint && is_live(key, self.length, now))
                .then_some(key.sequence)
        };
        let mut indexed = self.index.iter_hash(fingerprint.table_hash());
        indexed.find_map(|&position| holder(self.ring.get(position)?)).or_else(|| {
            // Without a branch for each tag, this compiles to one vector comparison.
            let tagged = self
                .pending_tags
                .iter()
                .fold(false, |any, &other| any | (other == tag(fingerprint)));
            if tagged {
                self.ring.newest(self.pending).find_map(|(_, key)| holder(key))
            } else {
                None
            }
        })
    }

    /// Reads the part of the index that `find` will.
    #[inline]
    pub(crate) fn warm(&self, fingerprint: Fingerprint) {
        std::hint::black_box(self.index.iter_hash(fingerprint.table_hash()));
    }

    #[inline]
    pub(crate) fn insert(&mut self, fingerprint: Fingerprint, sequence: u64, now: Time) {
        self.ring.push(Key { fingerprint, sequence, accepted_millis: now.millis_rounded_up() });
        self.pending_tags[self.pending as usize] = tag(fingerprint);
        self.pending += 1;
        if self.pending as usize == INDEX_BATCH {
            self.index_pending();
        }
    }

    fn index_pending(&mut self) {
        if self.index.len() + INDEX_BATCH > self.index.capacity() {
            return self.rebuild_index();
        }
        for (position, key) in self.ring.newest(std::mem::take(&mut self.pending)) {
            add_to_index(&mut self.index, &self.ring, position, key.fingerprint);
        }
    }

    #[cold]
    fn rebuild_index(&mut self) {
        // A quarter to spare bounds the work of rebuilding at five insertions a key.
        let capacity = self.ring.len() + self.ring.len() / 4;
        self.pending = 0;
        self.index = HashTable::new();
        self.index = HashTable::with_capacity(capacity);
        self.ring.for_each(|position, fingerprint| {
            add_to_index(&mut self.index, &self.ring, position, fingerprint);
        });
    }

    pub(crate) fn next_expiry(&self) -> Time {
        self.ring.oldest().map_or(Time::NEVER, |key| expiry(key, self.length))
    }

    /// Removes the keys that have expired, and returns how many.
    pub(crate) fn expire(&mut self, now: Time) -> usize {
        let expired = self.ring.remove_while(|key| !is_live(key, self.length, now));
        if expired > 0 && self.ring.len() <= self.index.capacity() / 4 {
            self.rebuild_index();
        }
        expired
    }

    pub(crate) fn clear(&mut self) -> usize {
        std::mem::replace(self, Self::new(self.length)).len()
    }

    /// Returns how many keys were removed.
    pub(crate) fn set_length(&mut self, length: Span, now: Time) -> usize {
        // Under the old length first, so that widening the window revives nothing.
        let expired = self.expire(now);
        self.length = length;
        expired + if length == Span::ZERO { self.clear() } else { self.expire(now) }
    }
}

/// The index has room, so it does not rehash.
#[inline]
fn add_to_index(
    index: &mut HashTable<Position>,
    ring: &Ring,
    position: Position,
    key: Fingerprint,
) {
    index.insert_unique(key.table_hash(), position, |&position| {
        ring.get(position).map_or(0, |key| key.fingerprint.table_hash())
    });
}
