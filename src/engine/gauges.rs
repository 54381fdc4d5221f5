//! How many messages are in flight, delayed and scheduled, known without a look at any lane.
//!
//! A receive, an ack and an expiry have their counters already, so the short paths add nothing
//! here. Every other change of a lease word reports the word that it ended, or began.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{Engine, Payload};
use crate::atomic::{LeaseState, Snapshot};
use crate::rules::counters::Counter;
use crate::rules::message::{Carried, Stored};
use crate::sys::time::Time;
use crate::types::stats::MessageCounts;

#[derive(Default)]
pub(super) struct Gauges {
    /// The leases, less those that follow from the counters.
    leases: AtomicI64,
    scheduled: AtomicI64,
    delays: Mutex<Delays>,
}

/// How many delays end at each time. An end may be reported before its beginning, so a count can be
/// negative. Counts for past times mean nothing, and are dropped unread.
#[derive(Default)]
struct Delays {
    by_end: BTreeMap<Time, i64>,
    total: i64,
}

impl Gauges {
    fn delays(&self) -> MutexGuard<'_, Delays> {
        self.delays.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub(super) fn begin(&self, word: Snapshot, now: Time) {
        self.add(word, 1, now);
    }

    #[inline]
    pub(super) fn end(&self, word: Snapshot, now: Time) {
        self.add(word, -1, now);
    }

    /// Reports that a message, whose word was this, has left other than by an ack.
    #[inline]
    pub(super) fn leave(&self, message: &Stored<impl Carried>, word: Snapshot, now: Time) {
        if message.is_scheduled() { self.add_scheduled(-1) } else { self.end(word, now) }
    }

    pub(super) fn add_scheduled(&self, count: i64) {
        self.scheduled.fetch_add(count, Relaxed);
    }

    /// Reports a settlement. The caller counts an ack too, which stands for the end of a lease.
    #[inline]
    pub(super) fn settle(&self, before: Snapshot, after: Snapshot, now: Time) {
        let is_acked = after.state() == LeaseState::Acked;
        self.add_leases(i64::from(after.is_leased() || is_acked) - i64::from(before.is_leased()));
        self.move_delay(before.delayed_until(), after.delayed_until(), now);
    }

    #[inline]
    fn add(&self, word: Snapshot, count: i64, now: Time) {
        self.add_leases(if word.is_leased() { count } else { 0 });
        self.add_delays(word.delayed_until(), count, now);
    }

    #[inline]
    fn add_leases(&self, count: i64) {
        if count != 0 {
            self.leases.fetch_add(count, Relaxed);
        }
    }

    #[inline]
    pub(super) fn move_delay(&self, from: Time, to: Time, now: Time) {
        self.add_delays(from, -1, now);
        self.add_delays(to, 1, now);
    }

    #[inline]
    fn add_delays(&self, until: Time, count: i64, now: Time) {
        if until > now {
            self.delays().add(until, count);
        }
    }

    /// Drops the delays that have ended, and counts the rest. Each round of timers calls it, so few
    /// pile up.
    pub(super) fn delayed(&self, now: Time) -> u64 {
        let Delays { by_end, total } = &mut *self.delays();
        while let Some(ended) = by_end.first_entry().filter(|first| *first.key() <= now) {
            *total -= ended.remove();
        }
        (*total).max(0).unsigned_abs()
    }
}

impl Delays {
    #[inline(never)]
    fn add(&mut self, until: Time, count: i64) {
        self.total += count;
        let at_that_time = self.by_end.entry(until).or_default();
        *at_that_time += count;
        if *at_that_time == 0 {
            self.by_end.remove(&until);
        }
    }
}

impl<P: Payload> Engine<P> {
    pub(crate) fn counts(&self) -> MessageCounts {
        let totals = self.totals();
        let by_counters =
            self.counters.sum(Counter::Received).wrapping_sub(totals.acked + totals.leases_expired);
        let in_flight = by_counters.cast_signed() + self.gauges.leases.load(Relaxed);
        let delayed = self.gauges.delayed(self.now());
        let scheduled = self.gauges.scheduled.load(Relaxed).max(0).unsigned_abs();
        MessageCounts::new(totals.messages(), in_flight.max(0).unsigned_abs(), delayed, scheduled)
    }

    /// Counts a message that joins the backlog of a lane that the caller owns.
    #[inline]
    pub(super) fn count_arrival(&self, message: &Stored<P>, now: Time) {
        if message.is_scheduled() {
            return self.gauges.add_scheduled(1);
        }
        self.gauges.begin(message.lease.load(), now);
        self.follow_queue_delay(message, now);
    }

    /// Counts a message by the queue's present delay, if it follows that. The caller owns its lane.
    #[inline]
    pub(super) fn follow_queue_delay(&self, message: &Stored<P>, now: Time) {
        let word = message.lease.load();
        let until = message.visible_at(word, &self.rules);
        if word.state() == LeaseState::Fresh && word.time().max(until) > now {
            message.lease.set_fresh_time(until);
            self.gauges.move_delay(word.time(), message.lease.load().time(), now);
        }
    }
}
