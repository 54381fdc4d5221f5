//! Real time, and the thread that fires timers on it.

use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

use super::agenda::{Agenda, Next};
use crate::error::{Error, Result};
use crate::time::Time;

/// Read directly, because `Instant`'s arithmetic is a hundred instructions, three times a message.
#[cfg(unix)]
#[inline]
fn monotonic() -> Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[cfg(not(unix))]
fn monotonic() -> Duration {
    static START: OnceLock<std::time::Instant> = OnceLock::new();
    START.get_or_init(std::time::Instant::now).elapsed()
}

pub(crate) struct SystemTimer {
    origin: Time,
    started: Duration,
    thread: OnceLock<Thread>,
    pub(super) agenda: Agenda,
}

impl SystemTimer {
    pub(super) fn start(not_before: Time) -> Result<Arc<Self>> {
        let timer = Arc::new(Self {
            origin: Time::wall_clock().max(not_before),
            started: monotonic(),
            thread: OnceLock::new(),
            agenda: Agenda::default(),
        });
        let shared = timer.clone();
        let handle = thread::Builder::new()
            .name("laneq-timers".to_owned())
            .spawn(move || shared.run())
            .map_err(|cause| Error::system("start the timer thread", cause))?;
        timer.thread.get_or_init(|| handle.thread().clone());
        Ok(timer)
    }

    #[inline]
    pub(super) fn now(&self) -> Time {
        self.origin.advanced_by(monotonic().saturating_sub(self.started))
    }

    pub(super) fn wake(&self) {
        if let Some(thread) = self.thread.get() {
            thread.unpark();
        }
    }

    fn run(&self) {
        loop {
            match self.agenda.next(self.now()) {
                Next::Fire(appointment) => appointment.keep(),
                Next::Sleep(Time::NEVER) => thread::park(),
                Next::Sleep(until) => thread::park_timeout(until.since(self.now())),
                Next::Stop => return,
            }
        }
    }
}
