//! Ack, nack and extend through the queue.

use crate::error::Result;
use crate::store::local::LocalQueue;
use crate::store::{Backend, LeaseRef};
use crate::sys::time::Time;
use crate::types::batch::{BatchResults, in_chunks};
use crate::types::settlement::Settlement;

impl LocalQueue {
    #[inline]
    pub(crate) fn settle(
        &self,
        lease: LeaseRef<'_>,
        settlement: Settlement,
    ) -> impl Future<Output = Result<()>> + use<'_> {
        self.confirm(self.settle_at(lease, &settlement, self.engine.now()))
    }

    #[inline]
    pub(crate) fn settle_batch<R>(
        &self,
        receipts: impl IntoIterator<Item = R>,
        lease_of: impl Fn(&R) -> LeaseRef<'_>,
        settlement: Settlement,
    ) -> impl Future<Output = Result<BatchResults<()>>> {
        self.confirm(self.engine.check_alive().map(|()| {
            in_chunks(receipts, |chunk, results| {
                let now = self.engine.now();
                results.extend(
                    chunk.iter().map(|receipt| self.settle_at(lease_of(receipt), &settlement, now)),
                );
            })
        }))
    }

    #[inline]
    fn settle_at(&self, lease: LeaseRef<'_>, settlement: &Settlement, now: Time) -> Result<()> {
        match lease {
            LeaseRef::Message(Backend::Local(message)) => {
                self.engine.settle_grant(&message.grant, settlement, now)
            }
            lease => self.engine.settle_receipt(&lease.receipt(), settlement, now),
        }
    }
}
