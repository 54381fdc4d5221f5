//! The inbox of a lane: a Treiber stack that is only ever emptied whole, so it has no ABA problem.
//!
//! The link shares the value's allocation, and that allocation is what the lane goes on to keep.
//!
//! 1. Every pointer in the list came from `Box::into_raw` in `push`, and owns that box.
//! 2. A node's link belongs to the pushing thread until its compare-and-swap succeeds, which
//!    releases, and then to the thread whose swap takes the list, which acquires.

use std::marker::PhantomData;
use std::ptr;

use super::{Linked, Shared};
use crate::sys::sync::AtomicPtr;
use crate::sys::sync::Ordering::{Acquire, Relaxed, Release};

/// Sets the link of `node` and returns the old one.
///
/// # Safety
///
/// `node` is alive by rule 1, and its link belongs to the caller by rule 2.
unsafe fn relink<T>(node: *mut Linked<T>, next: *mut Linked<T>) -> *mut Linked<T> {
    // SAFETY: the caller vouches for the node and for sole access to its link.
    unsafe { (*node).next.with_mut(|link| link.replace(next)) }
}

pub(crate) struct Inbox<T> {
    newest: AtomicPtr<Linked<T>>,
    /// Makes the inbox `Send` and `Sync` only if its nodes can pass between threads.
    nodes: PhantomData<Shared<T>>,
}

impl<T> Inbox<T> {
    pub(crate) fn new() -> Self {
        Self { newest: AtomicPtr::new(ptr::null_mut()), nodes: PhantomData }
    }

    #[inline]
    pub(crate) fn push(&self, node: Box<Linked<T>>) {
        let node = Box::into_raw(node);
        let mut newest = self.newest.load(Relaxed);
        loop {
            // SAFETY: the node is ours alone and is not published yet (rules 1 and 2).
            unsafe { relink(node, newest) };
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
    pub(crate) fn drain(&self, mut take: impl FnMut(Shared<T>)) {
        let mut newest = self.newest.swap(ptr::null_mut(), Acquire);
        let mut oldest = ptr::null_mut();
        while !newest.is_null() {
            // SAFETY: the swap made the whole list ours (rule 2).
            let older = unsafe { relink(newest, oldest) };
            (oldest, newest) = (newest, older);
        }
        while !oldest.is_null() {
            // SAFETY: the list is still ours (rule 2), and the node is alive until the next line.
            let newer = unsafe { relink(oldest, ptr::null_mut()) };
            // SAFETY: this takes over the list's box (rule 1).
            take(unsafe { Box::from_raw(oldest) }.shareable());
            oldest = newer;
        }
    }
}

impl<T> Drop for Inbox<T> {
    fn drop(&mut self) {
        self.drain(drop);
    }
}
