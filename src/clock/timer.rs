//! How a clock and what runs on it see each other.

use std::sync::Arc;

use crate::sys::time::Time;
use crate::sys::timeline::Timeline;

/// The engine's view of its clock, and of whatever runs its timers.
pub(crate) trait TimerHandle: Send + Sync {
    fn now(&self) -> Time;

    /// The timeline, brought up to date with the wall clock.
    fn timeline(&self) -> &Arc<Timeline>;

    /// Asks for a call of [`TimerTarget::fire_timers`] at `due` or sooner. It never waits for a lane.
    fn fire_at(&self, due: Time);

    /// Whether a thread fires timers on time. If not, a receive fires those that are due.
    fn has_timer_thread(&self) -> bool;
}

/// A clock's view of an engine.
pub(crate) trait TimerTarget: Send + Sync {
    /// When [`fire_timers`](Self::fire_timers) should next be called.
    fn next_timer(&self) -> Time;

    /// Fires a bounded number of the timers that are due, after any round that is under way.
    fn fire_timers(&self);
}
