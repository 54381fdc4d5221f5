//! The allocation of a message: a value, the count of its references, and a link for the inbox.
//!
//! It differs from an `Arc` in that the usual receive and ack change the count with a plain store.
//!
//! 1. The count is the number of [`Shared`] and [`Lent`] references, and is one for a box.
//! 2. Only a `Shared` makes a reference. So a thread that has each `Shared` of a node to itself,
//!    and keeps each `Lent` from being dropped, is the only one that can change the count.
//! 3. Giving up a reference releases, and finding that one has the last acquires.

use std::hint::cold_path;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};

use crate::sys::prefetch::Address;
use crate::sys::sync::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::sys::sync::{RefCount, UnsafeCell};

pub(crate) struct Linked<T> {
    references: RefCount,
    pub(super) next: UnsafeCell<*mut Linked<T>>,
    value: T,
}

// SAFETY: the link is never followed outside the inbox, so only `T` matters.
unsafe impl<T: Send> Send for Linked<T> {}
// SAFETY: by the inbox's rule 2 the link is never shared, so only `T` matters.
unsafe impl<T: Sync> Sync for Linked<T> {}

impl<T> Linked<T> {
    #[inline]
    pub(crate) fn new(value: T) -> Box<Self> {
        Box::new(Self::unlinked(value))
    }

    #[inline(always)]
    pub(super) fn unlinked(value: T) -> Self {
        Self { references: RefCount::new(1), next: UnsafeCell::new(ptr::null_mut()), value }
    }

    pub(crate) fn into_value(self) -> T {
        self.value
    }

    #[inline(always)]
    pub(crate) fn shareable(self: Box<Self>) -> Shared<T> {
        Shared(NonNull::from(Box::leak(self)))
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

/// A counted reference to a node.
pub(crate) struct Shared<T>(NonNull<Linked<T>>);

// SAFETY: as with an `Arc`, any holder reads the value, and any may drop it.
unsafe impl<T: Send + Sync> Send for Shared<T> {}
// SAFETY: as above, since a borrower can clone it.
unsafe impl<T: Send + Sync> Sync for Shared<T> {}

impl<T> Shared<T> {
    #[inline(always)]
    fn node(&self) -> &Linked<T> {
        // SAFETY: this reference is counted, so the node is alive and is not in a box (rule 1).
        unsafe { self.0.as_ref() }
    }

    #[inline(always)]
    pub(crate) fn address(&self) -> Address {
        Address(self.0.addr().get())
    }

    /// Makes a reference, with a plain store if it is the second.
    #[inline(always)]
    pub(crate) fn lend(&mut self) -> Lent<T> {
        let (node, references) = (self.0, &self.node().references);
        if references.load(Acquire) != 1 {
            cold_path();
            return self.clone().into();
        }
        references.store(2, Relaxed);
        Lent(Self(node))
    }

    /// Drops this reference, with a plain store if `lent` is the only other.
    #[inline(always)]
    pub(crate) fn leave_to(self, lent: &Lent<T>) {
        let references = &lent.0.node().references;
        if self.0 != lent.0.0 || references.load(Acquire) != 2 {
            return self.drop_out_of_line();
        }
        std::mem::forget(self);
        references.store(1, Release);
    }

    /// Takes the reference by value, so that it can stay in a register on the usual path.
    #[cold]
    #[inline(never)]
    fn drop_out_of_line(self) {}

    #[inline(always)]
    fn into_unique(self) -> Option<Box<Linked<T>>> {
        if self.node().references.load(Acquire) != 1 {
            self.drop_out_of_line();
            return None;
        }
        // SAFETY: the node came from a box, and its one reference ends here (rules 1 to 3).
        Some(unsafe { Box::from_raw(ManuallyDrop::new(self).0.as_ptr()) })
    }
}

impl<T> Clone for Shared<T> {
    #[inline]
    fn clone(&self) -> Self {
        // No reference is ever leaked, so the count cannot overflow.
        self.node().references.fetch_add(1, Relaxed);
        Self(self.0)
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        self.node()
    }
}

impl<T> Drop for Shared<T> {
    #[inline]
    fn drop(&mut self) {
        if self.node().references.fetch_sub(1, AcqRel) == 1 {
            // SAFETY: the node came from a box, and this was its last reference (rules 1 and 3).
            drop(unsafe { Box::from_raw(self.0.as_ptr()) });
        }
    }
}

/// A counted reference from which no other can be made.
pub(crate) struct Lent<T>(Shared<T>);

impl<T> Lent<T> {
    #[inline(always)]
    pub(crate) fn is(&self, node: &Shared<T>) -> bool {
        self.0.0 == node.0
    }

    /// Drops this reference. If it is the only one, that gives the node.
    #[inline(always)]
    pub(crate) fn into_unique(self) -> Option<Box<Linked<T>>> {
        self.0.into_unique()
    }
}

impl<T> From<Shared<T>> for Lent<T> {
    #[inline(always)]
    fn from(node: Shared<T>) -> Self {
        Self(node)
    }
}

impl<T> Deref for Lent<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}
