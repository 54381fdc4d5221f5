//! The store's two clocks.
//!
//! Deadlines and timestamps follow the shared one, so that hosts need not agree on the time. Waits
//! follow this process's. A test clock is both.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use futures_channel::oneshot;

use super::clock::SharedClock;
use super::executor::Reply;
use super::store::Store;
use crate::clock::{Driver, Timed, Timekeeper};
use crate::sys::sync::Mutex;
use crate::sys::time::Time;
use crate::sys::timeline::Timeline;

pub(super) struct Timers {
    driver: Driver,
    keeper: Box<dyn Timekeeper>,
    /// `None` with a test clock.
    pub(super) shared: Option<SharedClock>,
    /// On this process's clock, as is `alarms`.
    next_chores: Mutex<Time>,
    alarms: Mutex<BTreeMap<(Time, u64), oneshot::Sender<()>>>,
    last_alarm: AtomicU64,
}

impl Timers {
    pub(super) fn new(driver: Driver, store: Weak<Store>) -> Self {
        let keeper = driver.attach(store);
        Self {
            shared: keeper.is_punctual().then(SharedClock::new),
            keeper,
            driver,
            next_chores: Mutex::new(Time::NEVER),
            alarms: Mutex::default(),
            last_alarm: AtomicU64::new(0),
        }
    }

    pub(super) fn is_real(&self) -> bool {
        self.shared.is_some()
    }

    pub(super) fn local_now(&self) -> Time {
        self.keeper.now()
    }

    fn skew(&self) -> i64 {
        self.shared.as_ref().map_or(0, SharedClock::skew)
    }

    /// An estimate, which needs no round trip.
    pub(super) fn now(&self) -> Time {
        self.local_now().shifted(self.skew())
    }

    /// Makes sure of a round of chores by `due`, on the shared clock.
    pub(super) fn expect_chores(&self, due: Time) {
        let Some(due) = due.finite() else { return };
        let due = due.shifted(-self.skew());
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
    pub(crate) fn timeline(&self) -> &Arc<Timeline> {
        let Timers { shared, driver, .. } = &self.timers;
        shared.as_ref().map_or_else(|| driver.timeline(), |clock| &clock.timeline)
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
