//! A received message, and the ways to name its lease.

use std::fmt;
use std::ops::Deref;
use std::time::{Duration, SystemTime};

use crate::content::Content;
use crate::engine::{Action, Grant};
use crate::envelope::{Envelope, Resident};
use crate::error::Result;
use crate::nack::Nack;
#[cfg(feature = "postgres")]
use crate::postgres::Verb;
use crate::receipt::Receipt;

/// A received message, leased until it is settled or its visibility timeout ends.
///
/// Its body and metadata are on the [`Envelope`] that it dereferences to. Dropping it settles
/// nothing: the message comes back when the lease ends, and its group waits until then.
///
/// On a FIFO queue, a call after the lease has ended changes nothing and returns
/// [`Error::LeaseLost`](crate::Error::LeaseLost). On a standard queue there is no order to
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
/// match resize(delivery.body()) {
///     true => delivery.ack().await?,
///     false => delivery.nack_after(Duration::from_secs(10)).await?,
/// }
/// # Ok::<(), laneq::Error>(()) }).unwrap();
/// ```
#[must_use = "ack or nack it, or its group waits for the lease to end"]
pub struct Delivery(pub(crate) Envelope);

impl From<Resident> for Delivery {
    fn from(message: Resident) -> Self {
        Self(message.into())
    }
}

impl Delivery {
    #[inline]
    pub(crate) fn new(grant: Grant<Content>) -> Self {
        Self(Resident::new(grant).into())
    }

    /// Removes the message for good, and lets its group go on. Repeating it does no harm.
    #[inline]
    pub async fn ack(&self) -> Result<()> {
        let message = in_process!(&self.0.0, |copy| copy.queue.settle(copy.into(), Verb::Ack));
        message.settle(Action::Ack).await
    }

    /// Gives the message back at once, as a failed attempt. It keeps its place in its group.
    ///
    /// With no poison policy, a message that always fails then comes back in a busy loop, which
    /// never yields to other tasks. [`nack_after`](Self::nack_after) avoids that.
    pub async fn nack(&self) -> Result<()> {
        self.nack_with(Nack::new()).await
    }

    /// As [`nack`](Self::nack), but the message and its group wait for `delay` first.
    pub async fn nack_after(&self, delay: Duration) -> Result<()> {
        self.nack_with(Nack::new().after(delay)).await
    }

    /// Gives the message back with a delay, a reason, or at no cost to its attempts.
    pub async fn nack_with(&self, nack: Nack) -> Result<()> {
        let message =
            in_process!(&self.0.0, |copy| copy.queue.settle(copy.into(), Verb::Nack(nack)));
        message.settle(Action::nack(&nack)?).await
    }

    /// Makes the lease end `timeout` from now, which may also be sooner than before.
    pub async fn extend(&self, timeout: Duration) -> Result<()> {
        let message =
            in_process!(&self.0.0, |copy| copy.queue.settle(copy.into(), Verb::Extend(timeout)));
        message.settle(Action::extend(timeout)?).await
    }

    /// When the lease ends, unless it is unlimited. It does not see extensions made by receipt.
    pub fn deadline(&self) -> Option<SystemTime> {
        let deadline = either!(&self.0.0, |message| &message.grant.deadline, |copy| &copy.deadline);
        deadline.load().finite().map(|time| self.timeline().to_wall(time))
    }

    /// A printable token that settles this delivery through its [`Queue`](crate::Queue).
    pub fn receipt(&self) -> Receipt {
        either!(&self.0.0, |message| message.grant.receipt(), |copy| copy.receipt())
    }
}

impl Resident {
    #[inline]
    fn settle(&self, action: Action<'_>) -> impl Future<Output = Result<()>> + use<'_> {
        self.grant.view.engine().confirm(self.grant.settle(action))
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

/// What names a lease: a [`Delivery`], a [`Receipt`], or a reference to either. It is sealed.
pub trait AsReceipt: sealed::Sealed {}

pub(crate) mod sealed {
    pub enum Handle<'a> {
        Delivery(&'a super::Delivery),
        Receipt(&'a super::Receipt),
    }

    impl Handle<'_> {
        pub(crate) fn receipt(&self) -> super::Receipt {
            match *self {
                Self::Delivery(delivery) => delivery.receipt(),
                Self::Receipt(receipt) => receipt.clone(),
            }
        }
    }

    pub trait Sealed {
        fn handle(&self) -> Handle<'_>;
    }
}

impl<T: sealed::Sealed> AsReceipt for T {}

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
