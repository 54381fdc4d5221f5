//! A queue's timers, as data.
//!
//! Most leases end within a moment, long before their deadline. So a lane with a distant deadline
//! first schedules a *coarse* timer. That is always about a second away, so a lock-free FIFO keeps
//! them in order, and one coarse timer covers every lease of that second. Only a lane that still
//! needs its timer then, or needs one sooner, takes an *exact* slot in the sorted map.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Waker;

use super::Payload;
use super::lane::Lane;
use crate::atomic::Fifo;
use crate::error::Result;
use crate::sys::sync::Ordering::{Acquire, Relaxed, SeqCst};
use crate::sys::sync::{AtomicU64, Mutex, MutexGuard, fence};
use crate::sys::time::Time;

const COARSE_TIMER_MILLIS: u64 = 1000;
/// Coarse timers fall on multiples of this, so that the timer thread wakes for many at once.
const COARSE_TIMER_GRID_MILLIS: u64 = 64;

#[inline]
pub(super) fn coarse_timer_after(now: Time) -> Time {
    Time::from_millis(
        (now.millis() + COARSE_TIMER_MILLIS).next_multiple_of(COARSE_TIMER_GRID_MILLIS),
    )
}

/// The key of an exact timer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Slot {
    pub(super) due: Time,
    rank: u32,
    serial: u32,
}

impl Slot {
    pub(super) const NONE: Self = Self { due: Time::NEVER, rank: 0, serial: 0 };
}

pub(super) enum Target<P: Payload> {
    Lane(Arc<Lane<P>>),
    Task(Waker),
}

struct Exact<P: Payload> {
    slots: BTreeMap<Slot, Target<P>>,
    next_serial: u32,
}

type CoarseTimer<P> = (Time, Arc<Lane<P>>);

pub(super) struct Timers<P: Payload> {
    coarse_timers: Fifo<CoarseTimer<P>>,
    /// The first coarse timer, taken out of a queue that has no peek.
    next_coarse_timer: Mutex<Option<CoarseTimer<P>>>,
    exact: Mutex<Exact<P>>,
    /// No timer is due before this, except while a round is being fired.
    next_due: AtomicU64,
    round: Mutex<()>,
}

impl<P: Payload> Timers<P> {
    pub(super) fn new() -> Self {
        Self {
            coarse_timers: Fifo::new(),
            next_coarse_timer: Mutex::new(None),
            exact: Mutex::new(Exact { slots: BTreeMap::new(), next_serial: 0 }),
            next_due: AtomicU64::new(Time::NEVER.micros()),
            round: Mutex::new(()),
        }
    }

    pub(super) fn schedule_coarse_timer(&self, due: Time, lane: Arc<Lane<P>>) {
        self.coarse_timers.push((due, lane));
    }

    /// How many coarse timers are pending, give or take one.
    #[inline]
    pub(super) fn coarse_timer_count(&self) -> usize {
        self.coarse_timers.len()
    }

    /// Cancels `old`, which may be `NONE` or have fired, and takes a new slot.
    pub(super) fn replace(&self, old: Slot, due: Time, rank: u32, target: Target<P>) -> Slot {
        self.cancel(old);
        let mut exact = self.exact.lock();
        exact.next_serial = exact.next_serial.wrapping_add(1);
        let slot = Slot { due, rank, serial: exact.next_serial };
        exact.slots.insert(slot, target);
        slot
    }

    pub(super) fn cancel(&self, slot: Slot) {
        if slot != Slot::NONE {
            let target = self.exact.lock().slots.remove(&slot);
            // The lock is released by now, since a waker's destructor is the user's code.
            drop(target);
        }
    }

    /// The first exact timer if it is due, or else when one will be.
    pub(super) fn pop_exact(&self, now: Time) -> Result<(Slot, Target<P>), Time> {
        let mut exact = self.exact.lock();
        let first = exact.slots.first_entry().ok_or(Time::NEVER)?;
        if first.key().due <= now { Ok(first.remove_entry()) } else { Err(first.key().due) }
    }

    /// The first coarse timer if it is due, or else when one will be.
    pub(super) fn pop_coarse_timer(&self, now: Time) -> Result<Arc<Lane<P>>, Time> {
        let mut next = self.next_coarse_timer.lock();
        let (due, lane) = next.take().or_else(|| self.coarse_timers.pop()).ok_or(Time::NEVER)?;
        if due <= now {
            return Ok(lane);
        }
        *next = Some((due, lane));
        Err(due)
    }

    pub(super) fn next_due(&self) -> Time {
        Time::from_micros(self.next_due.load(Acquire))
    }

    /// Must be called after adding a timer. Returns true if it is now the first.
    pub(super) fn expect(&self, due: Time) -> bool {
        // Pairs with `forget_next_due`: that round finds the timer, or this finds the reset.
        fence(SeqCst);
        let due = due.micros();
        due < self.next_due.load(Relaxed) && due < self.next_due.fetch_min(due, SeqCst)
    }

    pub(super) fn forget_next_due(&self) {
        self.next_due.swap(Time::NEVER.micros(), SeqCst);
        fence(SeqCst);
    }

    pub(super) fn begin_round(&self) -> MutexGuard<'_, ()> {
        self.round.lock()
    }

    pub(super) fn try_begin_round(&self) -> Option<MutexGuard<'_, ()>> {
        self.round.try_lock()
    }

    pub(super) fn clear(&self) {
        while self.pop_coarse_timer(Time::NEVER).is_ok() {}
        while self.pop_exact(Time::NEVER).is_ok() {}
    }
}
