//! Time that moves only when a test says so.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::time::{Duration, SystemTime};

use super::timer_queue::{Next, TimerQueue};
use crate::sys::sync::Mutex;
use crate::sys::time::Time;
use crate::sys::timeline::{Reading, SavedTimeline, Timeline};

/// 2024-01-01T00:00:00Z.
const START: Time = Time::from_millis(1_704_067_200_000);

/// A clock for tests. It stands still until it is advanced, and starts no thread.
///
/// Clones share one time, and one clock can serve several brokers. Opening a store that has seen a
/// later time advances the clock to it. A clock that has been [`set`](Self::set) still shows the
/// same time afterwards.
///
/// ```
/// # use std::time::Duration;
/// # use laneq::{Broker, ManualClock, Message, QueueConfig};
/// # laneq::blocking::wait(async {
/// let clock = ManualClock::new();
/// let broker = Broker::builder().clock(&clock).memory();
/// let queue = broker.create_queue("jobs", QueueConfig::fifo()).await?;
/// queue.send(Message::new("resize").group("photo-1")).await?;
///
/// drop(queue.receive().await?);
/// clock.advance(Duration::from_secs(30));
/// assert_eq!(queue.receive().await?.receive_count(), 2);
/// # Ok::<(), laneq::Error>(()) }).unwrap();
/// ```
#[derive(Clone)]
pub struct ManualClock(Arc<Shared>);

struct Shared {
    micros: AtomicU64,
    /// By how many microseconds the time that the clock shows is ahead of `micros`.
    offset: AtomicI64,
    advancing: Mutex<()>,
    timer_queue: TimerQueue,
}

impl ManualClock {
    /// A clock that shows midnight UTC on 1 January 2024.
    pub fn new() -> Self {
        Self(Arc::new(Shared {
            micros: AtomicU64::new(START.micros()),
            offset: AtomicI64::new(0),
            advancing: Mutex::default(),
            timer_queue: TimerQueue::default(),
        }))
    }

    /// The time that the clock shows.
    pub fn now(&self) -> SystemTime {
        self.read().1.wall.to_system()
    }

    /// Makes the clock show `time` with no time passing, as when a machine's clock is corrected.
    /// The times that brokers show follow, and no timer fires.
    pub fn set(&self, time: SystemTime) {
        let _advancing = self.0.advancing.lock();
        self.0.offset.store(Time::from_system(time).offset_from(self.time()), SeqCst);
    }

    fn read(&self) -> (Time, Reading) {
        let now = self.time();
        let wall = now.shifted(self.0.offset.load(SeqCst));
        (now, Reading { wall, boot: None, precision: Duration::ZERO })
    }

    pub(super) fn start(&self, saved: &SavedTimeline, stopped_at: Time) -> Timeline {
        let (before, reading) = self.read();
        if !saved.periods.is_empty() {
            self.advance_to(|now| now.max(saved.resume_at(stopped_at, reading)));
        }
        if reading.wall != before {
            self.set(reading.wall.to_system());
        }
        let (now, reading) = self.read();
        Timeline::resume(saved, stopped_at, now, reading)
    }

    pub(super) fn check_wall_clock(&self, timeline: &Timeline) {
        let (now, reading) = self.read();
        if !timeline.agrees(now, reading.wall, reading.precision) {
            timeline.follow(now, reading);
        }
    }

    /// Moves time on, and fires each timer on the way, at its own time, before it returns.
    ///
    /// The clock counts microseconds, and stops in the year 2200.
    pub fn advance(&self, by: Duration) {
        self.advance_to(|now| now.advanced_by(by));
    }

    fn advance_to(&self, target: impl FnOnce(Time) -> Time) {
        let _advancing = self.0.advancing.lock();
        let target = target(self.time());
        while let Next::Fire(timer) = self.0.timer_queue.next(target) {
            self.0.micros.fetch_max(timer.due.micros(), SeqCst);
            timer.fire();
        }
        self.0.micros.store(target.micros(), SeqCst);
        // Another thread may have set a timer after the loop's last look.
        while let Next::Fire(timer) = self.0.timer_queue.next(target) {
            timer.fire();
        }
    }

    #[inline]
    pub(super) fn time(&self) -> Time {
        Time::from_micros(self.0.micros.load(SeqCst))
    }

    pub(super) fn timer_queue(&self) -> &TimerQueue {
        &self.0.timer_queue
    }
}

impl Default for ManualClock {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for ManualClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ManualClock").field("elapsed", &self.time().since(START)).finish()
    }
}
