//! A value received from [`Lanes`](super::Lanes).

use std::fmt;
use std::ops::Deref;
use std::time::Duration;

use super::Value;
use crate::engine::{Action, Grant};
use crate::error::Result;
use crate::nack::Nack;

/// A received value, which it dereferences to. It settles as a [`Delivery`](crate::Delivery) does.
///
/// Dropping it settles nothing: the value comes back when the lease ends.
#[must_use = "ack or nack it, or its group waits for the lease to end"]
pub struct Leased<T: Send + Sync + 'static>(pub(super) Grant<Value<T>>);

impl<T: Send + Sync + 'static> Leased<T> {
    /// Removes the value for good, and lets its group go on.
    #[inline]
    pub fn ack(&self) -> Result<()> {
        self.0.settle(Action::Ack)
    }

    /// Gives the value back at once, as a failed attempt. It keeps its place in its group.
    pub fn nack(&self) -> Result<()> {
        self.nack_with(Nack::new())
    }

    /// As [`nack`](Self::nack), but the value and its group wait for `delay` first.
    pub fn nack_after(&self, delay: Duration) -> Result<()> {
        self.nack_with(Nack::new().after(delay))
    }

    /// Gives the value back with a delay, a reason, or at no cost to its attempts.
    pub fn nack_with(&self, nack: Nack) -> Result<()> {
        self.0.settle(Action::nack(&nack)?)
    }

    /// Makes the lease end `timeout` from now.
    pub fn extend(&self, timeout: Duration) -> Result<()> {
        self.0.settle(Action::extend(timeout)?)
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

impl<T: Send + Sync + 'static> Deref for Leased<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0.view.payload().0
    }
}

impl<T: fmt::Debug + Send + Sync + 'static> fmt::Debug for Leased<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Leased")
            .field("group", &self.group())
            .field("receive_count", &self.receive_count())
            .field("value", &**self)
            .finish()
    }
}
