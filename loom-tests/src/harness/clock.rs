//! A clock that a model moves, and that remembers when the engine asked to be fired.

use std::sync::Arc;

use crate::clock::TimerHandle;
use crate::sys::sync::Ordering::Relaxed;
use crate::sys::sync::{AtomicU64, Mutex};
use crate::sys::time::Time;
use crate::sys::timeline::Timeline;

pub(super) struct Clock {
    /// Relaxed, because reading a real clock synchronises nothing.
    pub(super) millis: AtomicU64,
    /// Behind a lock, as the timer queue of the library's clocks is.
    pub(super) scheduled: Mutex<Time>,
    timeline: Arc<Timeline>,
}

impl Clock {
    pub(super) fn new() -> Self {
        let (millis, scheduled) = (AtomicU64::new(0), Mutex::new(Time::NEVER));
        Self { millis, scheduled, timeline: Arc::default() }
    }
}

impl TimerHandle for Arc<Clock> {
    fn now(&self) -> Time {
        Time::from_millis(self.millis.load(Relaxed))
    }

    fn timeline(&self) -> &Arc<Timeline> {
        &self.timeline
    }

    fn fire_at(&self, due: Time) {
        let mut scheduled = self.scheduled.lock();
        *scheduled = due.min(*scheduled);
    }

    fn has_timer_thread(&self) -> bool {
        true
    }
}
