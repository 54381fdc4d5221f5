//! Receiving as a stream.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::{FusedStream, Stream};

use super::{Queue, ReceiveOptions};
use crate::api::delivery::Delivery;
use crate::error::{Error, Result};
use crate::store::AnyReceiver;
use crate::sys::coop::{Cooperate, cooperate};

impl Queue {
    /// The queue's messages as a [`Stream`], which ends when the queue is closed and empty.
    ///
    /// ```
    /// # use laneq::{Broker, Message, QueueConfig};
    /// # laneq::blocking::wait(async {
    /// # let queue = Broker::memory().create_queue("jobs", QueueConfig::fifo()).await?;
    /// queue.send(Message::new("resize").group("photo-1")).await?;
    /// queue.close().await?;
    ///
    /// let mut deliveries = queue.stream();
    /// while let Some(delivery) = deliveries.next().await {
    ///     delivery?.ack().await?;
    /// }
    /// # Ok::<(), laneq::Error>(()) }).unwrap();
    /// ```
    pub fn stream(&self) -> Deliveries {
        Deliveries {
            receiver: dispatch!(&self.backend, |queue| queue.receiver().into()),
            options: ReceiveOptions::new(),
            cooperate: cooperate(),
            ended: false,
            queue: self.clone(),
        }
    }
}

/// The [`Stream`] of a queue's messages, from [`Queue::stream`].
///
/// It fetches nothing ahead, so each lease starts when its message is yielded. It never yields a
/// message while another of the same group is in flight, so spawning a task for each keeps order.
/// After an error it ends.
///
/// On disk and on PostgreSQL, a poll can lease a message that only a later poll yields. Dropping
/// the stream undoes that receive. A stream that is kept and not polled keeps the group waiting
/// until the lease ends.
#[must_use = "a stream does nothing until it is polled"]
pub struct Deliveries {
    receiver: AnyReceiver,
    options: ReceiveOptions,
    /// Charges the task's cooperative budget once for each item, so that polling an idle stream
    /// cannot use the budget up.
    cooperate: Cooperate,
    ended: bool,
    queue: Queue,
}

impl Deliveries {
    /// The length of the leases, in place of the queue's. With `None` they never expire.
    pub fn visibility_timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
        self.options = self.options.visibility_timeout(timeout);
        self
    }

    /// The next item, with no need for a `StreamExt` trait.
    ///
    /// # Errors
    ///
    /// The last item can be [`Error::Invalid`] for the visibility timeout, or one of the [common
    /// errors](crate::Queue#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future loses no message. A receive that is under way stays with the stream, and
    /// the next call finishes it.
    pub async fn next(&mut self) -> Option<Result<Delivery>> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }

    fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<Result<Delivery>> {
        let request = self.options.request(1)?;
        dispatch!(&mut self.receiver, |receiver| receiver.poll(cx, &request)).map_ok(Delivery::from)
    }
}

impl Stream for Deliveries {
    type Item = Result<Delivery>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.ended {
            return Poll::Ready(None);
        }
        ready!(Pin::new(&mut self.cooperate).poll(cx));
        let result = ready!(self.poll_receive(cx));
        (self.ended, self.cooperate) = (result.is_err(), cooperate());
        Poll::Ready(match result {
            Err(Error::Drained) => None,
            result => Some(result),
        })
    }
}

impl FusedStream for Deliveries {
    fn is_terminated(&self) -> bool {
        self.ended
    }
}

impl fmt::Debug for Deliveries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Deliveries").field("queue", &self.queue.name()).finish_non_exhaustive()
    }
}
