//! Hears from Linux when the wall clock is set or the machine resumes, so that an idle store can
//! save the step before a power cut makes it look like downtime.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use rustix::io::Errno;
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

use crate::error::{Error, Result};
use crate::sys::background;
use crate::sys::time::Time;

/// A thread that sleeps until the next step. Dropping this ends it.
pub(crate) struct StepWatcher(Arc<Shared>);

struct Shared {
    timer: OwnedFd,
    is_stopping: AtomicBool,
}

impl Shared {
    /// A read of the timer returns when the wall clock reaches `seconds`, or is set.
    fn arm(&self, seconds: u64) -> Result<(), Errno> {
        let it_value = Timespec { tv_sec: seconds as i64, tv_nsec: 0 };
        let time = Itimerspec { it_interval: Timespec::default(), it_value };
        let flags = TimerfdTimerFlags::ABSTIME | TimerfdTimerFlags::CANCEL_ON_SET;
        rustix::time::timerfd_settime(&self.timer, flags, &time).map(drop)
    }
}

impl StepWatcher {
    pub(crate) fn start(on_step: impl Fn() + Send + 'static) -> Result<Self> {
        let failed = |cause| Error::refused_by_system("watch the wall clock", cause);
        let timer = rustix::time::timerfd_create(TimerfdClockId::Realtime, TimerfdFlags::CLOEXEC);
        let shared = Arc::new(Shared { timer: timer.map_err(failed)?, is_stopping: false.into() });
        shared.arm(Time::NEVER.millis() / 1000).map_err(failed)?;
        let watcher = Self(shared.clone());
        background::spawn("laneq-clock", move || {
            while !shared.is_stopping.load(SeqCst) {
                match rustix::io::read(&shared.timer, &mut [0; 8]) {
                    Err(Errno::CANCELED) => on_step(),
                    Err(Errno::INTR) => {}
                    _ => return,
                }
            }
        })?;
        Ok(watcher)
    }
}

impl Drop for StepWatcher {
    fn drop(&mut self) {
        self.0.is_stopping.store(true, SeqCst);
        // A time in the past ends the read. The call reports a pending step as an error, and still
        // sets the timer.
        let _ = self.0.arm(1);
    }
}
