//! Where time comes from, and what fires timers on it.

mod machine;
mod manual;
#[cfg(target_os = "linux")]
mod steps;
mod system;
mod timer;
mod timer_queue;
#[cfg(feature = "tokio")]
mod tokio;

use std::sync::{Arc, Weak};

#[cfg(feature = "postgres")]
pub(crate) use self::machine::time_suspended;
pub use self::manual::ManualClock;
use self::system::SystemTimer;
pub(crate) use self::timer::{TimerHandle, TimerTarget};
use self::timer_queue::TimerQueue;
#[cfg(feature = "tokio")]
pub use self::tokio::TokioClock;
use crate::error::Result;
use crate::sys::sync::Mutex;
use crate::sys::time::Time;
use crate::sys::timeline::{SavedTimeline, Timeline};

/// The source of a broker's time: the system's by default, or one made from a [`ManualClock`] or
/// a `TokioClock`.
#[derive(Clone, Debug, Default)]
pub struct Clock(Source);

#[derive(Clone, Debug, Default)]
enum Source {
    #[default]
    System,
    Manual(ManualClock),
    #[cfg(feature = "tokio")]
    Tokio(TokioClock),
}

impl Clock {
    /// The system's monotonic clock, so that a suspend or a step of the wall clock moves no
    /// deadline. Times are shown as the wall clock has them. One parked thread fires the timers.
    pub fn system() -> Self {
        Self(Source::System)
    }

    /// Starts the clock for a broker with no saved time.
    pub(crate) fn start(&self) -> Result<Driver> {
        self.resume(&SavedTimeline::default(), Time::ZERO)
    }

    /// As `start`, but all who use the system's clock in this way share its thread.
    pub(crate) fn start_shared(&self) -> Result<Arc<SharedDriver>> {
        static SYSTEM: Mutex<Weak<SharedDriver>> = Mutex::new(Weak::new());
        if !matches!(self.0, Source::System) {
            return Ok(Arc::new(SharedDriver(self.start()?)));
        }
        let mut system = SYSTEM.lock();
        system.upgrade().map_or_else(
            || {
                let driver = Arc::new(SharedDriver(self.start()?));
                *system = Arc::downgrade(&driver);
                Ok(driver)
            },
            Ok,
        )
    }

    /// Starts the clock for a store that last logged `stopped_at`. Time never runs backwards for
    /// the store.
    pub(crate) fn resume(&self, saved: &SavedTimeline, stopped_at: Time) -> Result<Driver> {
        let stopped_at = stopped_at.min(Time::CLOCK_MAX);
        Ok(match &self.0 {
            Source::System => Driver::System(SystemTimer::start(saved, stopped_at)?),
            Source::Manual(clock) => {
                Driver::Manual(clock.clone(), Arc::new(clock.start(saved, stopped_at)))
            }
            #[cfg(feature = "tokio")]
            Source::Tokio(clock) => Driver::Tokio(clock.start(saved, stopped_at)),
        })
    }
}

impl From<ManualClock> for Clock {
    fn from(clock: ManualClock) -> Self {
        Self(Source::Manual(clock))
    }
}

impl From<&ManualClock> for Clock {
    fn from(clock: &ManualClock) -> Self {
        clock.clone().into()
    }
}

#[cfg(feature = "tokio")]
impl From<TokioClock> for Clock {
    fn from(clock: TokioClock) -> Self {
        Self(Source::Tokio(clock))
    }
}

/// A running clock. Its thread or task lasts until [`stop`](Self::stop).
#[derive(Clone)]
pub(crate) enum Driver {
    System(Arc<SystemTimer>),
    Manual(ManualClock, Arc<Timeline>),
    #[cfg(feature = "tokio")]
    Tokio(Arc<self::tokio::TokioTimer>),
}

impl Driver {
    /// Gives one queue its time, and has its timers fired.
    pub(crate) fn attach(&self, queue: Weak<dyn TimerTarget>) -> Box<dyn TimerHandle> {
        Box::new(Attachment { number: self.timer_queue().add(queue), driver: self.clone() })
    }

    #[inline]
    pub(crate) fn now(&self) -> Time {
        match self {
            Self::System(timer) => timer.now(),
            Self::Manual(clock, _) => clock.time(),
            #[cfg(feature = "tokio")]
            Self::Tokio(timer) => timer.now(),
        }
    }

    /// The timeline, brought up to date with the wall clock.
    pub(crate) fn timeline(&self) -> &Arc<Timeline> {
        match self {
            Self::System(timer) => {
                timer.check_wall_clock();
                &timer.timeline
            }
            Self::Manual(clock, timeline) => {
                clock.check_wall_clock(timeline);
                timeline
            }
            #[cfg(feature = "tokio")]
            Self::Tokio(timer) => &timer.timeline,
        }
    }

    /// Calls `on_step` when a step of the wall clock is noticed. Until the result is dropped, Linux
    /// also reports those that nobody would notice.
    pub(crate) fn watch(&self, on_step: Arc<dyn Fn() + Send + Sync>) -> Result<Box<dyn Send>> {
        if let Self::System(timer) = self {
            timer.on_step.get_or_init(|| on_step.clone());
            #[cfg(target_os = "linux")]
            return Ok(Box::new(steps::StepWatcher::start(move || on_step())?));
        }
        Ok(Box::new(()))
    }

    pub(crate) fn stop(&self) {
        // A manual clock has nothing running, and may serve other brokers.
        if !matches!(self, Self::Manual(..)) {
            self.timer_queue().stop();
            self.wake();
        }
    }

    fn timer_queue(&self) -> &TimerQueue {
        match self {
            Self::System(timer) => &timer.timer_queue,
            Self::Manual(clock, _) => clock.timer_queue(),
            #[cfg(feature = "tokio")]
            Self::Tokio(timer) => &timer.timer_queue,
        }
    }

    fn wake(&self) {
        match self {
            Self::System(timer) => timer.wake(),
            Self::Manual(..) => {}
            #[cfg(feature = "tokio")]
            Self::Tokio(timer) => timer.wake(),
        }
    }
}

/// A running clock that stops when it is dropped.
pub(crate) struct SharedDriver(pub(crate) Driver);

impl Drop for SharedDriver {
    fn drop(&mut self) {
        self.0.stop();
    }
}

struct Attachment {
    driver: Driver,
    number: u64,
}

impl TimerHandle for Attachment {
    fn now(&self) -> Time {
        self.driver.now()
    }

    fn timeline(&self) -> &Arc<Timeline> {
        self.driver.timeline()
    }

    fn fire_at(&self, due: Time) {
        if self.driver.timer_queue().schedule(self.number, due) {
            self.driver.wake();
        }
    }

    fn has_timer_thread(&self) -> bool {
        matches!(self.driver, Driver::System(_))
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.driver.timer_queue().remove(self.number);
    }
}
