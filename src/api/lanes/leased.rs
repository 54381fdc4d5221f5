//! A value received from [`Lanes`](super::Lanes).

use std::fmt;
use std::time::{Duration, SystemTime};

use super::Value;
use crate::engine::Grant;
#[cfg(doc)]
use crate::error::Error;
use crate::error::Result;
use crate::types::id::MessageId;
use crate::types::nack::Nack;
use crate::types::settlement::Settlement;

/// A received [value](Self::value) and its lease. It settles as a [`Delivery`](crate::Delivery) does.
///
/// Dropping it settles nothing: the value comes back when the lease ends.
#[must_use = "ack or nack it, or its group waits for the lease to end"]
pub struct Leased<T: Send + Sync + 'static>(pub(super) Grant<Value<T>>);

impl<T: Send + Sync + 'static> Leased<T> {
    /// The value that was sent.
    #[inline]
    pub fn value(&self) -> &T {
        &self.0.view.payload().0
    }

    /// Removes the value for good, and lets its group go on.
    ///
    /// # Errors
    ///
    /// [`Error::LeaseLost`] if the lease has ended, and [`Error::BrokerClosed`] if every handle to
    /// the lanes was dropped.
    #[inline]
    pub fn ack(&self) -> Result<()> {
        self.0.ack().map_err(|refusal| *refusal)
    }

    /// Gives the value back at once, as a failed attempt. It keeps its place in its group.
    ///
    /// # Errors
    ///
    /// As [`ack`](Self::ack).
    pub fn nack(&self) -> Result<()> {
        self.nack_with(Nack::new())
    }

    /// As [`nack`](Self::nack), but the value and its group wait for `delay` first.
    ///
    /// # Errors
    ///
    /// As [`ack`](Self::ack), and [`Error::Invalid`] for a delay over the
    /// [limit](crate::limits::DURATION).
    pub fn nack_after(&self, delay: Duration) -> Result<()> {
        self.nack_with(Nack::new().after(delay))
    }

    /// Gives the value back with a delay, a reason, or at no cost to its attempts.
    ///
    /// # Errors
    ///
    /// As [`ack`](Self::ack), and [`Error::Invalid`] for a delay over the
    /// [limit](crate::limits::DURATION).
    pub fn nack_with(&self, nack: Nack) -> Result<()> {
        self.0.settle(&Settlement::nack(nack)?).map_err(|refusal| *refusal)
    }

    /// Makes the lease end `timeout` from now.
    ///
    /// # Errors
    ///
    /// As [`ack`](Self::ack), and [`Error::Invalid`] for a timeout over the
    /// [limit](crate::limits::DURATION).
    pub fn extend(&self, timeout: Duration) -> Result<()> {
        self.0.settle(&Settlement::extend(timeout)?).map_err(|refusal| *refusal)
    }

    /// When the lease ends, unless it is unlimited.
    pub fn deadline(&self) -> Option<SystemTime> {
        self.0.deadline.load().finite().map(|time| self.0.view.engine().timeline().to_wall(time))
    }

    /// The ID that its send returned, and that log events give.
    pub fn id(&self) -> MessageId {
        self.0.view.id()
    }

    /// The receives that count towards [`hold_after`](super::LanesBuilder::hold_after).
    pub fn attempts(&self) -> u32 {
        self.0.view.attempts
    }

    /// The group that it was sent to.
    pub fn group(&self) -> &str {
        self.0.view.group()
    }

    /// The sequence number that its send returned.
    pub fn sequence(&self) -> u64 {
        self.0.view.sequence()
    }

    /// How often it has been received: 1 on its first delivery.
    pub fn receive_count(&self) -> u32 {
        self.0.view.receive_count
    }
}

impl<T: fmt::Debug + Send + Sync + 'static> fmt::Debug for Leased<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Leased")
            .field("group", &self.group())
            .field("receive_count", &self.receive_count())
            .field("value", self.value())
            .finish()
    }
}
