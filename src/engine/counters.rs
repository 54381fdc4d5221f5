//! A queue's totals, striped so that threads do not share a cache line to count.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;

use crate::rules::counters::{Counter, Tally, Watermark, Watermarks};
use crate::sys::sizes::STRIPES;
use crate::sys::sync::{LazyArray, own_stripe};
use crate::types::histogram::{BUCKETS, Histogram, bucket_of};
use crate::types::stats::Totals;

/// The buckets of the handling time follow the counts.
const FIRST_BUCKET: usize = Counter::COUNT;

struct Counts(CachePadded<[AtomicU64; FIRST_BUCKET + BUCKETS]>);

impl Default for Counts {
    fn default() -> Self {
        Self(CachePadded::new(std::array::from_fn(|_| AtomicU64::new(0))))
    }
}

pub(super) struct Counters {
    stripes: LazyArray<Counts, { STRIPES + 1 }>,
    watermarks: [AtomicU64; 4],
}

/// The counts that the current thread adds to.
#[derive(Clone, Copy)]
pub(super) struct Stripe<'a> {
    counts: &'a Counts,
    is_shared: bool,
}

impl Stripe<'_> {
    /// Returns a number that rises with each call on this thread.
    #[inline(always)]
    pub(super) fn add(self, counter: Counter, amount: u64) -> u64 {
        self.add_at(counter as usize, amount)
    }

    #[inline(always)]
    fn add_at(self, place: usize, amount: u64) -> u64 {
        let count = &self.counts.0[place];
        if self.is_shared {
            return count.fetch_add(amount, Relaxed);
        }
        let before = count.load(Relaxed);
        count.store(before.wrapping_add(amount), Relaxed);
        before
    }

    /// Counts an ack in time, which came `micros` after its receive.
    #[inline(always)]
    pub(super) fn count_ack(self, micros: u64) {
        // The branch is repeated so that the usual case takes it once, and not for each count.
        let count = |stripe: Self| {
            stripe.add(Counter::Acked, 1);
            stripe.time_handling(micros);
        };
        if self.is_shared { count(self) } else { count(Self { is_shared: false, ..self }) }
    }

    #[inline(always)]
    pub(super) fn time_handling(self, micros: u64) {
        self.add(Counter::HandlingMicros, micros);
        self.add_at(FIRST_BUCKET + bucket_of(micros), 1);
    }
}

impl Counters {
    pub(super) fn new() -> Self {
        Self { stripes: LazyArray::new(), watermarks: Default::default() }
    }

    #[inline(always)]
    pub(super) fn stripe(&self) -> Stripe<'_> {
        match own_stripe() {
            Some(own) => Stripe { counts: self.stripes.get_or_create(own), is_shared: false },
            None => Stripe { counts: self.stripes.get_or_create(STRIPES), is_shared: true },
        }
    }

    /// As [`Stripe::add`].
    #[inline]
    pub(super) fn add(&self, counter: Counter, amount: u64) -> u64 {
        self.stripe().add(counter, amount)
    }

    /// A number that rises by what this thread adds to `counter`.
    pub(super) fn own(&self, counter: Counter) -> u64 {
        self.add(counter, 0)
    }

    pub(super) fn sum(&self, counter: Counter) -> u64 {
        self.sum_at(counter as usize)
    }

    fn sum_at(&self, place: usize) -> u64 {
        self.stripes
            .existing()
            .map(|stripe| stripe.0[place].load(Relaxed))
            .fold(0, u64::wrapping_add)
    }

    pub(super) fn handling_time(&self) -> Histogram {
        Histogram {
            counts: std::array::from_fn(|bucket| self.sum_at(FIRST_BUCKET + bucket)),
            total_micros: self.sum(Counter::HandlingMicros),
        }
    }

    pub(super) fn raise(&self, mark: Watermark, micros: u64) {
        self.watermarks[mark as usize].fetch_max(micros, Relaxed);
    }

    pub(super) fn watermarks(&self) -> Watermarks {
        Watermarks(self.watermarks.each_ref().map(|mark| mark.load(Relaxed)))
    }

    pub(super) fn clear_watermarks(&self) {
        Watermark::OF_LEASES
            .into_iter()
            .for_each(|mark| self.watermarks[mark as usize].store(0, Relaxed));
    }

    pub(super) fn totals(&self, recovered: u64, sent: u64) -> Totals {
        Totals { recovered, sent, ..Totals::from_counters(|counter| self.sum(counter)) }
    }
}

impl Tally for &Counters {
    fn count(&mut self, counter: Counter) {
        self.add(counter, 1);
    }

    fn time_handling(&mut self, micros: u64) {
        self.stripe().time_handling(micros);
    }

    fn raise(&mut self, mark: Watermark, micros: u64) {
        Counters::raise(self, mark, micros);
    }
}
