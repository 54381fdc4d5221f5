//! A queue's totals, striped so that threads do not share a cache line to count.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;

use crate::rules::counters::{Counter, Tally, Watermark, Watermarks};
use crate::sys::sizes::STRIPES;
use crate::sys::sync::own_stripe;
use crate::types::histogram::{BUCKETS, Histogram, bucket_of};
use crate::types::stats::Totals;

/// The buckets of the handling time follow the counts.
const FIRST_BUCKET: usize = Counter::COUNT;

pub(super) struct Counters {
    stripes: [CachePadded<[AtomicU64; FIRST_BUCKET + BUCKETS]>; STRIPES + 1],
    watermarks: [AtomicU64; 4],
}

impl Counters {
    pub(super) fn new() -> Self {
        let stripe = |_| CachePadded::new(std::array::from_fn(|_| AtomicU64::new(0)));
        Self { stripes: std::array::from_fn(stripe), watermarks: Default::default() }
    }

    /// Returns a number that rises with each call on this thread.
    #[inline]
    pub(super) fn add(&self, count: Counter, amount: u64) -> u64 {
        self.add_at(count as usize, amount)
    }

    #[inline]
    fn add_at(&self, place: usize, amount: u64) -> u64 {
        let Some(stripe) = own_stripe() else {
            return self.stripes[STRIPES][place].fetch_add(amount, Relaxed);
        };
        let own = &self.stripes[stripe][place];
        let before = own.load(Relaxed);
        own.store(before.wrapping_add(amount), Relaxed);
        before
    }

    /// A number that rises by what this thread adds to `count`.
    pub(super) fn own(&self, count: Counter) -> u64 {
        self.add(count, 0)
    }

    fn sum_at(&self, place: usize) -> u64 {
        self.stripes.iter().map(|stripe| stripe[place].load(Relaxed)).fold(0, u64::wrapping_add)
    }

    #[inline]
    pub(super) fn time_handling(&self, micros: u64) {
        self.add(Counter::HandlingMicros, micros);
        self.add_at(FIRST_BUCKET + bucket_of(micros), 1);
    }

    pub(super) fn handling_time(&self) -> Histogram {
        Histogram {
            counts: std::array::from_fn(|bucket| self.sum_at(FIRST_BUCKET + bucket)),
            total_micros: self.sum_at(Counter::HandlingMicros as usize),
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
        Totals { recovered, sent, ..Totals::from_counters(|counter| self.sum_at(counter as usize)) }
    }
}

impl Tally for &Counters {
    fn count(&mut self, counter: Counter) {
        self.add(counter, 1);
    }

    fn time_handling(&mut self, micros: u64) {
        Counters::time_handling(self, micros);
    }

    fn raise(&mut self, mark: Watermark, micros: u64) {
        Counters::raise(self, mark, micros);
    }
}
