//! One shard of the window, as plain sequential code: a ring of keys and a hash index into it.
//!
//! Expiry touches only the ring. The index keeps the positions of expired keys, which no longer
//! resolve, and is rebuilt from the ring when it is full. That reads memory in order, where
//! deleting from the index would cost a cache miss for every key.

use hashbrown::HashTable;

use super::ring::{Key, Position, Ring};
use crate::engine::fingerprint::Fingerprint;
use crate::time::{Span, Time};

pub(crate) struct Shard {
    ring: Ring,
    index: HashTable<Position>,
    length: Span,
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
        Self { ring: Ring::new(), index: HashTable::new(), length }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.ring.len()
    }

    /// The sequence number of the send that holds this key.
    #[inline]
    pub(crate) fn find(&self, fingerprint: Fingerprint, now: Time) -> Option<u64> {
        let mut candidates = self.index.iter_hash(fingerprint.table_hash());
        candidates.find_map(|&position| {
            let key = self.ring.get(position)?;
            (key.fingerprint == fingerprint && is_live(key, self.length, now))
                .then_some(key.sequence)
        })
    }

    #[inline]
    pub(crate) fn insert(&mut self, fingerprint: Fingerprint, sequence: u64, now: Time) {
        let accepted_millis = now.millis_rounded_up();
        let position = self.ring.push(Key { fingerprint, sequence, accepted_millis });
        if self.index.len() < self.index.capacity() {
            add_to_index(&mut self.index, &self.ring, position, fingerprint);
        } else {
            self.rebuild_index();
        }
    }

    #[cold]
    fn rebuild_index(&mut self) {
        // A quarter to spare bounds the work of rebuilding at five insertions a key.
        let capacity = self.ring.len() + self.ring.len() / 4;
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
