//! Fires a queue's timers: leases, delays, retention, timed waits, reclaiming, and expiry.

use super::timers::{Slot, Target};
use super::waiters::WaitFor;
use super::{Engine, Payload, Recorder};
use crate::clock::TimerTarget;
use crate::rules::counters::Counter;
use crate::rules::window::SWEEP_SLACK;
use crate::sys::sizes::SLICE;
use crate::sys::time::{Millis, Time};

/// One in this many sends on the general path, which makes the lanes, looks for coarse timers that
/// the timer thread has not got to.
pub(super) const SENDS_PER_HELP: u64 = 32;
/// How late a coarse timer must be before a sender fires it.
const OVERDUE_MILLIS: u64 = 100;

impl<P: Payload> TimerTarget for Engine<P> {
    fn next_timer(&self) -> Time {
        if self.frozen_at.load() == Time::NEVER { self.timers.next_due() } else { Time::NEVER }
    }

    fn fire_timers(&self) {
        let round = self.timers.begin_round();
        self.fire_round();
        drop(round);
        if let Some(recorder) = self.recorder().filter(|_| self.next_timer() <= self.now()) {
            recorder.catch_up();
        }
    }
}

impl<P: Payload> Engine<P> {
    /// Stands in for the timer thread on clocks that have none. Returns true if anything was due.
    pub(super) fn fire_overdue_timers(&self) -> bool {
        !self.timer_handle.has_timer_thread()
            && self.timers.try_begin_round().is_some_and(|_round| self.fire_round())
    }

    fn fire_round(&self) -> bool {
        let now = self.now();
        if self.next_timer() > now {
            return false;
        }
        self.timers.forget_next_due();
        // Should a waker or a destructor panic, the remaining timers are still due.
        let mut next = NextRound { engine: self, due: now };
        if self.window_due() <= now {
            self.sweep_window(now);
        }
        if self.caches.due() <= now {
            self.caches.tick(now);
        }
        self.gauges.delayed(now);
        let history = if self.keeps_history() { self.trim_history_once(now) } else { Time::NEVER };
        let lanes = self.fire_coarse_timers(now).min(self.fire_exact(now));
        self.fire_tenant_timers(now);
        next.due = lanes.min(self.window_due()).min(history).min(self.caches.due());
        true
    }

    /// The steps of one round. Each lane can drop or move a slice of messages, so those count too, or the
    /// timers of other queues could wait for a million removals.
    fn round_steps(&self) -> impl Iterator<Item = usize> {
        const WORK: [Counter; 4] =
            [Counter::ExpiredByRetention, Counter::Expired, Counter::DeadLettered, Counter::Joined];
        let dropped = || WORK.into_iter().map(|counter| self.counters.own(counter)).sum::<u64>();
        let before = dropped();
        (0..SLICE).take_while(move |_| dropped() - before < SLICE as u64)
    }

    fn fire_exact(&self, now: Time) -> Time {
        for _ in self.round_steps() {
            match self.timers.pop_exact(now) {
                Ok((_, Target::Task(waker))) => waker.wake(),
                Ok((slot, Target::Lane(lane))) => lane.with_lane_no_catch_up(|guard| {
                    if guard.core.exact_timer == slot {
                        guard.core.exact_timer = Slot::NONE;
                    }
                }),
                Err(next) => return next,
            }
        }
        now
    }

    fn fire_coarse_timers(&self, now: Time) -> Time {
        let mut next = now;
        let mut reclaimed = false;
        for _ in self.round_steps() {
            match self.timers.pop_coarse_timer(now) {
                Ok(lane) => {
                    reclaimed |= lane.with_lane_no_catch_up(|guard| guard.on_coarse_timer())
                }
                Err(due) => {
                    next = due;
                    break;
                }
            }
        }
        if reclaimed {
            self.directory.shrink();
        }
        next
    }

    /// Many threads make lanes faster than one reclaims them, so senders share that work when it
    /// falls behind. The caller holds nothing.
    #[cold]
    pub(super) fn help_with_coarse_timers(&self, now: Time) {
        let overdue = Time::from_millis(now.millis().saturating_sub(OVERDUE_MILLIS));
        for _ in 0..4 * SENDS_PER_HELP {
            let Ok(lane) = self.timers.pop_coarse_timer(overdue) else { break };
            lane.with_lane_no_catch_up(|guard| guard.on_coarse_timer());
        }
    }

    /// Makes sure that timers are fired at `due`.
    pub(super) fn arm_timer(&self, due: Time) {
        if self.timers.expect(due) {
            self.timer_handle.fire_at(due);
        }
    }

    pub(super) fn window_due(&self) -> Time {
        let slack = if self.senders.is_empty() { SWEEP_SLACK } else { Millis::ZERO };
        self.window.next_expiry().after(slack)
    }

    /// Frees the keys that have expired.
    pub(super) fn sweep_window(&self, now: Time) {
        if let Some(count) = self.window.sweep(now, &self.admission.keys) {
            self.keys_freed(count);
            self.arm_timer(self.window_due());
            self.senders.wake_one(WaitFor::WindowCapacity);
        }
    }

    /// Drops the keys of the sends up to a sequence number.
    pub(super) fn forget_keys(&self, through: u64) {
        self.keys_freed(self.window.forget(through, &self.admission.keys));
        self.senders.wake_one(WaitFor::WindowCapacity);
    }

    pub(super) fn keys_freed(&self, count: u64) {
        self.record(|recorder| recorder.keys_freed(count));
    }
}

struct NextRound<'a, P: Payload> {
    engine: &'a Engine<P>,
    due: Time,
}

impl<P: Payload> Drop for NextRound<'_, P> {
    fn drop(&mut self) {
        self.engine.arm_timer(self.due);
    }
}
