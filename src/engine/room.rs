//! Backpressure: senders that wait for a limit to have room.

use std::future::poll_fn;
use std::task::Poll;

use super::waiters::{Topic, Waiters};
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
        let (mut seat, mut seat_by_weight) = (self.senders.seat(), self.senders.seat());
        poll_fn(|cx| {
            let mut parked_on = None;
            while let Some(attempt) = message.take() {
                let refused = match send(attempt) {
                    Ok(sent) => return Poll::Ready(Ok(sent)),
                    Err(refused) => refused,
                };
                let Some(topic) = self.topic_of(refused.error()) else {
                    return Poll::Ready(Err(refused));
                };
                message = Some(refused.into_message());
                if parked_on.replace(topic) == Some(topic) {
                    break;
                }
                seat.park(topic, cx.waker());
                match topic {
                    Topic::Room => seat_by_weight.park(Topic::RoomFor(None, weight), cx.waker()),
                    Topic::GroupRoom(lane) => {
                        seat_by_weight.park(Topic::RoomFor(Some(lane), weight), cx.waker());
                    }
                    _ => seat_by_weight.leave(),
                }
                if topic == Topic::WindowRoom {
                    self.expect_timer(self.window_due());
                }
            }
            match parked_on {
                Some(Topic::Room) => self.senders.wake_lighter_than(None, weight),
                Some(Topic::GroupRoom(lane)) => self.senders.wake_lighter_than(Some(lane), weight),
                _ => {}
            }
            Poll::Pending
        })
        .await
    }

    fn topic_of(&self, error: &Error) -> Option<Topic> {
        let Error::Full { limit, .. } = error else { return None };
        Some(match limit {
            Limit::Backlog => Topic::Room,
            Limit::GroupBacklog(group) => Topic::GroupRoom(self.lane_key(group).ok()?),
            Limit::Window => Topic::WindowRoom,
            Limit::Disk => Topic::DiskRoom,
            Limit::Facts => return None,
        })
    }

    /// Has every send that waits for room try again.
    pub(crate) fn wake_senders(&self) {
        Waiters::wake_all([&self.senders]);
    }

    /// Tells those who wait that messages have left `lane`.
    #[inline]
    pub(super) fn announce_room(&self, lane: Fingerprint) {
        if self.is_drained() {
            Waiters::wake_all([&self.receivers, &self.senders]);
        } else if !self.senders.is_empty() {
            self.senders.wake_one(Topic::Room);
            self.senders.wake_one(Topic::GroupRoom(lane));
        }
    }
}
