//! A queue's totals, striped so that threads do not share a cache line to count.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_utils::CachePadded;

use crate::histogram::{BUCKETS, Histogram, bucket_of};
use crate::sizes::STRIPES;
use crate::stats::Totals;
use crate::sync::own_stripe;
use crate::time::Time;

#[derive(Clone, Copy)]
pub(super) enum Count {
    SentBytes,
    Duplicates,
    Received,
    Redelivered,
    /// Receives that were undone, because their caller had gone.
    Rescinded,
    RescindedRedeliveries,
    Acked,
    LeasesExpired,
    LateAcks,
    DeadLettered,
    Redriven,
    Purged,
    ExpiredByRetention,
    HistoryEvicted,
    EmptyReceives,
    HandlingMicros,
}

/// The buckets of the handling time follow the counts.
const FIRST_BUCKET: usize = Count::HandlingMicros as usize + 1;

/// A highest value in microseconds, which tells present trouble from past. A change of the
/// visibility timeout clears those about leases. PostgreSQL stores the numbers.
#[derive(Clone, Copy)]
pub(crate) enum Mark {
    LastExpiry = 0,
    LastLateAck = 1,
    SlowestLateAck = 2,
    LastRetentionDrop = 3,
}

impl Mark {
    pub(crate) const OF_LEASES: [Self; 3] =
        [Self::LastExpiry, Self::LastLateAck, Self::SlowestLateAck];

    /// What an ack raises that comes after its lease has run out.
    pub(crate) fn of_late_ack(handling_micros: u64, now: Time) -> [(Self, u64); 2] {
        [(Self::SlowestLateAck, handling_micros), (Self::LastLateAck, now.micros())]
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Marks(pub(crate) [u64; 4]);

impl Marks {
    pub(crate) fn get(&self, mark: Mark) -> Option<Duration> {
        Some(self.0[mark as usize]).filter(|&micros| micros > 0).map(Duration::from_micros)
    }
}

pub(super) struct Counters {
    stripes: [CachePadded<[AtomicU64; FIRST_BUCKET + BUCKETS]>; STRIPES + 1],
    marks: [AtomicU64; 4],
}

impl Counters {
    pub(super) fn new() -> Self {
        let stripe = |_| CachePadded::new(std::array::from_fn(|_| AtomicU64::new(0)));
        Self { stripes: std::array::from_fn(stripe), marks: Default::default() }
    }

    /// Returns a number that rises with each call on this thread.
    #[inline]
    pub(super) fn add(&self, count: Count, amount: u64) -> u64 {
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
    pub(super) fn own(&self, count: Count) -> u64 {
        self.add(count, 0)
    }

    fn sum_at(&self, place: usize) -> u64 {
        self.stripes.iter().map(|stripe| stripe[place].load(Relaxed)).fold(0, u64::wrapping_add)
    }

    #[inline]
    pub(super) fn time_handling(&self, micros: u64) {
        self.add(Count::HandlingMicros, micros);
        self.add_at(FIRST_BUCKET + bucket_of(micros), 1);
    }

    pub(super) fn handling_time(&self) -> Histogram {
        Histogram {
            counts: std::array::from_fn(|bucket| self.sum_at(FIRST_BUCKET + bucket)),
            total_micros: self.sum_at(Count::HandlingMicros as usize),
        }
    }

    pub(super) fn raise(&self, (mark, micros): (Mark, u64)) {
        self.marks[mark as usize].fetch_max(micros, Relaxed);
    }

    pub(super) fn marks(&self) -> Marks {
        Marks(self.marks.each_ref().map(|mark| mark.load(Relaxed)))
    }

    pub(super) fn clear_marks(&self) {
        Mark::OF_LEASES.into_iter().for_each(|mark| self.marks[mark as usize].store(0, Relaxed));
    }

    pub(super) fn totals(&self, recovered: u64, sent: u64) -> Totals {
        let sum = |count: Count| self.sum_at(count as usize);
        Totals {
            recovered,
            sent,
            sent_bytes: sum(Count::SentBytes),
            duplicates: sum(Count::Duplicates),
            received: sum(Count::Received).saturating_sub(sum(Count::Rescinded)),
            redelivered: sum(Count::Redelivered).saturating_sub(sum(Count::RescindedRedeliveries)),
            acked: sum(Count::Acked),
            leases_expired: sum(Count::LeasesExpired),
            late_acks: sum(Count::LateAcks),
            dead_lettered: sum(Count::DeadLettered),
            redriven: sum(Count::Redriven),
            purged: sum(Count::Purged),
            expired_by_retention: sum(Count::ExpiredByRetention),
            history_evicted: sum(Count::HistoryEvicted),
            empty_receives: sum(Count::EmptyReceives),
        }
    }
}
