//! The store's two clocks.
//!
//! Deadlines and timestamps follow the database's, so that hosts need not agree on the time. Waits
//! follow this process's. A test clock is both.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::sync::{Arc, Weak};

use futures_channel::oneshot;

use super::executor::Reply;
use super::store::Store;
use crate::clock::Driver;
use crate::engine::{Timed, Timekeeper};
use crate::sync::Mutex;
use crate::time::Time;
use crate::timeline::Timeline;

pub(super) struct Timers {
    driver: Driver,
    keeper: Box<dyn Timekeeper>,
    timeline: Timeline,
    /// By how many microseconds the database's clock was last seen to be ahead.
    skew: AtomicI64,
    /// On this process's clock, as is `alarms`.
    next_chores: Mutex<Time>,
    alarms: Mutex<BTreeMap<(Time, u64), oneshot::Sender<()>>>,
    last_alarm: AtomicU64,
}

impl Timers {
    pub(super) fn new(driver: Driver, store: Weak<Store>) -> Self {
        Self {
            keeper: driver.attach(store),
            driver,
            timeline: Timeline::default(),
            skew: AtomicI64::new(0),
            next_chores: Mutex::new(Time::NEVER),
            alarms: Mutex::default(),
            last_alarm: AtomicU64::new(0),
        }
    }

    pub(super) fn is_real(&self) -> bool {
        self.keeper.is_punctual()
    }

    pub(super) fn local_now(&self) -> Time {
        self.keeper.now()
    }

    /// The time for a transaction in which the database has just read its clock.
    pub(super) fn observe(&self, database: Time) -> Time {
        if !self.is_real() {
            return self.local_now();
        }
        self.skew.store(database.micros().wrapping_sub(self.local_now().micros()) as i64, Relaxed);
        database
    }

    /// An estimate, which needs no round trip.
    pub(super) fn now(&self) -> Time {
        Time::from_micros(self.local_now().micros().saturating_add_signed(self.skew.load(Relaxed)))
    }

    /// Makes sure of a round of chores by `due`, on the database's clock.
    pub(super) fn expect_chores(&self, due: Time) {
        let Some(due) = due.finite() else { return };
        let due = Time::from_micros(due.micros().saturating_sub_signed(self.skew.load(Relaxed)));
        let mut next = self.next_chores.lock();
        if due < *next {
            *next = due;
            self.keeper.fire_at(due);
        }
    }

    /// Returns once this process's clock shows `time`.
    pub(super) async fn sleep_until(&self, time: Time) {
        if time == Time::NEVER {
            return std::future::pending().await;
        }
        let (ring, rung) = oneshot::channel();
        let alarm = Alarm(self, (time, self.last_alarm.fetch_add(1, Relaxed)));
        self.alarms.lock().insert(alarm.1, ring);
        self.keeper.fire_at(time);
        if self.local_now() < time {
            let _by_dropping_the_sender = rung.await;
        }
    }

    pub(super) fn stop(&self) {
        self.driver.stop();
    }
}

struct Alarm<'a>(&'a Timers, (Time, u64));

impl Drop for Alarm<'_> {
    fn drop(&mut self) {
        let _dropped_after_the_lock = self.0.alarms.lock().remove(&self.1);
    }
}

impl Store {
    pub(crate) fn timeline(&self) -> &Timeline {
        &self.timers.timeline
    }

    pub(super) fn start_chores_if_due(&self) -> Option<Reply<()>> {
        let mut next = self.timers.next_chores.lock();
        if self.timers.local_now() < *next {
            return None;
        }
        *next = Time::NEVER;
        let chores = async |store: &Arc<Self>| {
            store.do_chores().await;
            Ok(())
        };
        (!self.is_closed()).then(|| self.call(chores))
    }
}

impl Timed for Store {
    fn next_timer(&self) -> Time {
        let alarm = self.timers.alarms.lock().keys().next().map_or(Time::NEVER, |&(time, _)| time);
        alarm.min(*self.timers.next_chores.lock())
    }

    fn fire_timers(&self) {
        let (timers, now) = (&self.timers, self.timers.local_now());
        if let Some(chores) = self.start_chores_if_due() {
            // A test clock has done what is due before it moves on.
            if !timers.is_real() {
                let _cannot_fail = futures_lite::future::block_on(chores);
            }
        }
        let mut alarms = timers.alarms.lock();
        let rung = Vec::from_iter(alarms.extract_if(..=(now, u64::MAX), |_, _| true));
        drop(alarms);
        drop(rung);
    }
}
