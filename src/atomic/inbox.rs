//! The inbox of a lane: a Treiber stack that is only ever emptied whole, so it has no ABA problem.
//!
//! The link shares the value's allocation, and that allocation is what the lane goes on to keep.
//!
//! 1. Every pointer in the list came from `Arc::into_raw` in `push`, and owns that one reference.
//! 2. A node's link belongs to the pushing thread until its compare-and-swap succeeds, which
//!    releases, and then to the thread whose swap takes the list, which acquires.
//! 3. `push` takes a node that nobody else has, so no node is ever in a list twice.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr;

use triomphe::{Arc, UniqueArc};

use crate::sys::sync::Ordering::{Acquire, Relaxed, Release};
use crate::sys::sync::{AtomicPtr, UnsafeCell};

// With no weak count, freeing a node takes one atomic operation fewer.

/// A value that can pass through an [`Inbox`].
pub(crate) struct Linked<T> {
    next: UnsafeCell<*mut Linked<T>>,
    value: T,
}

// SAFETY: the link is never followed outside the inbox, so only `T` matters.
unsafe impl<T: Send> Send for Linked<T> {}
// SAFETY: by rule 2 the link is never shared, so only `T` matters.
unsafe impl<T: Sync> Sync for Linked<T> {}

impl<T> Linked<T> {
    #[inline]
    pub(crate) fn new(value: T) -> UniqueArc<Self> {
        UniqueArc::new(Self::unlinked(value))
    }

    pub(crate) fn into_value(node: UniqueArc<Self>) -> T {
        UniqueArc::into_inner(node).value
    }

    #[inline(always)]
    pub(super) fn unlinked(value: T) -> Self {
        Self { next: UnsafeCell::new(ptr::null_mut()), value }
    }

    /// Sets the link of `node` and returns the old one.
    ///
    /// # Safety
    ///
    /// `node` is alive by rule 1, and its link belongs to the caller by rule 2.
    unsafe fn relink(node: *mut Self, next: *mut Self) -> *mut Self {
        // SAFETY: the caller vouches for the node and for sole access to its link.
        unsafe { (*node).next.with_mut(|link| link.replace(next)) }
    }
}

impl<T> Deref for Linked<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Linked<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

pub(crate) struct Inbox<T> {
    newest: AtomicPtr<Linked<T>>,
    /// Makes the inbox `Send` and `Sync` exactly when what it holds is.
    nodes: PhantomData<Arc<Linked<T>>>,
}

impl<T> Inbox<T> {
    pub(crate) fn new() -> Self {
        Self { newest: AtomicPtr::new(ptr::null_mut()), nodes: PhantomData }
    }

    #[inline]
    pub(crate) fn push(&self, node: UniqueArc<Linked<T>>) {
        let node = Arc::into_raw(node.shareable()).cast_mut();
        let mut newest = self.newest.load(Relaxed);
        loop {
            // SAFETY: the node is ours alone and is not published yet (rules 1 to 3).
            unsafe { Linked::relink(node, newest) };
            match self.newest.compare_exchange(newest, node, Release, Relaxed) {
                Ok(_) => return,
                Err(current) => newest = current,
            }
        }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.newest.load(Relaxed).is_null()
    }

    /// Takes everything pushed so far, oldest first.
    #[inline]
    pub(crate) fn drain(&self, mut take: impl FnMut(Arc<Linked<T>>)) {
        let mut newest = self.newest.swap(ptr::null_mut(), Acquire);
        let mut oldest = ptr::null_mut();
        while !newest.is_null() {
            // SAFETY: the swap made the whole list ours (rule 2).
            let older = unsafe { Linked::relink(newest, oldest) };
            (oldest, newest) = (newest, older);
        }
        while !oldest.is_null() {
            // SAFETY: the list is still ours (rule 2), and the node is alive until the next line.
            let newer = unsafe { Linked::relink(oldest, ptr::null_mut()) };
            // SAFETY: this takes over the list's reference (rule 1), once (rule 3).
            take(unsafe { Arc::from_raw(oldest) });
            oldest = newer;
        }
    }
}

impl<T> Drop for Inbox<T> {
    fn drop(&mut self) {
        self.drain(drop);
    }
}
