//! Every concurrency primitive that `atomic`, `engine` and the journal's group commit use.
//!
//! The `loom-tests` crate mounts those modules over its own version of this file.

mod stripe;

use std::hash::{BuildHasherDefault, Hash, Hasher};
use std::sync::PoisonError;
use std::time::Duration;

use dashmap::{DashMap, Entry};

pub(crate) use self::stripe::own_stripe;

pub(crate) use crossbeam_queue::SegQueue;
pub(crate) use crossbeam_utils::Backoff;
pub(crate) use std::sync::MutexGuard;
pub(crate) use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, Ordering, fence};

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

/// `UnsafeCell` with loom's interface, which makes the extent of each access visible.
pub(crate) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(std::cell::UnsafeCell::new(value))
    }

    #[inline]
    pub(crate) fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
        access(self.0.get())
    }
}

/// A mutex without poisoning: no user code runs while one of ours guards a half-made change.
#[derive(Default)]
pub(crate) struct Mutex<T>(std::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(std::sync::Mutex::new(value))
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(guard) => Some(guard),
            Err(std::sync::TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(std::sync::TryLockError::WouldBlock) => None,
        }
    }
}

pub(crate) struct Condvar(std::sync::Condvar);

impl Condvar {
    pub(crate) fn new() -> Self {
        Self(std::sync::Condvar::new())
    }

    /// Waits for a notification, for ever if the timeout is `None`. Wake-ups may be spurious.
    pub(crate) fn wait<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        timeout: Option<Duration>,
    ) -> MutexGuard<'a, T> {
        match timeout {
            None => self.0.wait(guard).unwrap_or_else(PoisonError::into_inner),
            Some(time) => {
                self.0.wait_timeout(guard, time).unwrap_or_else(PoisonError::into_inner).0
            }
        }
    }

    pub(crate) fn notify_one(&self) {
        self.0.notify_one();
    }
}

/// A concurrent map whose keys hash to one `u64` that is already well mixed.
pub(crate) struct Map<K, V>(DashMap<K, V, BuildHasherDefault<Premixed>>);

impl<K: Copy + Ord + Hash, V: Clone> Map<K, V> {
    pub(crate) fn new() -> Self {
        // The directory splits keys over many maps, so each needs only dashmap's minimum.
        Self(DashMap::with_hasher_and_shard_amount(BuildHasherDefault::new(), 2))
    }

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
