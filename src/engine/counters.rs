//! A queue's totals, striped so that threads do not share a cache line to count.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;

use crate::sizes::STRIPES;
use crate::stats::Totals;
use crate::sync::own_stripe;

#[derive(Clone, Copy)]
pub(super) enum Count {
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
}

const KINDS: usize = Count::EmptyReceives as usize + 1;

pub(super) struct Counters([CachePadded<[AtomicU64; KINDS]>; STRIPES + 1]);

impl Counters {
    pub(super) fn new() -> Self {
        Self(std::array::from_fn(|_| CachePadded::default()))
    }

    /// Returns a number that rises with each call on this thread.
    #[inline]
    pub(super) fn add(&self, count: Count, amount: u64) -> u64 {
        let Some(stripe) = own_stripe() else {
            return self.0[STRIPES][count as usize].fetch_add(amount, Relaxed);
        };
        let own = &self.0[stripe][count as usize];
        let before = own.load(Relaxed);
        own.store(before + amount, Relaxed);
        before
    }

    pub(super) fn totals(&self, recovered: u64, sent: u64) -> Totals {
        let sum = |count: Count| -> u64 {
            self.0.iter().map(|row| row[count as usize].load(Relaxed)).sum()
        };
        Totals {
            recovered,
            sent,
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
