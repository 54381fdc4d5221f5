//! The state word of a lane: a value with one owner at a time, which others need not wait for.
//!
//! 1. The thread that changes `OWNED` from clear to set is the owner, until it clears the bit.
//!    Only the owner touches the value. Setting the bit acquires, and clearing it releases.
//! 2. A thread that has left work for the owner sets `DIRTY`, with release ordering.
//! 3. Only the owner clears `DIRTY`, with acquire ordering, and it then makes another pass.
//! 4. A set `DIRTY` bit holds one count in [`PendingPasses`], until the pass of rule 3 has ended.
//! 5. The thread that sets `SENDING` is the lane's only sender until it clears the bit. It may take
//!    ownership too if that is free, and never waits for it.
//! 6. A sender that sets `RETIRED` is the last, and never clears `SENDING`.
//! 7. Above those bits is the lane's weight, so that the usual send and ack change it as they leave.
//!    Only a sender adds to it.

use std::mem;

use crate::sys::sizes::OWNER_PASSES_MAX;
use crate::sys::sync::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use crate::sys::sync::{AtomicU64, AtomicUsize, Backoff, UnsafeCell, fence_after_rmw};

const OWNED: u64 = 0b0001;
const DIRTY: u64 = 0b0010;
const SENDING: u64 = 0b0100;
const RETIRED: u64 = 0b1000;
const WEIGHT_UNIT: u64 = 0b1_0000;

#[repr(C)]
pub(crate) struct Owned<T> {
    state: AtomicU64,
    value: UnsafeCell<T>,
}

// SAFETY: by rule 1 one thread at a time reaches the value, as with a mutex.
unsafe impl<T: Send> Sync for Owned<T> {}

impl<T> Owned<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { state: AtomicU64::new(0), value: UnsafeCell::new(value) }
    }

    /// Only a sender can rely on it not to rise.
    #[inline(always)]
    pub(crate) fn weight(&self) -> u64 {
        self.state.load(Acquire) / WEIGHT_UNIT
    }

    /// Ends with a full barrier, so the caller can go on to look for parked senders.
    #[inline]
    pub(crate) fn remove_weight(&self, weight: u64) {
        self.state.fetch_sub(weight * WEIGHT_UNIT, SeqCst);
        fence_after_rmw();
    }

    #[inline]
    pub(crate) fn try_own(&self) -> Option<OwnerGuard<'_, T>> {
        let before = self.state.fetch_or(OWNED, Acquire);
        (before & OWNED == 0).then(|| OwnerGuard { owned: self, before })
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
        (before & OWNED == 0).then(|| OwnerGuard { owned: self, before })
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

    /// Keeps other senders out and takes ownership, in one step, if the lane is wholly free.
    #[inline(always)]
    pub(crate) fn try_send_and_own(&self) -> Option<SenderGuard<'_, T>> {
        let (free, bits) = (self.state.load(Relaxed) & !(WEIGHT_UNIT - 1), SENDING | OWNED);
        let is_free = self.state.compare_exchange(free, free | bits, Acquire, Relaxed).is_ok();
        is_free.then(|| SenderGuard { owned: self, bits })
    }

    /// Waits for other senders. `None` if the lane has retired.
    #[inline]
    pub(crate) fn lock_senders(&self) -> Option<SenderGuard<'_, T>> {
        let backoff = Backoff::new();
        loop {
            let mut state = self.state.fetch_or(SENDING, Acquire);
            if state & SENDING == 0 {
                return Some(SenderGuard { owned: self, bits: SENDING });
            }
            while state & (SENDING | RETIRED) == SENDING {
                backoff.snooze();
                state = self.state.load(Relaxed);
            }
            if state & RETIRED != 0 {
                return None;
            }
        }
    }
}

/// Keeps other senders out. End it with [`leave`](Self::leave).
#[must_use]
pub(crate) struct SenderGuard<'a, T> {
    owned: &'a Owned<T>,
    /// The bits that this guard has set.
    bits: u64,
}

impl<T> SenderGuard<'_, T> {
    #[inline]
    fn is_owner(&self) -> bool {
        self.bits & OWNED != 0
    }

    /// Adds the weight of a message that an owner may see before this sender leaves.
    #[inline]
    pub(crate) fn add_weight(&self, weight: u64) {
        self.owned.state.fetch_add(weight * WEIGHT_UNIT, Relaxed);
    }

    /// Takes ownership if it is free, and returns whether this sender has it.
    #[inline]
    pub(crate) fn try_own(&mut self) -> bool {
        if !self.is_owner() && self.owned.state.fetch_or(OWNED, Acquire) & OWNED == 0 {
            self.bits |= OWNED;
        }
        self.is_owner()
    }

    /// Runs `access` if this sender is the owner too.
    #[inline(always)]
    pub(crate) fn if_owner<R>(&mut self, access: impl FnOnce(&mut T) -> R) -> Option<R> {
        if !self.is_owner() {
            return None;
        }
        // SAFETY: this guard has set `OWNED` (rule 1), and `&mut self` keeps its thread from making
        // a second reference.
        Some(self.owned.value.with_mut(
            #[inline(always)]
            |value| access(unsafe { &mut *value }),
        ))
    }

    /// Adds `weight`, and lets other senders in. Returns false if this one was the owner and other
    /// threads have left work, which then waits for the next owner.
    #[inline]
    pub(crate) fn leave(self, weight: u64) -> bool {
        let (change, was_owner) = ((weight * WEIGHT_UNIT).wrapping_sub(self.bits), self.is_owner());
        let before = self.owned.state.fetch_add(change, Release);
        mem::forget(self);
        !was_owner || before & DIRTY == 0
    }

    /// Keeps senders out for good.
    pub(crate) fn retire(self) {
        self.owned.state.fetch_add(RETIRED - (self.bits & OWNED), Release);
        mem::forget(self);
    }
}

impl<T> Drop for SenderGuard<'_, T> {
    fn drop(&mut self) {
        self.owned.state.fetch_sub(self.bits, Release);
    }
}

/// Proof of ownership. End it with [`finish`](Self::finish).
#[must_use]
pub(crate) struct OwnerGuard<'a, T> {
    owned: &'a Owned<T>,
    /// The word as this owner found it, and so probably as it will leave it.
    before: u64,
}

impl<T> OwnerGuard<'_, T> {
    #[inline(always)]
    pub(crate) fn with<R>(&mut self, access: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: an `OwnerGuard` exists only for the thread that set `OWNED` (rule 1), and
        // `&mut self` keeps that thread from making a second reference.
        self.owned.value.with_mut(
            #[inline(always)]
            |value| access(unsafe { &mut *value }),
        )
    }

    /// Releases ownership, in one step with [`Owned::remove_weight`]. Returns false if other threads
    /// have left work, which then waits for the next owner.
    #[inline]
    pub(crate) fn leave(self, weight: u64) -> bool {
        let before = self.owned.state.fetch_sub(weight * WEIGHT_UNIT + OWNED, SeqCst);
        fence_after_rmw();
        // The bit is clear, and `drop` would clear that of the next owner.
        mem::forget(self);
        before & DIRTY == 0
    }

    #[inline]
    fn release_if_clean(&self) -> bool {
        let mut state = self.before & !DIRTY | OWNED;
        while let Err(current) =
            self.owned.state.compare_exchange(state, state - OWNED, Release, Relaxed)
        {
            if current & DIRTY != 0 {
                return false;
            }
            state = current;
        }
        true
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
            let before = self.owned.state.fetch_sub(DIRTY, Acquire);
            debug_assert!(before & DIRTY != 0, "only the owner clears the bit (rule 3)");
            self.with(|value| pass(value, number == OWNER_PASSES_MAX));
            pending_passes.end();
        }
    }
}

impl<T> Drop for OwnerGuard<'_, T> {
    fn drop(&mut self) {
        let before = self.owned.state.fetch_and(!OWNED, Release);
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
