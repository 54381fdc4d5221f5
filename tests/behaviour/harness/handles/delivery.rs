//! The stand-ins for deliveries. One that has outlived its run is settled by its receipt.

use std::fmt;
use std::ops::Deref;
use std::time::{Duration, SystemTime};

use laneq::{BatchResults, Envelope, Nack, Receipt, Result};

use super::Queue;
use crate::harness::Call;
use crate::harness::runs::Step;

#[must_use]
pub struct Delivery {
    pub(super) delivery: laneq::Delivery,
    pub(super) queue: Queue,
    pub(super) run: u64,
}

/// What names a lease.
pub trait Lease {
    /// The library's own delivery, while its run lasts.
    fn delivery(&self) -> Option<&laneq::Delivery>;
    fn to_receipt(&self) -> Receipt;
}

impl Lease for Delivery {
    fn delivery(&self) -> Option<&laneq::Delivery> {
        (self.run == self.queue.current().1).then_some(&self.delivery)
    }

    fn to_receipt(&self) -> Receipt {
        self.receipt()
    }
}

impl Lease for Receipt {
    fn delivery(&self) -> Option<&laneq::Delivery> {
        None
    }

    fn to_receipt(&self) -> Receipt {
        self.clone()
    }
}

impl<T: Lease> Lease for &T {
    fn delivery(&self) -> Option<&laneq::Delivery> {
        T::delivery(self)
    }

    fn to_receipt(&self) -> Receipt {
        T::to_receipt(self)
    }
}

macro_rules! settle {
    (on itself: $($method:ident($($argument:ident: $type:ty)?);)*) => {$(
        pub fn $method(&self, $($argument: $type)?) -> Call<'_, Result<()>> {
            Box::pin(async move {
                let (_step, queue) = self.queue.step();
                match self.delivery() {
                    Some(delivery) => delivery.$method($($argument)?).await,
                    None => queue.$method(self.receipt(), $($argument)?).await,
                }
            })
        }
    )*};
    (singly: $($method:ident($($argument:ident: $type:ty)?);)*) => {$(
        pub fn $method<'a>(
            &'a self,
            lease: impl Lease + 'a,
            $($argument: $type)?
        ) -> Call<'a, Result<()>> {
            Box::pin(async move {
                let (_step, queue) = self.step();
                match lease.delivery() {
                    Some(delivery) => queue.$method(delivery, $($argument)?).await,
                    None => queue.$method(lease.to_receipt(), $($argument)?).await,
                }
            })
        }
    )*};
    (in batches: $($method:ident($($argument:ident: $type:ty)?);)*) => {$(
        pub fn $method<'a>(
            &'a self,
            leases: impl IntoIterator<Item: Lease + 'a>,
            $($argument: $type)?
        ) -> Call<'a, Result<BatchResults<()>>> {
            let leases = Vec::from_iter(leases);
            Box::pin(async move {
                let (_step, queue) = self.step();
                let receipts = Vec::from_iter(leases.iter().map(Lease::to_receipt));
                match leases.iter().map(Lease::delivery).collect::<Option<Vec<_>>>() {
                    Some(deliveries) => queue.$method(deliveries, $($argument)?).await,
                    None => queue.$method(receipts, $($argument)?).await,
                }
            })
        }
    )*};
}

impl Queue {
    settle! { singly: ack(); nack(); nack_after(delay: Duration); extend(timeout: Duration); }
    settle! { in batches: ack_batch(); nack_batch(nack: Nack); extend_batch(timeout: Duration); }
}

impl Delivery {
    settle! {
        on itself:
        ack(); nack(); nack_after(delay: Duration); nack_with(nack: Nack); extend(timeout: Duration);
    }

    pub fn receipt(&self) -> Receipt {
        self.delivery.receipt()
    }

    pub fn deadline(&self) -> Option<SystemTime> {
        self.delivery.deadline()
    }
}

impl Deref for Delivery {
    type Target = Envelope;

    fn deref(&self) -> &Envelope {
        &self.delivery
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.delivery.fmt(f)
    }
}

/// A stream has state of its own, so it is one step for as long as it lives.
pub struct Deliveries {
    pub(super) stream: laneq::Deliveries,
    pub(super) queue: Queue,
    pub(super) _step: Step,
}

impl Deliveries {
    pub fn visibility_timeout(self, timeout: Duration) -> Self {
        Self { stream: self.stream.visibility_timeout(timeout), ..self }
    }

    pub fn next(&mut self) -> Call<'_, Option<Result<Delivery>>> {
        Box::pin(async move {
            Some(self.stream.next().await?.map(|delivery| self.queue.adopt(delivery)))
        })
    }
}
