//! One shard of the window, as plain sequential code: a ring of keys and a hash index into it.
//!
//! Expiry touches only the ring. The index keeps the positions of expired keys, which no longer
//! resolve, and is rebuilt from the ring when it is full. That reads memory in order, where
//! deleting from the index would cost a cache miss for every key.

use super::index::{Index, IndexPlace, Vacancy};
use super::ring::{Key, Ring};
use crate::rules::fingerprint::Fingerprint;
use crate::sys::time::{Millis, Time};

pub(crate) struct Shard {
    index: Index,
    ring: Ring,
    length: Millis,
}

#[inline]
fn expiry(key: Key, length: Millis) -> Time {
    Time::from_millis(key.accepted_millis + length.millis())
}

#[inline]
fn is_live(key: Key, length: Millis, now: Time) -> bool {
    now < expiry(key, length)
}

impl Shard {
    pub(crate) fn new(length: Millis) -> Self {
        Self { index: Index::default(), ring: Ring::new(), length }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.ring.len()
    }

    #[inline]
    pub(crate) fn index_place(&self) -> IndexPlace {
        self.index.place()
    }

    /// The sequence number of the send that holds this key.
    pub(crate) fn find(&self, fingerprint: Fingerprint, now: Time) -> Option<u64> {
        self.get(fingerprint, now).map(|key| key.sequence)
    }

    #[inline]
    pub(crate) fn get(&self, fingerprint: Fingerprint, now: Time) -> Option<Key> {
        self.index.find(fingerprint.table_hash(), self.ring.start(), |position| {
            let key = self.ring.get(position)?;
            (key.fingerprint == fingerprint && is_live(key, self.length, now)).then_some(key)
        })
    }

    pub(crate) fn oldest(&self) -> Option<Key> {
        self.ring.oldest()
    }

    /// Shows with one look that a key is new, as most are. `None` proves nothing.
    #[inline(always)]
    pub(crate) fn vacancy(&self, fingerprint: Fingerprint) -> Option<Vacancy> {
        self.index.vacancy(fingerprint.table_hash())
    }

    /// Inserts a key at the vacancy that was just found for it, unless the ring must grow.
    #[inline(always)]
    pub(crate) fn try_fill(&mut self, vacancy: Vacancy, key: Key) -> bool {
        let Some(position) = self.ring.try_push(key) else { return false };
        self.index.fill(vacancy, position);
        true
    }

    /// Returns whether the index has moved.
    pub(crate) fn insert(&mut self, fingerprint: Fingerprint, sequence: u64, now: Time) -> bool {
        let accepted_millis = now.millis_rounded_up();
        let position = self.ring.push(Key { fingerprint, sequence, accepted_millis });
        let has_room = self.index.has_room(self.ring.span());
        if has_room {
            self.index.insert(fingerprint.table_hash(), position);
        } else {
            self.rebuild_index();
        }
        !has_room
    }

    /// The key cannot be found until the index is rebuilt.
    pub(crate) fn push_unindexed(&mut self, key: Key) {
        self.ring.push(key);
    }

    #[cold]
    pub(crate) fn rebuild_index(&mut self) {
        // The spare room is a random 50 to 100% of the keys, so that shards do not rebuild in step.
        let chance = self.ring.oldest().map_or(0, |key| key.fingerprint.table_hash() as usize % 64);
        let spare = self.len() * (64 + chance) / 128;
        self.index = Index::default();
        self.index = Index::new(self.len() + spare, 2 * (self.ring.span() + spare));
        self.index.fill_from(&self.ring);
    }

    pub(crate) fn next_expiry(&self) -> Time {
        self.ring.oldest().map_or(Time::NEVER, |key| expiry(key, self.length))
    }

    /// Removes the keys that have expired, and returns how many.
    pub(crate) fn expire(&mut self, now: Time) -> usize {
        let length = self.length;
        self.remove_while(|key| !is_live(key, length, now))
    }

    /// Removes the keys of the sends up to a sequence number, and returns how many. A send takes
    /// its number with the shard locked, so they are the oldest.
    pub(crate) fn forget(&mut self, through: u64) -> usize {
        self.remove_while(|key| key.sequence <= through)
    }

    fn remove_while(&mut self, is_over: impl Fn(Key) -> bool) -> usize {
        let removed = self.ring.remove_while(is_over);
        if removed > 0 && self.ring.len() <= self.index.capacity() / 4 {
            self.rebuild_index();
        }
        removed
    }

    pub(crate) fn clear(&mut self) -> usize {
        std::mem::replace(self, Self::new(self.length)).len()
    }

    /// Returns how many keys were removed.
    pub(crate) fn set_length(&mut self, length: Millis, now: Time) -> usize {
        // Keys expire under the old length first, so that widening the window revives nothing.
        let expired = self.expire(now);
        self.length = length;
        expired + if length == Millis::ZERO { self.clear() } else { 0 }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn key(number: u64) -> Fingerprint {
        u128::from(number).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835).into()
    }

    /// A window of one second, in which key `n` was accepted at millisecond `n`.
    fn shard_of(keys: u64) -> Shard {
        let mut shard = Shard::new(Millis::from_millis(1000));
        (1..=keys).for_each(|n| _ = shard.insert(key(n), n, Time::from_millis(n)));
        shard
    }

    #[test]
    fn keys_are_found_until_they_expire_or_are_forgotten() {
        let (mut shard, now) = (shard_of(500), Time::from_millis(1200));
        assert_eq!(shard.expire(now), 200);
        assert_eq!(shard.forget(300), 100);
        assert_eq!(shard.next_expiry(), Time::from_millis(1301));
        let found = Vec::from_iter((1..=600).filter_map(|n| shard.find(key(n), now)));
        assert_eq!(found, Vec::from_iter(301..=500));
    }

    /// The lengths lie on both sides of a chunk's, and change, so that chunks are reused and added.
    #[test]
    fn every_live_key_of_a_trickle_is_found() {
        let (mut shard, mut numbers) = (Shard::new(Millis::from_millis(u32::MAX.into())), 1..);
        let mut oldest = 1;
        for live in [1, 3, 40, 127, 128, 129, 300, 2, 64] {
            for newest in numbers.by_ref().take(400) {
                let now = Time::from_millis(newest);
                shard.insert(key(newest), newest, now);
                oldest += shard.forget(newest.saturating_sub(live)) as u64;
                let near = oldest.saturating_sub(130)..newest + 2;
                let found = near.filter_map(|n| shard.find(key(n), now));
                assert!(found.eq(oldest..=newest), "{live} keys, after key {newest}");
            }
            assert_eq!(shard.len() as u64, live);
        }
    }

    #[test]
    fn a_longer_window_revives_no_key() {
        let (mut shard, now) = (shard_of(2), Time::from_millis(1001));
        assert_eq!(shard.set_length(Millis::from_millis(5000), now), 1);
        assert_eq!(shard.find(key(1), now), None);
        assert_eq!(shard.find(key(2), Time::from_millis(5001)), Some(2));
    }
}
