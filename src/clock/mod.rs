//! Where time comes from, and what fires timers on it.

mod agenda;
mod manual;
mod system;
#[cfg(feature = "tokio")]
mod tokio;

use std::sync::{Arc, Weak};

use self::agenda::Agenda;
pub use self::manual::ManualClock;
use self::system::SystemTimer;
#[cfg(feature = "tokio")]
pub use self::tokio::TokioClock;
use crate::engine::{Timed, Timekeeper};
use crate::error::Result;
use crate::time::Time;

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
    /// The wall clock at the start, and monotonic from there, so that setting the system's time
    /// moves no deadline. One parked thread fires the timers.
    pub fn system() -> Self {
        Self(Source::System)
    }

    /// A store passes the last time that it logged, so that time never runs backwards for it.
    pub(crate) fn start(&self, not_before: Time) -> Result<Driver> {
        let not_before = not_before.min(Time::CLOCK_MAX);
        Ok(match &self.0 {
            Source::System => Driver::System(SystemTimer::start(not_before)?),
            Source::Manual(clock) => {
                clock.advance_to(|now| now.max(not_before));
                Driver::Manual(clock.clone())
            }
            #[cfg(feature = "tokio")]
            Source::Tokio(clock) => Driver::Tokio(clock.start(not_before)),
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
    Manual(ManualClock),
    #[cfg(feature = "tokio")]
    Tokio(Arc<self::tokio::TokioTimer>),
}

impl Driver {
    /// Gives one queue its time, and has its timers fired.
    pub(crate) fn attach(&self, queue: Weak<dyn Timed>) -> Box<dyn Timekeeper> {
        Box::new(Attachment { number: self.agenda().add(queue), driver: self.clone() })
    }

    #[inline]
    pub(crate) fn now(&self) -> Time {
        match self {
            Self::System(timer) => timer.now(),
            Self::Manual(clock) => clock.time(),
            #[cfg(feature = "tokio")]
            Self::Tokio(timer) => timer.now(),
        }
    }

    pub(crate) fn stop(&self) {
        // A manual clock has nothing running, and may serve other brokers.
        if !matches!(self, Self::Manual(_)) {
            self.agenda().stop();
            self.wake();
        }
    }

    fn agenda(&self) -> &Agenda {
        match self {
            Self::System(timer) => &timer.agenda,
            Self::Manual(clock) => clock.agenda(),
            #[cfg(feature = "tokio")]
            Self::Tokio(timer) => &timer.agenda,
        }
    }

    fn wake(&self) {
        match self {
            Self::System(timer) => timer.wake(),
            Self::Manual(_) => {}
            #[cfg(feature = "tokio")]
            Self::Tokio(timer) => timer.wake(),
        }
    }
}

struct Attachment {
    driver: Driver,
    number: u64,
}

impl Timekeeper for Attachment {
    fn now(&self) -> Time {
        self.driver.now()
    }

    fn fire_at(&self, due: Time) {
        if self.driver.agenda().book(self.number, due) {
            self.driver.wake();
        }
    }

    fn is_punctual(&self) -> bool {
        matches!(self.driver, Driver::System(_))
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.driver.agenda().remove(self.number);
    }
}
