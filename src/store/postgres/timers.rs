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
use super::store::PgStore;
use crate::clock::{Driver, TimerHandle, TimerTarget};
use crate::sys::sync::Mutex;
use crate::sys::time::Time;
use crate::sys::timeline::Timeline;

pub(super) struct Timers {
    driver: Driver,
    handle: Box<dyn TimerHandle>,
    /// `None` with a test clock.
    pub(super) shared: Option<SharedClock>,
    /// This time and those of `sleepers` are on this process's clock.
    next_maintenance: Mutex<Time>,
    sleepers: Mutex<BTreeMap<(Time, u64), oneshot::Sender<()>>>,
    last_sleeper: AtomicU64,
}

impl Timers {
    pub(super) fn new(driver: Driver, store: Weak<PgStore>) -> Self {
        let handle = driver.attach(store);
        Self {
            shared: handle.has_timer_thread().then(SharedClock::new),
            handle,
            driver,
            next_maintenance: Mutex::new(Time::NEVER),
            sleepers: Mutex::default(),
            last_sleeper: AtomicU64::new(0),
        }
    }

    pub(super) fn is_real(&self) -> bool {
        self.shared.is_some()
    }

    /// Whether time passes by itself, so that other processes must be watched for what falls due.
    pub(super) fn polls(&self) -> bool {
        !matches!(self.driver, Driver::Manual(..))
    }

    pub(super) fn local_now(&self) -> Time {
        self.handle.now()
    }

    fn skew(&self) -> i64 {
        self.shared.as_ref().map_or(0, SharedClock::skew)
    }

    /// Estimates the time on the shared clock, with no round trip.
    pub(super) fn now(&self) -> Time {
        self.local_now().shifted(self.skew())
    }

    /// Schedules a round of maintenance no later than `due`, which is on the shared clock.
    pub(super) fn schedule_maintenance(&self, due: Time) {
        let Some(due) = due.finite() else { return };
        let due = due.shifted(-self.skew());
        let mut next = self.next_maintenance.lock();
        if due < *next {
            *next = due;
            self.handle.fire_at(due);
        }
    }

    /// Returns once this process's clock shows `time`.
    pub(super) async fn sleep_until(&self, time: Time) {
        if time == Time::NEVER {
            return std::future::pending().await;
        }
        let (wake, woken) = oneshot::channel();
        let sleeper = Sleeper(self, (time, self.last_sleeper.fetch_add(1, Relaxed)));
        self.sleepers.lock().insert(sleeper.1, wake);
        self.handle.fire_at(time);
        if self.local_now() < time {
            // The timer wakes a sleeper by dropping its sender, so the result is always an error.
            _ = woken.await;
        }
    }

    pub(super) fn stop(&self) {
        self.driver.stop();
    }
}

struct Sleeper<'a>(&'a Timers, (Time, u64));

impl Drop for Sleeper<'_> {
    fn drop(&mut self) {
        // Dropping the sender can run a waker, which must not happen under the lock.
        let sender = self.0.sleepers.lock().remove(&self.1);
        drop(sender);
    }
}

impl PgStore {
    pub(crate) fn timeline(&self) -> &Arc<Timeline> {
        let Timers { shared, driver, .. } = &self.timers;
        shared.as_ref().map_or_else(|| driver.timeline(), |clock| &clock.timeline)
    }

    pub(super) fn start_maintenance_if_due(&self) -> Option<Reply<()>> {
        let mut next = self.timers.next_maintenance.lock();
        if self.timers.local_now() < *next {
            return None;
        }
        *next = Time::NEVER;
        (!self.is_closed()).then(|| self.start_maintenance())
    }
}

impl TimerTarget for PgStore {
    fn next_timer(&self) -> Time {
        let sleeper =
            self.timers.sleepers.lock().keys().next().map_or(Time::NEVER, |&(time, _)| time);
        sleeper.min(*self.timers.next_maintenance.lock())
    }

    fn fire_timers(&self) {
        let (timers, now) = (&self.timers, self.timers.local_now());
        if let Some(maintenance) = self.start_maintenance_if_due() {
            // A test clock must not move on until all that is due has been done.
            if !timers.is_real() {
                // A round handles its own errors, so it fails only if the store has shut down.
                _ = futures_lite::future::block_on(maintenance);
            }
        }
        let mut sleepers = timers.sleepers.lock();
        let woken = Vec::from_iter(sleepers.extract_if(..=(now, u64::MAX), |_, _| true));
        drop(sleepers);
        drop(woken);
    }
}
