//! The state word of a lane: a value with one owner at a time, which others need not wait for.
//!
//! 1. The thread that changes `OWNED` from clear to set is the owner, until it clears the bit.
//!    Only the owner touches the value. Setting the bit acquires, and clearing it releases.
//! 2. A thread that has left work for the owner sets `DIRTY`, with release ordering.
//! 3. Only the owner clears `DIRTY`, with acquire ordering, and it then makes another pass.
//! 4. A set `DIRTY` bit holds one count in [`PendingPasses`], until the pass of rule 3 has ended.

use std::mem;

use crate::sys::sizes::OWNER_PASSES_MAX;
use crate::sys::sync::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::sys::sync::{AtomicU32, AtomicUsize, Backoff, UnsafeCell};

const OWNED: u32 = 0b01;
const DIRTY: u32 = 0b10;

pub(crate) struct Owned<T> {
    state: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: by rule 1 one thread at a time reaches the value, as with a mutex.
unsafe impl<T: Send> Sync for Owned<T> {}

impl<T> Owned<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { state: AtomicU32::new(0), value: UnsafeCell::new(value) }
    }

    #[inline]
    pub(crate) fn try_own(&self) -> Option<OwnerGuard<'_, T>> {
        (self.state.fetch_or(OWNED, Acquire) & OWNED == 0).then(|| OwnerGuard(self))
    }

    /// Takes ownership, or else makes sure that the owner sees what this thread has done so far.
    #[inline]
    pub(crate) fn own_or_hand_off(
        &self,
        pending_passes: &PendingPasses,
    ) -> Option<OwnerGuard<'_, T>> {
        self.try_own().or_else(|| self.mark_dirty(pending_passes))
    }

    #[cold]
    fn mark_dirty(&self, pending_passes: &PendingPasses) -> Option<OwnerGuard<'_, T>> {
        pending_passes.begin();
        // The owner may have left since `try_own`, so this can take ownership after all.
        let before = self.state.fetch_or(OWNED | DIRTY, AcqRel);
        if before & DIRTY != 0 {
            pending_passes.end();
        }
        (before & OWNED == 0).then(|| OwnerGuard(self))
    }

    /// Waits for ownership about as long as a running owner keeps it.
    #[inline]
    pub(crate) fn own_soon(&self) -> Option<OwnerGuard<'_, T>> {
        self.try_own().or_else(|| {
            let backoff = Backoff::new();
            while self.state.load(Relaxed) & OWNED != 0 && !backoff.is_completed() {
                backoff.snooze();
            }
            self.try_own()
        })
    }

    /// Waits for ownership. It spins, so only cold paths use it.
    pub(crate) fn own(&self) -> OwnerGuard<'_, T> {
        let backoff = Backoff::new();
        loop {
            if let Some(owner) = self.try_own() {
                return owner;
            }
            while self.state.load(Relaxed) & OWNED != 0 {
                backoff.snooze();
            }
        }
    }
}

/// Proof of ownership. End it with [`finish`](Self::finish).
#[must_use]
pub(crate) struct OwnerGuard<'a, T>(&'a Owned<T>);

impl<T> OwnerGuard<'_, T> {
    #[inline]
    pub(crate) fn with<R>(&mut self, access: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: an `OwnerGuard` exists only for the thread that set `OWNED` (rule 1), and
        // `&mut self` keeps that thread from making a second reference.
        self.0.value.with_mut(|value| access(unsafe { &mut *value }))
    }

    /// Releases ownership. Returns false if other threads have left work, which then waits for the
    /// next owner.
    #[inline]
    pub(crate) fn leave(self) -> bool {
        let clean = self.release_if_clean();
        if clean {
            // The bit is clear, and `drop` would clear that of the next owner.
            mem::forget(self);
        }
        clean
    }

    #[inline]
    fn release_if_clean(&self) -> bool {
        self.0.state.compare_exchange(OWNED, 0, Release, Relaxed).is_ok()
    }

    /// Releases ownership, after one call of `pass` for each time that other threads have left
    /// work.
    ///
    /// The passes are bounded. The last one is told so, and must arrange for a later owner,
    /// because work left during it stays marked but undone.
    #[inline]
    pub(crate) fn finish(
        mut self,
        pending_passes: &PendingPasses,
        mut pass: impl FnMut(&mut T, bool),
    ) {
        for number in 1..=OWNER_PASSES_MAX {
            if self.release_if_clean() {
                // The bit is clear, and `drop` would clear that of the next owner.
                mem::forget(self);
                return;
            }
            let before = self.0.state.swap(OWNED, Acquire);
            debug_assert_eq!(before, OWNED | DIRTY, "only the owner clears a bit (rules 1 and 3)");
            self.with(|value| pass(value, number == OWNER_PASSES_MAX));
            pending_passes.end();
        }
    }
}

impl<T> Drop for OwnerGuard<'_, T> {
    fn drop(&mut self) {
        let before = self.0.state.fetch_and(!OWNED, Release);
        debug_assert!(before & OWNED != 0, "only the owner releases ownership (rule 1)");
    }
}

/// Counts work that its caller was told is done, but whose result is not yet in the ready queue.
///
/// While it is not zero, an empty ready queue does not prove that nothing is ready.
pub(crate) struct PendingPasses(AtomicUsize);

impl PendingPasses {
    pub(crate) fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    pub(crate) fn begin(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    pub(crate) fn end(&self) {
        let before = self.0.fetch_sub(1, Release);
        debug_assert!(before > 0, "a pass ended that had not begun (rule 4)");
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.0.load(Acquire) == 0
    }
}
