//! A lease that is recorded, and whose receiver still waits for the store.
//!
//! Until it is handed out, the lease costs its message no attempt, and the receiver keeps it from
//! running out. The lease that the receiver asked for begins at the hand-out.

use std::task::{Poll, Waker};
use std::time::Duration;

use super::guard::LaneGuard;
use super::timers::{Slot, Target};
use super::{Engine, Grant, Payload, View};
use crate::error::Error;
use crate::kinds::HoldReason;
use crate::limits;
use crate::rules::counters::Counter;
use crate::rules::message::{FailureReason, Stored};
use crate::sys::time::{Millis, Time};
use crate::types::settlement::Settlement;

/// A receiver that waits for the store renews its leases this often.
const RENEWAL_INTERVAL: Millis = Millis::from_millis(1000);
/// A future or a stream that nobody polls stops renewing, and loses its leases after this time or
/// their own length, whichever is longer.
const PENDING_LEASE: Millis = Millis::from_millis(2000);
/// A hand-out that moves a deadline by less than this is not worth a record of its own.
const UNRECORDED_DELAY: Duration = Duration::from_millis(100);
/// How long a group is held after a read of its head has failed.
const READ_RETRY: Millis = Millis::from_millis(5000);

impl<P> Stored<P> {
    /// Renews a pending lease. Returns false if that receive's lease has ended.
    pub(super) fn keep_pending(&self, receive_count: u32, now: Time) -> bool {
        let deadline = self.lease.load().time().max(now.after(PENDING_LEASE));
        self.lease.amend(receive_count, deadline, false)
    }
}

impl<P: Payload> Grant<P> {
    /// Keeps a pending lease from running out. Returns false if it has ended.
    pub(crate) fn renew(&self, now: Time) -> bool {
        self.view.node.keep_pending(self.view.receive_count, now)
    }

    /// Begins the lease, with all of its length. One that has ended meanwhile stays so.
    pub(crate) fn hand_out(&mut self) {
        let View { lane, node, receive_count, attempts } = &self.view;
        let (recorded, leased_at) = (self.deadline.load(), self.received_at);
        let length =
            Millis::from_millis(recorded.millis().saturating_sub(leased_at.millis_rounded_up()));
        self.received_at = lane.with_lane_no_catch_up(|guard| {
            let deadline = guard.now().after(length);
            if node.lease.amend(*receive_count, deadline, *attempts > node.earlier_attempts.load())
            {
                self.deadline.store(deadline);
                guard.backlog().note_deadline(deadline);
                if deadline.since(recorded) > UNRECORDED_DELAY {
                    guard.record(node);
                }
            }
            guard.now()
        });
    }

    /// Undoes the receive, which never reached its caller.
    pub(crate) fn rescind(&self) {
        self.rescind_and(|_| ());
    }

    /// Undoes the receive of a message that could not be read, and holds its group if it is the
    /// head.
    pub(crate) fn hold_unreadable(&self, cause: &Error) {
        let (node, mut text) = (&self.view.node, cause.to_string());
        text.truncate(text.floor_char_boundary(limits::REASON_BYTES));
        self.rescind_and(|guard| {
            if guard.backlog().head().is_none_or(|head| head.sequence != node.sequence) {
                return;
            }
            *node.failure.lock() = Some(Box::new(FailureReason::Nacked(text.into())));
            if matches!(cause, Error::Damaged { .. }) {
                return guard.hold(HoldReason::BodyDamaged);
            }
            let retry = Settlement::Nack { delay: READ_RETRY, counted: false, reason: None };
            let now = guard.now();
            if let Ok(before) = node.lease.overrule(&retry, now) {
                self.view.engine().gauges.settle(before, before.settled(&retry, now), now);
                guard.hold(HoldReason::ReadFailed);
            }
        });
    }

    fn rescind_and(&self, then: impl FnOnce(&mut LaneGuard<'_, P>)) {
        let View { lane, node, receive_count, .. } = &self.view;
        lane.with_lane_no_catch_up(|guard| {
            if guard.backlog().hold_on(node).is_some() {
                return;
            }
            let inherited = node.payload.origin().map_or(0, |(_, receives)| receives);
            let before = node.lease.load();
            let Some(was_redelivery) = node.rescind(*receive_count, inherited) else { return };
            lane.engine.gauges.end(before, guard.now());
            lane.engine.counters.add(Counter::RescindedRedeliveries, was_redelivery.into());
            lane.engine.counters.add(Counter::Rescinded, 1);
            guard.record(node);
            then(guard);
        });
    }
}

/// Wakes a receiver that waits for the store when it is time to [`renew`](Grant::renew).
pub(crate) struct RenewalTimer<'a, P: Payload> {
    engine: &'a Engine<P>,
    slot: Slot,
}

impl<'a, P: Payload> RenewalTimer<'a, P> {
    pub(crate) fn new(engine: &'a Engine<P>) -> Self {
        Self { engine, slot: Slot::NONE }
    }

    /// Sets the timer again, and is ready with the time if it had run out.
    pub(crate) fn poll(&mut self, waker: &Waker) -> Poll<Time> {
        let (timers, now) = (&self.engine.timers, self.engine.now());
        let has_run_out = self.slot.due <= now;
        let due = self.slot.due.finite().filter(|_| !has_run_out);
        let due = due.unwrap_or(now.after(RENEWAL_INTERVAL));
        self.slot = timers.replace(self.slot, due, 0, Target::Task(waker.clone()));
        self.engine.arm_timer(due);
        if has_run_out { Poll::Ready(now) } else { Poll::Pending }
    }
}

impl<P: Payload> Drop for RenewalTimer<'_, P> {
    fn drop(&mut self) {
        self.engine.timers.cancel(self.slot);
    }
}
