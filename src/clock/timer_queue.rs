//! Which queue's timers are due next.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Weak;

use hashbrown::HashMap;

use super::TimerTarget;
use crate::sys::sync::Mutex;
use crate::sys::time::Time;

#[derive(Default)]
pub(crate) struct TimerQueue(Mutex<State>);

#[derive(Default)]
struct State {
    /// Each queue, and the time that it has in `order`, or `NEVER`.
    queues: HashMap<u64, (Weak<dyn TimerTarget>, Time)>,
    order: BTreeSet<(Time, u64)>,
    last_number: u64,
    stopped: bool,
}

/// What a driver should do next.
pub(super) enum Next<'a> {
    Fire(DueTimer<'a>),
    /// Sleep until this time, which may be `NEVER`, or until it is woken.
    Sleep(Time),
    Stop,
}

impl TimerQueue {
    pub(super) fn add(&self, queue: Weak<dyn TimerTarget>) -> u64 {
        let mut state = self.0.lock();
        state.last_number += 1;
        let number = state.last_number;
        state.queues.insert(number, (queue, Time::NEVER));
        number
    }

    pub(super) fn remove(&self, number: u64) {
        let mut state = self.0.lock();
        if let Some((_, due)) = state.queues.remove(&number) {
            state.order.remove(&(due, number));
        }
    }

    /// Brings a queue's timer forward to `due`. Returns true if it is now the first.
    pub(super) fn schedule(&self, number: u64, due: Time) -> bool {
        let State { queues, order, .. } = &mut *self.0.lock();
        let Some((_, scheduled)) =
            queues.get_mut(&number).filter(|(_, scheduled)| due < *scheduled)
        else {
            return false;
        };
        order.remove(&(std::mem::replace(scheduled, due), number));
        order.insert((due, number));
        order.first() == Some(&(due, number))
    }

    pub(super) fn stop(&self) {
        self.0.lock().stopped = true;
    }

    pub(super) fn next(&self, now: Time) -> Next<'_> {
        let mut state = self.0.lock();
        let (due, number) = state.order.first().copied().unwrap_or((Time::NEVER, 0));
        if state.stopped {
            return Next::Stop;
        }
        let Some((queue, scheduled)) = state.queues.get_mut(&number).filter(|_| due <= now) else {
            return Next::Sleep(due);
        };
        *scheduled = Time::NEVER;
        let queue = queue.clone();
        state.order.pop_first();
        Next::Fire(DueTimer { timer_queue: self, number, queue, due })
    }
}

pub(super) struct DueTimer<'a> {
    timer_queue: &'a TimerQueue,
    number: u64,
    queue: Weak<dyn TimerTarget>,
    pub(super) due: Time,
}

impl DueTimer<'_> {
    pub(super) fn fire(self) {
        let Some(queue) = self.queue.upgrade() else { return };
        // Wakers, subscribers and destructors run here. One that panics must not stop all timers.
        // The panic hook has already reported any panic.
        let _ = catch_unwind(AssertUnwindSafe(|| queue.fire_timers()));
        self.timer_queue.schedule(self.number, queue.next_timer());
    }
}
