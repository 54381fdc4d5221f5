//! The real lock of a thread's cache, which is refused unless the model is one of the caches.
//!
//! The others then take the path of a thread that has no cache, and need far fewer executions.

use std::cell::Cell;

use crate::lock_free::{self, TryLockGuard};

thread_local!(static USES_CACHES: Cell<bool> = const { Cell::new(false) });

pub(crate) fn use_caches(uses: bool) {
    USES_CACHES.set(uses);
}

#[derive(Default)]
pub(crate) struct TryLock<T>(lock_free::TryLock<T>);

impl<T> TryLock<T> {
    pub(crate) fn try_lock(&self) -> Option<TryLockGuard<'_, T>> {
        USES_CACHES.get().then(|| self.0.try_lock()).flatten()
    }

    pub(crate) fn lock(&self) -> TryLockGuard<'_, T> {
        self.0.lock()
    }
}
