//! The library's `sync` facade, over loom's types.

mod map;
mod ref_count;

use std::cell::Cell;

pub(crate) use loom::cell::UnsafeCell;
pub(crate) use loom::sync::MutexGuard;
pub(crate) use loom::sync::atomic::{
    AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, Ordering, fence,
};

pub(crate) use self::map::Map;
pub(crate) use self::ref_count::{RefCount, explore_ref_counts};

/// What the library runs everywhere but on x86.
pub(crate) fn fence_after_rmw() {
    fence(Ordering::SeqCst);
}

loom::thread_local!(static THREAD_NUMBER: Cell<usize> = Cell::new(0));

/// The first threads have one, and the third shows the shared one at work.
pub(crate) fn own_stripe() -> Option<usize> {
    Some(THREAD_NUMBER.with(Cell::get)).filter(|&number| number < crate::sys::sizes::STRIPES)
}

pub(crate) fn set_thread_number(number: usize) {
    THREAD_NUMBER.with(|cell| cell.set(number));
}

pub(crate) fn sleep_briefly() {
    crate::explore::spin();
}

/// Yields to another thread, and runs out of patience after one try.
pub(crate) struct Backoff(Cell<bool>);

impl Backoff {
    pub(crate) fn new() -> Self {
        Self(Cell::new(false))
    }

    pub(crate) fn snooze(&self) {
        self.0.set(true);
        crate::explore::spin();
    }

    pub(crate) fn is_completed(&self) -> bool {
        self.0.get()
    }
}

#[derive(Default)]
pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap()
    }

    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.0.try_lock().ok()
    }
}

/// Creates every value at once, since loom cannot see a `OnceLock`.
pub(crate) struct LazyArray<T, const N: usize>(Vec<T>);

impl<T: Default, const N: usize> LazyArray<T, N> {
    pub(crate) fn new() -> Self {
        Self(Vec::from_iter((0..N).map(|_| T::default())))
    }

    pub(crate) fn get(&self, index: usize) -> Option<&T> {
        Some(&self.0[index])
    }

    pub(crate) fn get_or_create(&self, index: usize) -> &T {
        &self.0[index]
    }

    pub(crate) fn existing(&self) -> impl Iterator<Item = &T> {
        self.0.iter()
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &T> {
        self.0.iter()
    }
}

pub(crate) struct Condvar(loom::sync::Condvar);

impl Condvar {
    pub(crate) fn new() -> Self {
        Self(loom::sync::Condvar::new())
    }

    /// It never times out, so no timeout can make up for a lost wake-up.
    pub(crate) fn wait<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        _: Option<std::time::Duration>,
    ) -> MutexGuard<'a, T> {
        self.0.wait(guard).unwrap()
    }

    pub(crate) fn notify_one(&self) {
        self.0.notify_one();
    }
}
