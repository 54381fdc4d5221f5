//! Real time, and the thread that fires timers on it.

use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

use super::machine::{boot, monotonic};
use super::timer_queue::{Next, TimerQueue};
use crate::error::{Error, Result};
use crate::sys::time::Time;
use crate::sys::timeline::{Reading, SavedTimeline, Timeline};

/// The wall clock has been set if it moves by more than this against the monotonic clock.
const PRECISION: Duration = Duration::from_millis(20);

pub(crate) struct SystemTimer {
    /// Broker time less monotonic time, in microseconds, wrapping.
    offset: u64,
    thread: OnceLock<Thread>,
    /// A callback for each step of the wall clock that a caller comes across.
    pub(super) on_step: OnceLock<Arc<dyn Fn() + Send + Sync>>,
    pub(super) timeline: Arc<Timeline>,
    pub(super) timer_queue: TimerQueue,
}

/// The monotonic clock and the others, read again if the thread was stopped in between.
fn read_clocks() -> (Duration, Reading) {
    let mut tries = 0;
    loop {
        let before = monotonic();
        let reading = Reading { boot: boot(), wall: Time::wall_clock(), precision: PRECISION };
        let after = monotonic();
        tries += 1;
        if after.saturating_sub(before) < PRECISION / 20 || tries == 10 {
            return (after, reading);
        }
    }
}

/// `Duration::as_micros` works in 128 bits, and this is read three times a message.
#[inline]
fn micros(monotonic: Duration) -> u64 {
    monotonic.as_secs() * 1_000_000 + u64::from(monotonic.subsec_micros())
}

impl SystemTimer {
    pub(super) fn start(saved: &SavedTimeline, stopped_at: Time) -> Result<Arc<Self>> {
        let (started, reading) = read_clocks();
        let origin = saved.resume_at(stopped_at, reading);
        let timer = Arc::new(Self {
            offset: origin.micros().wrapping_sub(micros(started)),
            thread: OnceLock::new(),
            on_step: OnceLock::new(),
            timeline: Arc::new(Timeline::resume(saved, stopped_at, origin, reading)),
            timer_queue: TimerQueue::default(),
        });
        let shared = timer.clone();
        let handle = thread::Builder::new()
            .name("laneq-timers".to_owned())
            .spawn(move || shared.run())
            .map_err(|cause| Error::refused_by_system("start the timer thread", cause))?;
        timer.thread.get_or_init(|| handle.thread().clone());
        Ok(timer)
    }

    #[inline]
    pub(super) fn now(&self) -> Time {
        self.time_at(monotonic())
    }

    #[inline]
    fn time_at(&self, monotonic: Duration) -> Time {
        Time::from_micros(micros(monotonic).wrapping_add(self.offset)).min(Time::CLOCK_MAX)
    }

    pub(super) fn check_wall_clock(&self) {
        if !self.timeline.agrees(self.now(), Time::wall_clock(), PRECISION) {
            let (monotonic, reading) = read_clocks();
            let now = self.time_at(monotonic);
            if !self.timeline.agrees(now, reading.wall, PRECISION) {
                self.timeline.follow(now, reading);
                if let Some(on_step) = self.on_step.get() {
                    on_step();
                }
            }
        }
    }

    pub(super) fn wake(&self) {
        if let Some(thread) = self.thread.get() {
            thread.unpark();
        }
    }

    fn run(&self) {
        loop {
            // Timers follow activity closely, so these checks tell what came before a suspend.
            self.check_wall_clock();
            match self.timer_queue.next(self.now()) {
                Next::Fire(timer) => timer.fire(),
                Next::Sleep(Time::NEVER) => thread::park(),
                Next::Sleep(until) => thread::park_timeout(until.since(self.now())),
                Next::Stop => return,
            }
        }
    }
}
