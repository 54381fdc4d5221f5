//! A received message, and the ways to name its lease.

use std::fmt;
use std::ops::Deref;
use std::time::{Duration, SystemTime};

use super::envelope::Envelope;
#[cfg(doc)]
use crate::error::Error;
use crate::error::Result;
use crate::store::{AnyMessage, LeaseRef};
use crate::types::nack::Nack;
use crate::types::receipt::Receipt;
use crate::types::settlement::Settlement;

/// A received message, leased until it is settled or its visibility timeout ends.
///
/// Its body and metadata are on the [`Envelope`] that it dereferences to. Dropping it settles
/// nothing: the message comes back when the lease ends, and its group waits until then.
///
/// On a FIFO queue, a call after the lease has ended changes nothing and returns
/// [`Error::LeaseLost`]. On a standard queue there is no order to
/// protect, so it acts on the message for as long as that exists.
///
/// ```
/// # use std::time::Duration;
/// # use laneq::{Broker, Message, QueueConfig};
/// # laneq::blocking::wait(async {
/// # let queue = Broker::memory().create_queue("jobs", QueueConfig::fifo()).await?;
/// # queue.send(Message::new("resize").group("photo-1")).await?;
/// # let resize = |_| true;
/// let delivery = queue.receive().await?;
/// delivery.extend(Duration::from_secs(300)).await?; // This one is slow.
/// if resize(delivery.body()) {
///     delivery.ack().await?;
/// } else {
///     delivery.nack_after(Duration::from_secs(10)).await?;
/// }
/// # Ok::<(), laneq::Error>(()) }).unwrap();
/// ```
#[must_use = "ack or nack it, or its group waits for the lease to end"]
pub struct Delivery(pub(crate) Envelope);

impl From<AnyMessage> for Delivery {
    #[inline]
    fn from(message: AnyMessage) -> Self {
        Self(Envelope::new(message))
    }
}

impl Delivery {
    /// Removes the message for good, and lets its group go on. Repeating it does no harm.
    ///
    /// # Errors
    ///
    /// [`Error::LeaseLost`] if the lease has ended, and the [common errors](crate::Queue#errors).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the change happens wholly or not at all. The call is safe to
    /// repeat.
    #[inline]
    pub async fn ack(&self) -> Result<()> {
        dispatch!(&self.0.0, async |message| message.settle(Settlement::Ack))
    }

    /// Acks if that takes no wait and nothing unusual, and says so. Otherwise it changes nothing.
    #[cfg(feature = "tokio")]
    pub(crate) fn ack_at_once(&self) -> bool {
        matches!(&self.0.0, crate::store::Backend::Local(message) if message.ack_at_once())
    }

    /// Gives the message back at once, as a failed attempt. It keeps its place in its group.
    ///
    /// With no poison policy, a message that always fails then comes back in a busy loop.
    /// [`nack_after`](Self::nack_after) avoids that.
    ///
    /// # Errors
    ///
    /// As [`ack`](Self::ack).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the change happens wholly or not at all.
    pub async fn nack(&self) -> Result<()> {
        self.nack_with(Nack::new()).await
    }

    /// As [`nack`](Self::nack), but the message and its group wait for `delay` first.
    ///
    /// # Errors
    ///
    /// As [`ack`](Self::ack), and [`Error::Invalid`] for a delay over the
    /// [limit](crate::limits::DURATION).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the change happens wholly or not at all.
    pub async fn nack_after(&self, delay: Duration) -> Result<()> {
        self.nack_with(Nack::new().after(delay)).await
    }

    /// Gives the message back with a delay, a reason, or at no cost to its attempts.
    ///
    /// # Errors
    ///
    /// As [`ack`](Self::ack), and [`Error::Invalid`] for a delay over the
    /// [limit](crate::limits::DURATION).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the change happens wholly or not at all.
    pub async fn nack_with(&self, nack: Nack) -> Result<()> {
        dispatch!(&self.0.0, async |message| message.settle(Settlement::nack(nack)?))
    }

    /// Makes the lease end `timeout` from now, which may also be sooner than before.
    ///
    /// # Errors
    ///
    /// As [`ack`](Self::ack), and [`Error::Invalid`] for a timeout over the
    /// [limit](crate::limits::DURATION).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the change happens wholly or not at all.
    pub async fn extend(&self, timeout: Duration) -> Result<()> {
        dispatch!(&self.0.0, async |message| message.settle(Settlement::extend(timeout)?))
    }

    /// When the lease ends, unless it is unlimited. It does not see extensions made by receipt.
    pub fn deadline(&self) -> Option<SystemTime> {
        let deadline = dispatch!(&self.0.0, |message| message.deadline());
        deadline.finite().map(|time| self.timeline().to_wall(time))
    }

    /// A printable token that settles this delivery through its [`Queue`](crate::Queue).
    pub fn receipt(&self) -> Receipt {
        dispatch!(&self.0.0, |message| message.receipt())
    }
}

impl Deref for Delivery {
    type Target = Envelope;

    #[inline]
    fn deref(&self) -> &Envelope {
        &self.0
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.debug("Delivery", f).finish_non_exhaustive()
    }
}

/// A value that names a lease: a [`Delivery`], a [`Receipt`], or a reference to either. The trait
/// is sealed.
pub trait AsReceipt: sealed::Sealed {}

pub(crate) mod sealed {
    pub enum Handle<'a> {
        Delivery(&'a super::Delivery),
        Receipt(&'a super::Receipt),
    }

    pub trait Sealed {
        fn handle(&self) -> Handle<'_>;
    }
}

impl<T: sealed::Sealed> AsReceipt for T {}

#[inline]
pub(crate) fn lease_of<R: AsReceipt>(receipt: &R) -> LeaseRef<'_> {
    match receipt.handle() {
        sealed::Handle::Delivery(delivery) => LeaseRef::Message(&delivery.0.0),
        sealed::Handle::Receipt(receipt) => LeaseRef::Receipt(receipt),
    }
}

impl sealed::Sealed for Delivery {
    #[inline]
    fn handle(&self) -> sealed::Handle<'_> {
        sealed::Handle::Delivery(self)
    }
}

impl sealed::Sealed for Receipt {
    fn handle(&self) -> sealed::Handle<'_> {
        sealed::Handle::Receipt(self)
    }
}

impl<T: sealed::Sealed> sealed::Sealed for &T {
    #[inline]
    fn handle(&self) -> sealed::Handle<'_> {
        T::handle(self)
    }
}
