//! Gives each running thread a stripe of its own, so that it counts with a plain store.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sys::sizes::STRIPES;

/// One bit for each stripe. Its ordering passes a stripe's contents on to the next thread.
static TAKEN: AtomicU64 = AtomicU64::new(0);
const _: () = assert!(STRIPES <= u64::BITS as usize);

const UNASSIGNED: usize = usize::MAX;

thread_local! {
    /// This cell has no destructor, which makes it cheap to read, and readable from other
    /// destructors.
    static STRIPE: Cell<usize> = const { Cell::new(UNASSIGNED) };
    static RETURN: ReturnAtExit = const { ReturnAtExit };
}

/// A number below `STRIPES` that no other running thread has, or `None` if they were all taken.
#[inline]
pub(crate) fn own_stripe() -> Option<usize> {
    match STRIPE.get() {
        stripe if stripe < STRIPES => Some(stripe),
        UNASSIGNED => assign(),
        _ => None,
    }
}

#[cold]
fn assign() -> Option<usize> {
    let first_free = |taken: u64| Some(taken.trailing_ones() as usize).filter(|&bit| bit < STRIPES);
    let claim = |taken: u64| first_free(taken).map(|bit| taken | 1 << bit);
    let stripe = RETURN.try_with(|_| TAKEN.fetch_update(Acquire, Relaxed, claim).ok()).ok();
    let stripe = stripe.flatten().and_then(first_free);
    STRIPE.set(stripe.unwrap_or(STRIPES));
    stripe
}

struct ReturnAtExit;

impl Drop for ReturnAtExit {
    fn drop(&mut self) {
        let stripe = STRIPE.replace(STRIPES);
        if stripe < STRIPES {
            TAKEN.fetch_and(!(1 << stripe), Release);
        }
    }
}
