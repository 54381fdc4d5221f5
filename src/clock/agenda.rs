//! Which queue's timers are due next.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Weak;

use super::Timed;
use crate::sys::sync::Mutex;
use crate::sys::time::Time;

#[derive(Default)]
pub(crate) struct Agenda(Mutex<Bookings>);

#[derive(Default)]
struct Bookings {
    /// Each queue, and the time that it has in `order`, or `NEVER`.
    queues: BTreeMap<u64, (Weak<dyn Timed>, Time)>,
    order: BTreeSet<(Time, u64)>,
    last_number: u64,
    stopped: bool,
}

/// What a driver should do next.
pub(super) enum Next<'a> {
    Fire(Appointment<'a>),
    /// Until this time, which may be `NEVER`, or until it is woken.
    Sleep(Time),
    Stop,
}

impl Agenda {
    pub(super) fn add(&self, queue: Weak<dyn Timed>) -> u64 {
        let mut bookings = self.0.lock();
        bookings.last_number += 1;
        let number = bookings.last_number;
        bookings.queues.insert(number, (queue, Time::NEVER));
        number
    }

    pub(super) fn remove(&self, number: u64) {
        let mut bookings = self.0.lock();
        if let Some((_, due)) = bookings.queues.remove(&number) {
            bookings.order.remove(&(due, number));
        }
    }

    /// Brings a queue's appointment forward to `due`. Returns true if it is now the first.
    pub(super) fn book(&self, number: u64, due: Time) -> bool {
        let Bookings { queues, order, .. } = &mut *self.0.lock();
        let Some((_, booked)) = queues.get_mut(&number).filter(|(_, booked)| due < *booked) else {
            return false;
        };
        order.remove(&(std::mem::replace(booked, due), number));
        order.insert((due, number));
        order.first() == Some(&(due, number))
    }

    pub(super) fn stop(&self) {
        self.0.lock().stopped = true;
    }

    pub(super) fn next(&self, now: Time) -> Next<'_> {
        let mut bookings = self.0.lock();
        let (due, number) = bookings.order.first().copied().unwrap_or((Time::NEVER, 0));
        if bookings.stopped {
            return Next::Stop;
        }
        let Some((queue, booked)) = bookings.queues.get_mut(&number).filter(|_| due <= now) else {
            return Next::Sleep(due);
        };
        *booked = Time::NEVER;
        let queue = queue.clone();
        bookings.order.pop_first();
        Next::Fire(Appointment { agenda: self, number, queue, due })
    }
}

pub(super) struct Appointment<'a> {
    agenda: &'a Agenda,
    number: u64,
    queue: Weak<dyn Timed>,
    pub(super) due: Time,
}

impl Appointment<'_> {
    pub(super) fn keep(self) {
        let Some(queue) = self.queue.upgrade() else { return };
        // Wakers, subscribers and destructors run here. One that panics must not stop all timers.
        let _reported_by_the_panic_hook = catch_unwind(AssertUnwindSafe(|| queue.fire_timers()));
        self.agenda.book(self.number, queue.next_timer());
    }
}
