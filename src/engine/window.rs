//! The deduplication window: the keys of recent sends, in shards that each have a short lock.
//!
//! A shard exists only while it has keys, so a quiet queue stays small.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::atomic::AtomicCell;

use crate::atomic::{Budget, SpinGuard, SpinLock};
use crate::rules::fingerprint::Fingerprint;
use crate::rules::window::{IndexPlace, Key, Shard};
use crate::sys::prefetch::Address;
use crate::sys::sizes::WINDOW_SHARDS;
use crate::sys::sync::Ordering::SeqCst;
use crate::sys::sync::{AtomicU64, LazyArray, Mutex, MutexGuard};
use crate::sys::time::{Millis, Time};

pub(super) struct Window {
    shards: LazyArray<Shards, 1>,
    /// The length that a new shard gets. It is stored before the shards are locked to change
    /// theirs.
    length: AtomicCell<Millis>,
    /// No key expires before this, except while a sweep is under way.
    next_expiry: AtomicU64,
    sweeping: Mutex<()>,
}

struct Shards {
    locks: [SpinLock<Option<Box<Shard>>>; WINDOW_SHARDS],
    /// These are kept apart from the locks and seldom written, so they stay in every core's cache.
    places: [Place; WINDOW_SHARDS],
}

impl Default for Shards {
    fn default() -> Self {
        Self {
            locks: std::array::from_fn(|_| SpinLock::default()),
            places: std::array::from_fn(|_| Place::default()),
        }
    }
}

/// Where a shard and its index were last seen. Only prefetches read it, so it may be torn or stale.
#[derive(Default)]
struct Place {
    shard: AtomicUsize,
    index: AtomicUsize,
    buckets: AtomicUsize,
}

pub(super) struct LockedShard<'a> {
    shard: SpinGuard<'a, Option<Box<Shard>>>,
}

impl LockedShard<'_> {
    /// The sequence number of the send that holds `key`.
    pub(super) fn find(&self, key: Fingerprint, now: Time) -> Option<u64> {
        self.shard.as_ref()?.find(key, now)
    }

    /// `None` if it has no keys.
    #[inline(always)]
    pub(super) fn get_mut(&mut self) -> Option<&mut Shard> {
        self.shard.as_deref_mut()
    }
}

impl Shards {
    #[inline(always)]
    fn lock(&self, number: usize) -> LockedShard<'_> {
        LockedShard { shard: self.locks[number].lock() }
    }
}

impl Window {
    pub(super) fn new(length: Millis) -> Self {
        Self {
            shards: LazyArray::new(),
            length: AtomicCell::new(length),
            next_expiry: AtomicU64::new(Time::NEVER.micros()),
            sweeping: Mutex::new(()),
        }
    }

    #[inline(always)]
    pub(super) fn lock(&self, key: Fingerprint) -> LockedShard<'_> {
        self.shards.get_or_create(0).lock(Self::shard_number(key))
    }

    #[inline]
    pub(super) fn shard_number(key: Fingerprint) -> usize {
        key.shard(WINDOW_SHARDS)
    }

    /// Starts the cache misses of sends with `keys`.
    #[inline(always)]
    pub(super) fn prefetch(&self, keys: impl IntoIterator<Item = Fingerprint>) {
        let Some(shards) = self.shards.get(0) else { return };
        for key in keys {
            let Place { shard, index, buckets } = &shards.places[Self::shard_number(key)];
            let start = Address(index.load(Relaxed));
            IndexPlace { start, buckets: buckets.load(Relaxed) }.prefetch(key.table_hash());
            Address(shard.load(Relaxed)).prefetch(size_of::<Shard>());
            Address::of(&shards.locks[Self::shard_number(key)]).prefetch(1);
        }
    }

    /// Adds a key to its shard. Returns true if it is the shard's first, and so needs a timer.
    pub(super) fn insert(
        &self,
        locked: &mut LockedShard<'_>,
        key: Fingerprint,
        sequence: u64,
        now: Time,
    ) -> bool {
        let shard = locked.shard.get_or_insert_with(|| self.new_shard());
        let (has_moved, is_first) = (shard.insert(key, sequence, now), shard.len() == 1);
        if has_moved || is_first {
            self.note_change(Self::shard_number(key), shard);
        }
        is_first
    }

    #[cold]
    fn new_shard(&self) -> Box<Shard> {
        Box::new(Shard::new(self.length.load()))
    }

    #[cold]
    fn note_change(&self, number: usize, shard: &Shard) {
        let place = &self.shards.get_or_create(0).places[number];
        let IndexPlace { start, buckets } = shard.index_place();
        place.shard.store(Address::of(shard).0, Relaxed);
        place.index.store(start.0, Relaxed);
        place.buckets.store(buckets, Relaxed);
        self.next_expiry.fetch_min(shard.next_expiry().micros(), SeqCst);
    }

    pub(super) fn next_expiry(&self) -> Time {
        Time::from_micros(self.next_expiry.load(SeqCst))
    }

    /// Fills an empty window. Each index is built once, at the end, while it fits in the cache.
    pub(super) fn restore(&self, keys: impl ExactSizeIterator<Item = Key>) {
        if keys.len() == 0 {
            return;
        }
        let shards = self.shards.get_or_create(0);
        let mut shards = Vec::from_iter((0..WINDOW_SHARDS).map(|number| shards.lock(number)));
        for key in keys {
            let shard = &mut shards[Self::shard_number(key.fingerprint)].shard;
            shard.get_or_insert_with(|| self.new_shard()).push_unindexed(key);
        }
        for (number, locked) in shards.iter_mut().enumerate() {
            if let Some(shard) = locked.shard.as_mut() {
                shard.rebuild_index();
                self.note_change(number, shard);
            }
        }
    }

    /// Gives the expired keys back to `budget`, and counts them. `None`, quickly, if none is due.
    pub(super) fn sweep(&self, now: Time, budget: &Budget) -> Option<u64> {
        let sweeping = self.sweeping.lock();
        (self.next_expiry() <= now)
            .then(|| self.edit_shards(sweeping, budget, |shard| shard.expire(now)))
    }

    /// Drops the keys of the sends up to a sequence number, and counts them.
    pub(super) fn forget(&self, through: u64, budget: &Budget) -> u64 {
        self.edit_shards(self.sweeping.lock(), budget, |shard| shard.forget(through))
    }

    /// Changes the window's length.
    pub(super) fn reset(&self, length: Millis, now: Time, budget: &Budget) -> u64 {
        self.length.store(length);
        let reset = |shard: &mut Shard| shard.set_length(length, now) + shard.expire(now);
        self.edit_shards(self.sweeping.lock(), budget, reset)
    }

    /// Runs `edit` on each shard, and adds up the keys that it says it removed.
    fn edit_shards(
        &self,
        _sweeping: MutexGuard<'_, ()>,
        budget: &Budget,
        edit: impl Fn(&mut Shard) -> usize,
    ) -> u64 {
        self.next_expiry.swap(Time::NEVER.micros(), SeqCst);
        let mut total = 0;
        for shards in self.shards.all() {
            for number in 0..WINDOW_SHARDS {
                let mut locked = shards.lock(number);
                let Some(shard) = locked.shard.as_mut() else { continue };
                let removed = edit(shard) as u64;
                budget.give_back(removed);
                self.note_change(number, shard);
                locked.shard.take_if(|shard| shard.len() == 0);
                total += removed;
            }
        }
        total
    }
}
