//! Every concurrency primitive that `atomic`, `engine` and the journal's group commit use.
//!
//! The `loom-tests` crate mounts those modules over its own version of this file.

mod lazy;
mod stripe;

use std::hash::{BuildHasherDefault, Hash, Hasher};
use std::time::Duration;

use dashmap::{DashMap, Entry};

pub(crate) use self::lazy::LazyArray;
pub(crate) use self::stripe::own_stripe;

pub(crate) use crossbeam_utils::Backoff;
// These have no poisoning: no user code runs while one of ours guards a half-made change.
pub(crate) use parking_lot::{Mutex, MutexGuard};
pub(crate) use std::sync::atomic::{
    AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, Ordering, fence,
};

pub(crate) type RefCount = AtomicUsize;

/// A `SeqCst` fence, for use directly after a `SeqCst` read-modify-write.
///
/// On x86 that instruction is a full barrier already, and a second one costs as much again.
#[inline]
pub(crate) fn fence_after_rmw() {
    if cfg!(any(target_arch = "x86", target_arch = "x86_64")) {
        std::sync::atomic::compiler_fence(Ordering::SeqCst);
    } else {
        fence(Ordering::SeqCst);
    }
}

pub(crate) fn sleep_briefly() {
    std::thread::sleep(Duration::from_micros(20));
}

/// `UnsafeCell` with loom's interface, which makes the extent of each access visible.
pub(crate) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(std::cell::UnsafeCell::new(value))
    }

    #[inline(always)]
    pub(crate) fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
        access(self.0.get())
    }
}

pub(crate) struct Condvar(parking_lot::Condvar);

impl Condvar {
    pub(crate) fn new() -> Self {
        Self(parking_lot::Condvar::new())
    }

    /// Waits for a notification, for ever if the timeout is `None`. Wake-ups may be spurious.
    pub(crate) fn wait<'a, T>(
        &self,
        mut guard: MutexGuard<'a, T>,
        timeout: Option<Duration>,
    ) -> MutexGuard<'a, T> {
        match timeout {
            None => self.0.wait(&mut guard),
            Some(time) => _ = self.0.wait_for(&mut guard, time),
        }
        guard
    }

    pub(crate) fn notify_one(&self) {
        self.0.notify_one();
    }
}

/// A concurrent map whose keys hash to one `u64` that is already well mixed.
pub(crate) struct Map<K, V>(DashMap<K, V, BuildHasherDefault<Premixed>>);

impl<K: Eq + Hash, V> Default for Map<K, V> {
    fn default() -> Self {
        // The directory splits keys over many maps, so each needs only dashmap's minimum.
        Self(DashMap::with_hasher_and_shard_amount(BuildHasherDefault::new(), 2))
    }
}

impl<K: Copy + Ord + Hash, V: Clone> Map<K, V> {
    pub(crate) fn get(&self, key: K) -> Option<V> {
        self.0.get(&key).map(|value| value.clone())
    }

    /// Runs `update` with the key locked. If there is no value, it may fill its second argument.
    #[inline]
    pub(crate) fn update<R>(
        &self,
        key: K,
        update: impl FnOnce(Option<&V>, &mut Option<V>) -> R,
    ) -> R {
        let entry = self.0.entry(key);
        let existing = match &entry {
            Entry::Occupied(occupied) => Some(occupied.get()),
            Entry::Vacant(_) => None,
        };
        let mut created = None;
        let result = update(existing, &mut created);
        if let Some(value) = created {
            entry.insert(value);
        }
        result
    }

    /// Removes the value if `condition`, which runs with the key locked, agrees.
    pub(crate) fn remove_if(&self, key: K, condition: impl FnOnce(&V) -> bool) -> bool {
        self.0.remove_if(&key, |_, value| condition(value)).is_some()
    }

    pub(crate) fn for_each(&self, mut visit: impl FnMut(K, &V)) {
        for entry in &self.0 {
            visit(*entry.key(), entry.value());
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn shrink_if_sparse(&self) {
        if self.0.len() < self.0.capacity() / 8 {
            self.0.shrink_to_fit();
        }
    }
}

#[derive(Default)]
struct Premixed(u64);

impl Hasher for Premixed {
    fn write(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.0 = self.0.rotate_left(8) ^ u64::from(byte);
        }
    }

    fn write_u64(&mut self, hash: u64) {
        self.0 = hash;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
