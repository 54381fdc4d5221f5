//! Receiving, singly and in batches.

use std::time::Duration;

use super::Queue;
use crate::api::delivery::Delivery;
#[cfg(doc)]
use crate::error::Error;
use crate::error::Result;
use crate::limits::check_range;
use crate::rules::request::Request;
use crate::rules::reserve::Reserve;
use crate::sys::time::Millis;
use crate::types::receipt::Receipt;

/// The details of one receive. By default it waits for ever, with the queue's visibility timeout.
///
/// ```
/// # use std::time::Duration;
/// # use laneq::{Broker, Message, QueueConfig, ReceiveOptions};
/// # laneq::blocking::wait(async {
/// # let queue = Broker::memory().create_queue("jobs", QueueConfig::fifo()).await?;
/// # queue.send(Message::new("resize").group("photo-1")).await?;
/// let options = ReceiveOptions::new().wait(Duration::from_secs(20)).leading_run();
/// let batch = queue.receive_batch_with(10, options).await?;
/// queue.ack_batch(&batch).await?.all_ok()?;
/// # Ok::<(), laneq::Error>(()) }).unwrap();
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ReceiveOptions {
    /// `None` uses the queue's timeout, and `Some(None)` makes the leases unlimited.
    visibility_timeout: Option<Option<Duration>>,
    wait: Option<Duration>,
    leading_run: bool,
    one_group: bool,
}

impl ReceiveOptions {
    /// Waits for ever, with the queue's visibility timeout, for one message of each group.
    pub fn new() -> Self {
        Self::default()
    }

    /// The length of the leases, in place of the queue's. With `None` they never expire.
    pub fn visibility_timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
        self.visibility_timeout = Some(timeout.into());
        self
    }

    /// Gives up with nothing after `wait`. Zero does not wait at all, and [`Duration::MAX`] waits
    /// for ever.
    pub fn wait(mut self, wait: Duration) -> Self {
        self.wait = Some(wait);
        self
    }

    /// Lets a batch take all the visible messages at the front of a group, as Amazon SQS does.
    ///
    /// The caller must then process each group's messages in order, and stop at its first failure.
    pub fn leading_run(mut self) -> Self {
        self.leading_run = true;
        self
    }

    /// As [`leading_run`](Self::leading_run), and the batch takes from no second group. So a
    /// caller that works through it in order keeps no other group waiting.
    pub fn one_group(mut self) -> Self {
        self.one_group = true;
        self.leading_run()
    }

    #[inline]
    pub(crate) fn request(&self, max: usize) -> Result<Request> {
        check_range("batch size", max as u64, 1, u64::MAX)?;
        let visibility = |timeout| Millis::or_unlimited("visibility_timeout", timeout);
        let visibility = self.visibility_timeout.map(visibility).transpose()?;
        Ok(Request {
            max,
            visibility,
            leading_run: self.leading_run,
            one_group: self.one_group,
            ..Request::ONE
        })
    }

    #[inline]
    fn checked_wait(&self) -> Result<Millis> {
        Millis::or_unlimited("wait", self.wait.filter(|&wait| wait != Duration::MAX))
    }
}

/// # Receiving
///
/// A tenant's groups are served in the order in which they became ready. A receive that would wait
/// on a queue that is closed and empty returns [`Error::Drained`].
///
/// On disk, a receive that has found a message waits until the send is stored and the receive is
/// with the operating system, whatever its own timeout.
impl Queue {
    /// Waits for the next message.
    ///
    /// A lease starts when its message is received, so take a permit first and receive second:
    ///
    /// ```
    /// use std::{sync::Arc, time::Duration};
    ///
    /// use laneq::{Broker, Error, Message, Nack, QueueConfig};
    /// use tokio::sync::Semaphore;
    ///
    /// async fn handle(body: &[u8]) -> Result<(), String> {
    ///     if body == b"bad" { Err("cannot parse".to_owned()) } else { Ok(()) }
    /// }
    ///
    /// #[tokio::main]
    /// async fn main() -> laneq::Result<()> {
    ///     let broker = Broker::memory();
    ///     let dead = broker.create_queue("dead", QueueConfig::fifo()).await?;
    ///     let config = QueueConfig::fifo().dead_letter_after(3, "dead");
    ///     let jobs = broker.create_queue("jobs", config).await?;
    ///     for body in ["bad", "good"] {
    ///         jobs.send(Message::new(body).group("account-7")).await?;
    ///     }
    ///     jobs.close().await?; // so that the loop ends once all is settled
    ///
    ///     let workers = Arc::new(Semaphore::new(8));
    ///     while let Ok(permit) = workers.clone().acquire_owned().await {
    ///         let delivery = match jobs.receive().await {
    ///             Err(Error::Drained) => break,
    ///             received => received?,
    ///         };
    ///         tokio::spawn(async move {
    ///             let _permit = permit;
    ///             let backoff = Duration::from_millis(10) * delivery.attempts();
    ///             match handle(delivery.body()).await {
    ///                 Ok(()) => delivery.ack().await,
    ///                 Err(reason) => delivery.nack_with(Nack::new().after(backoff).reason(reason)).await,
    ///             }
    ///         });
    ///     }
    ///     assert_eq!(dead.receive().await?.body(), "bad");
    ///     Ok(())
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Drained`] once the queue is closed and empty, and the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future undoes the receive, and loses no message and no wake-up.
    #[inline]
    pub async fn receive(&self) -> Result<Delivery> {
        dispatch!(&self.backend, async |queue| queue.receive_next())
    }

    /// The next message, or `None` at once if no group is ready.
    ///
    /// # Errors
    ///
    /// Only the [common errors](Self#errors). A queue that is closed and empty gives `None`: see
    /// [`is_drained`](Self::is_drained).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future undoes the receive, and loses no message and no wake-up.
    #[inline]
    pub async fn try_receive(&self) -> Result<Option<Delivery>> {
        dispatch!(&self.backend, async |queue| queue.try_receive())
    }

    /// The next message, or `None` after `wait` on the broker's clock. [`Duration::MAX`] waits for
    /// ever.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] for a wait over the [limit](crate::limits::DURATION), [`Error::Drained`]
    /// if it would wait on a queue that is closed and empty, and the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future undoes the receive, and loses no message and no wake-up.
    pub async fn receive_timeout(&self, wait: Duration) -> Result<Option<Delivery>> {
        self.receive_with(ReceiveOptions::new().wait(wait)).await
    }

    /// The next message, or `None` after the options' wait.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] for an option, [`Error::Drained`] if it would wait on a queue that is
    /// closed and empty, and the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future undoes the receive, and loses no message and no wake-up.
    pub async fn receive_with(&self, options: ReceiveOptions) -> Result<Option<Delivery>> {
        let (request, wait) = (options.request(1)?, options.checked_wait()?);
        dispatch!(&self.backend, async |queue| queue.receive_one(request, wait))
    }

    /// Receives from a queue in memory, without a wait. `None` proves nothing.
    #[cfg(feature = "tokio")]
    pub(crate) fn receive_at_once(&self, request: &Request) -> Option<Delivery> {
        let crate::store::Backend::Local(queue) = &self.backend else { return None };
        queue.receive_at_once(request)
    }

    /// Waits for one message, and returns it with whatever else is ready, up to `max` in all.
    ///
    /// Each is from a different group, so they can be processed in parallel.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if `max` is 0, [`Error::Drained`] once the queue is closed and empty, and
    /// the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future undoes the receive, and loses no message and no wake-up.
    #[inline]
    pub async fn receive_batch(&self, max: usize) -> Result<Vec<Delivery>> {
        self.receive_batch_with(max, ReceiveOptions::new()).await
    }

    /// As [`receive_batch`](Self::receive_batch). It is empty if the options' wait passes first.
    ///
    /// # Errors
    ///
    /// As [`receive_with`](Self::receive_with), and [`Error::Invalid`] if `max` is 0.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future undoes the receive, and loses no message and no wake-up.
    #[inline]
    pub async fn receive_batch_with(
        &self,
        max: usize,
        options: ReceiveOptions,
    ) -> Result<Vec<Delivery>> {
        let (request, wait) = (options.request(max)?, options.checked_wait()?);
        dispatch!(&self.backend, async |queue| queue.receive_many(request, wait))
    }

    /// As [`receive_batch_with`](Self::receive_batch_with), for a caller that bounds its memory.
    ///
    /// Before a message is leased or its body is read, `reserve` is given the bytes that it counts
    /// against the backlog. The batch ends at the first refusal. If that leaves it empty, it is
    /// returned at once, so that the caller can wait for room and try again. A refusal costs a
    /// message no attempt, but other groups may then go ahead of its own.
    ///
    /// `reserve` runs while a group is locked, so it must be quick and must not use the broker. It
    /// is not called while the receive waits, and it can be called for a message that is not returned.
    ///
    /// ```
    /// # use laneq::{Broker, Message, QueueConfig, ReceiveOptions};
    /// # use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
    /// # laneq::blocking::wait(async {
    /// # let queue = Broker::memory().create_queue("jobs", QueueConfig::standard()).await?;
    /// queue.send_batch(vec![Message::new(vec![0; 400_000]); 10]).await?.all_ok()?;
    /// let taken = AtomicU64::new(0);
    /// let fits = move |bytes| taken.fetch_add(bytes, Relaxed) + bytes <= 1_000_000;
    /// assert_eq!(queue.receive_batch_within(10, ReceiveOptions::new(), fits).await?.len(), 2);
    /// # Ok::<(), laneq::Error>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    ///
    /// As [`receive_batch_with`](Self::receive_batch_with).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future undoes the receive. What `reserve` has granted is not given back.
    pub async fn receive_batch_within(
        &self,
        max: usize,
        options: ReceiveOptions,
        reserve: impl Fn(u64) -> bool + Send + Sync + 'static,
    ) -> Result<Vec<Delivery>> {
        let request = Request { reserve: Reserve::new(reserve), ..options.request(max)? };
        let wait = options.checked_wait()?;
        dispatch!(&self.backend, async |queue| queue.receive_many(request, wait))
    }

    /// Waits until a receive is likely to find a message, and leases nothing. It is for a consumer
    /// that needs something scarce for each message, and should not hold that while it is idle.
    ///
    /// Another receiver can be quicker, so follow it with [`try_receive`](Self::try_receive).
    ///
    /// # Errors
    ///
    /// [`Error::Drained`] once the queue is closed and empty, and the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future changes nothing.
    pub async fn ready(&self) -> Result<()> {
        dispatch!(&self.backend, async |queue| queue.ready())
    }

    /// Looks up the delivery that `receipt` names, for a receiver that could not keep the value.
    /// The call changes nothing.
    ///
    /// # Errors
    ///
    /// [`Error::LeaseLost`] unless the lease is live, on a standard queue too, [`Error::Invalid`]
    /// for another queue's receipt, and the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future changes nothing.
    pub async fn find_delivery(&self, receipt: &Receipt) -> Result<Delivery> {
        dispatch!(&self.backend, async |queue| queue.find_delivery(receipt) => Delivery::from)
    }
}
