//! The deduplication window: the keys of recent sends, in shards that each have a short lock.

use crossbeam_utils::CachePadded;

use crate::atomic::Budget;
use crate::kinds::QueueKind;
use crate::rules::fingerprint::Fingerprint;
use crate::rules::window::{Key, Shard};
use crate::sys::sizes::WINDOW_SHARDS;
use crate::sys::sync::Ordering::SeqCst;
use crate::sys::sync::{AtomicU64, Mutex, MutexGuard};
use crate::sys::time::{Millis, Time};

pub(super) struct Window {
    shards: Box<[CachePadded<Mutex<Shard>>]>,
    /// No key expires before this, except while a sweep is under way.
    next_expiry: AtomicU64,
    sweeping: Mutex<()>,
}

impl Window {
    pub(super) fn new(kind: QueueKind, length: Millis) -> Self {
        let count = if kind == QueueKind::Fifo { WINDOW_SHARDS } else { 1 };
        Self {
            shards: (0..count).map(|_| CachePadded::new(Mutex::new(Shard::new(length)))).collect(),
            next_expiry: AtomicU64::new(Time::NEVER.micros()),
            sweeping: Mutex::new(()),
        }
    }

    #[inline]
    pub(super) fn lock(&self, key: Fingerprint) -> MutexGuard<'_, Shard> {
        self.shard(key).lock()
    }

    #[inline]
    fn shard(&self, key: Fingerprint) -> &Mutex<Shard> {
        &self.shards[self.shard_number(key)]
    }

    #[inline]
    pub(super) fn shard_number(&self, key: Fingerprint) -> usize {
        key.shard(self.shards.len())
    }

    #[inline]
    pub(super) fn prefetch(&self, key: Fingerprint) {
        if let Some(shard) = self.shard(key).try_lock() {
            shard.prefetch(key);
        }
    }

    pub(super) fn next_expiry(&self) -> Time {
        Time::from_micros(self.next_expiry.load(SeqCst))
    }

    /// Must be called when a shard gets its first key. The caller has the shard locked.
    pub(super) fn note_expiry(&self, shard: &Shard) {
        self.next_expiry.fetch_min(shard.next_expiry().micros(), SeqCst);
    }

    /// Fills an empty window. Each index is built once, at the end, while it fits in the cache.
    pub(super) fn restore(&self, keys: impl Iterator<Item = Key>) {
        let mut shards = Vec::from_iter(self.shards.iter().map(|shard| shard.lock()));
        keys.for_each(|key| shards[self.shard_number(key.fingerprint)].push_unindexed(key));
        for shard in shards.iter_mut().filter(|shard| shard.len() > 0) {
            shard.rebuild_index();
            self.note_expiry(shard);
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
        for shard in &self.shards {
            let mut shard = shard.lock();
            let removed = edit(&mut shard) as u64;
            budget.give_back(removed);
            self.note_expiry(&shard);
            total += removed;
        }
        total
    }
}
