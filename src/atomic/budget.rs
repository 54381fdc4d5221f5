//! An exact limit that takers and givers enforce without sharing a cache line.
//!
//! Use is the difference of two totals that only rise. Givers add to a stripe of their own. A
//! taker compares with a cached sum of the stripes, and adds them up again only when that looks
//! too small. The closed flag lives in the taken total, so a close and a take cannot disagree.

use std::sync::Arc;

use crossbeam_utils::CachePadded;

use crate::sys::sizes::STRIPES;
use crate::sys::sync::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use crate::sys::sync::{AtomicU64, LazyArray, fence, own_stripe};

const CLOSED: u64 = 1 << 63;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Denied {
    Full,
    Closed,
}

pub(crate) struct Budget {
    taken: AtomicU64,
    /// A past sum of `returned`, so never more than the present one.
    returned_cached: AtomicU64,
    returned: Returns,
}

/// The givers' side of a budget. A clone lets them stay off the takers' cache line altogether.
#[derive(Clone)]
pub(crate) struct Returns(Arc<LazyArray<CachePadded<AtomicU64>, { STRIPES + 1 }>>);

impl Returns {
    /// The stripe that the current thread gives back to.
    #[inline(always)]
    pub(crate) fn stripe(&self) -> ReturnsStripe<'_> {
        match own_stripe() {
            Some(own) => ReturnsStripe { total: self.0.get_or_create(own), is_shared: false },
            None => ReturnsStripe { total: self.0.get_or_create(STRIPES), is_shared: true },
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct ReturnsStripe<'a> {
    total: &'a AtomicU64,
    is_shared: bool,
}

impl ReturnsStripe<'_> {
    /// Gives back `amount` with no barrier. The caller needs one before it looks for parked takers.
    #[inline(always)]
    pub(crate) fn add(self, amount: u64) {
        if self.is_shared {
            self.total.fetch_add(amount, Release);
        } else {
            self.total.store(self.total.load(Relaxed) + amount, Release);
        }
    }
}

impl Budget {
    pub(crate) fn new() -> Self {
        Self {
            taken: AtomicU64::new(0),
            returned_cached: AtomicU64::new(0),
            returned: Returns(Arc::new(LazyArray::new())),
        }
    }

    #[inline(always)]
    pub(crate) fn take(&self, amount: u64, limit: u64) -> Result<(), Denied> {
        let (returned, taken) = (self.returned_cached.load(Acquire), self.taken.load(Relaxed));
        let fits = taken & CLOSED == 0 && (taken + amount).wrapping_sub(returned) <= limit;
        if fits && self.taken.compare_exchange(taken, taken + amount, Relaxed, Relaxed).is_ok() {
            return Ok(());
        }
        self.take_slowly(amount, limit)
    }

    #[inline(never)]
    fn take_slowly(&self, amount: u64, limit: u64) -> Result<(), Denied> {
        let mut returned = self.returned_cached.load(Acquire);
        // Acquire, so that a taker who is denied sees why the budget was closed.
        let mut taken = self.taken.load(Acquire);
        loop {
            if taken & CLOSED != 0 {
                return Err(Denied::Closed);
            }
            if (taken + amount).saturating_sub(returned) > limit {
                returned = self.sum_returned();
                self.returned_cached.store(returned, Release);
                if (taken + amount).saturating_sub(returned) > limit {
                    return Err(Denied::Full);
                }
            }
            match self.taken.compare_exchange(taken, taken + amount, Relaxed, Acquire) {
                Ok(_) => return Ok(()),
                Err(current) => taken = current,
            }
        }
    }

    /// Ends with a full barrier, so the caller can go on to look for parked takers.
    pub(crate) fn give_back(&self, amount: u64) {
        self.returned.stripe().add(amount);
        fence(SeqCst);
    }

    pub(crate) fn returns(&self) -> Returns {
        self.returned.clone()
    }

    pub(crate) fn close(&self) {
        self.taken.fetch_or(CLOSED, AcqRel);
    }

    pub(crate) fn used(&self) -> u64 {
        let returned = self.sum_returned();
        (self.taken.load(Acquire) & !CLOSED).saturating_sub(returned)
    }

    /// Whether nothing is in use, and nothing ever will be.
    pub(crate) fn is_closed_and_unused(&self) -> bool {
        let taken = self.taken.load(Acquire);
        taken & CLOSED != 0 && taken & !CLOSED == self.sum_returned()
    }

    fn sum_returned(&self) -> u64 {
        self.returned.0.existing().map(|stripe| stripe.load(Acquire)).sum()
    }
}
