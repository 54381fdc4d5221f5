//! A lock that its usual thread only ever tries. Nobody parks on it, so a plain store releases it.

use crate::sys::sync::Ordering::{Acquire, Relaxed, Release};
use crate::sys::sync::{AtomicBool, Backoff, UnsafeCell};

pub(crate) struct TryLock<T> {
    is_locked: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: one thread at a time reaches the value, as with a mutex.
unsafe impl<T: Send> Sync for TryLock<T> {}

impl<T: Default> Default for TryLock<T> {
    fn default() -> Self {
        Self { is_locked: AtomicBool::new(false), value: UnsafeCell::new(T::default()) }
    }
}

impl<T> TryLock<T> {
    #[inline(always)]
    pub(crate) fn try_lock(&self) -> Option<TryLockGuard<'_, T>> {
        self.is_locked
            .compare_exchange(false, true, Acquire, Relaxed)
            .ok()
            .map(|_| TryLockGuard(self))
    }

    /// Waits for the lock. It spins, so only cold paths use it.
    pub(crate) fn lock(&self) -> TryLockGuard<'_, T> {
        let backoff = Backoff::new();
        loop {
            match self.try_lock() {
                Some(guard) => return guard,
                None => backoff.snooze(),
            }
        }
    }
}

pub(crate) struct TryLockGuard<'a, T>(&'a TryLock<T>);

impl<T> TryLockGuard<'_, T> {
    #[inline(always)]
    pub(crate) fn get(&mut self) -> &mut T {
        // SAFETY: a guard exists only for the thread that set the flag, which acquired, and
        // `&mut self` keeps that thread from making a second reference.
        self.0.value.with_mut(|value| unsafe { &mut *value })
    }
}

impl<T> Drop for TryLockGuard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.is_locked.store(false, Release);
    }
}
