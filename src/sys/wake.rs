//! Waking tasks.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Waker;

/// A waker that panics is not the caller's fault, and must not cut short what the caller owes others.
pub(crate) fn wake_each(wakers: impl IntoIterator<Item = Waker>) {
    for waker in wakers {
        // The panic hook has already reported any panic.
        let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
    }
}
