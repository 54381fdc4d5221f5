//! Ends the unlimited lease of a value that was handed over.
//!
//! That is an ack, except that it also bounds the empty lanes. Among a million keys few are used
//! again before their coarse timer, and keeping them all would make each send miss the cache in the
//! directory. So past [`IDLE_LANES_MAX`], a lane is reclaimed by the release that empties it.

use super::effects::Effects;
use super::{Engine, Grant, Payload, View};
use crate::sys::sizes::IDLE_LANES_MAX;
use crate::sys::time::Time;
use crate::types::settlement::Settlement;

impl<P: Payload> Engine<P> {
    /// Whether the ready queue has an entry, which may be stale.
    #[inline]
    pub(crate) fn has_ready_lane(&self) -> bool {
        !self.ready.is_empty()
    }

    /// Unlimited leases need no timers, so each coarse timer is that of a lane that has been empty.
    #[inline]
    fn keeps_idle_lanes(&self) -> bool {
        self.timers.coarse_timer_count() < IDLE_LANES_MAX
    }
}

impl<P: Payload> Grant<P> {
    /// Removes the message, and lets its group go on. It never waits for the lane's owner.
    #[inline]
    pub(crate) fn release(&self) {
        if self.view.engine().keeps_idle_lanes() || !self.ack_and_reclaim() {
            // The ack fails only once the engine is dismantled, when no group is left to go on.
            let _ = self.ack();
        }
    }

    /// Acks a lane's only message, and says so. Otherwise it changes nothing.
    #[inline(never)]
    fn ack_and_reclaim(&self) -> bool {
        let View { lane, node, receive_count, .. } = &self.view;
        if lane.core.weight() != u64::from(node.weight) {
            return false;
        }
        let (now, ack, mut effects) = (lane.engine.now(), &Settlement::Ack, Effects::new());
        let Some(owner) = lane.core.try_own() else { return false };
        let acked = lane.run_as_owner(owner, now, &mut effects, |guard| {
            let before = node.lease.settle(*receive_count, now, ack).ok()?;
            // A lane that has a timer is among those that are kept. Any other is treated as if its
            // timer had found it idle, which spares one that is paused or has just been sent to.
            if guard.core.coarse_timer_at == Time::NEVER {
                guard.core.recently_used = false;
                guard.on_coarse_timer();
            }
            Some(before)
        });
        if let Some(before) = acked {
            self.follow_up_in_time(before, ack, now);
        }
        effects.run(&lane.engine);
        acked.is_some()
    }
}
