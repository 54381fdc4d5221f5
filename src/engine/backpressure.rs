//! Backpressure: senders that wait for a limit to have room.

use std::future::poll_fn;
use std::task::Poll;

use super::waiters::{WaitFor, Waiters};
use super::{Engine, Payload};
use crate::error::{Error, Limit, Result, SendError};
use crate::rules::fingerprint::Fingerprint;
use crate::types::id::Sent;

impl<P: Payload> Engine<P> {
    /// Repeats `send` whenever the limit that refused it may have room.
    pub(crate) async fn send_when_room<M>(
        &self,
        message: M,
        weight: u32,
        send: impl Fn(M) -> Result<Sent, SendError<M>>,
    ) -> Result<Sent, SendError<M>> {
        let mut message = Some(message);
        let (mut waiter, mut waiter_by_weight) =
            (self.senders.waiter(), self.senders_by_weight.waiter());
        poll_fn(|cx| {
            let mut parked_on = None;
            while let Some(attempt) = message.take() {
                let refused = match send(attempt) {
                    Ok(sent) => return Poll::Ready(Ok(sent)),
                    Err(refused) => refused,
                };
                let Some(wait_for) = self.what_to_wait_for(refused.error()) else {
                    return Poll::Ready(Err(refused));
                };
                message = Some(refused.into_message());
                if parked_on.replace(wait_for) == Some(wait_for) {
                    break;
                }
                waiter.park(wait_for, cx.waker());
                match wait_for {
                    WaitFor::Capacity => {
                        waiter_by_weight.park(WaitFor::CapacityFor(None, weight), cx.waker())
                    }
                    WaitFor::GroupCapacity(lane) => {
                        waiter_by_weight.park(WaitFor::CapacityFor(Some(lane), weight), cx.waker());
                    }
                    _ => waiter_by_weight.leave(),
                }
                if wait_for == WaitFor::WindowCapacity {
                    self.arm_timer(self.window_due());
                }
            }
            match parked_on {
                Some(WaitFor::Capacity) => self.senders_by_weight.wake_lighter_than(None, weight),
                Some(WaitFor::GroupCapacity(lane)) => {
                    self.senders_by_weight.wake_lighter_than(Some(lane), weight)
                }
                _ => {}
            }
            Poll::Pending
        })
        .await
    }

    fn what_to_wait_for(&self, error: &Error) -> Option<WaitFor> {
        let Error::Full { limit, .. } = error else { return None };
        Some(match limit {
            Limit::Backlog => WaitFor::Capacity,
            Limit::GroupBacklog(group) => WaitFor::GroupCapacity(self.lane_key(group).ok()?),
            Limit::TenantBacklog(tenant) => WaitFor::GroupCapacity(self.key_of_tenant(tenant)),
            Limit::Window => WaitFor::WindowCapacity,
            Limit::Disk => WaitFor::DiskCapacity,
            Limit::Facts => return None,
        })
    }

    /// Has every send that waits for room try again.
    pub(crate) fn wake_senders(&self) {
        Waiters::wake_all([&self.senders]);
    }

    /// Whether [`notify_capacity`](Self::notify_capacity) could have anybody to wake.
    #[inline]
    pub(super) fn has_capacity_waiters(&self) -> bool {
        self.has_status(super::CLOSED) || !self.senders.is_empty()
    }

    /// Wakes the callers that wait for capacity or for a drain, after messages have left `lane`.
    #[inline]
    pub(super) fn notify_capacity(&self, lane: Fingerprint) {
        if self.is_drained() {
            Waiters::wake_all([&self.receivers, &self.senders]);
        } else if self.senders.wake_one(WaitFor::Capacity) {
            self.senders.wake_one(WaitFor::GroupCapacity(lane));
            if self.has_status(super::LIMITED) {
                self.wake_senders_of_tenants();
            }
        }
    }
}
