//! Ack, nack and extend through the queue.

use crate::engine::Grant;
use crate::error::Result;
use crate::store::local::LocalQueue;
use crate::store::{Backend, LeaseRef};
use crate::types::batch::{BatchResults, in_chunks};
use crate::types::content::Content;
use crate::types::settlement::Settlement;

impl LocalQueue {
    #[inline]
    pub(crate) fn settle(
        &self,
        lease: LeaseRef<'_>,
        settlement: Settlement,
    ) -> impl Future<Output = Result<()>> + use<'_> {
        self.confirm(self.settle_now(lease, &settlement))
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
                let other = |receipt: &R| self.settle_now(lease_of(receipt), &settlement);
                self.engine.settle_chunk(
                    chunk,
                    &settlement,
                    |receipt| grant_of(lease_of(receipt)),
                    other,
                    results,
                );
            })
        }))
    }

    fn settle_now(&self, lease: LeaseRef<'_>, settlement: &Settlement) -> Result<()> {
        match grant_of(lease) {
            Some(grant) => self.engine.settle_grant(grant, settlement),
            None => self.engine.settle_receipt(&lease.receipt(), settlement),
        }
    }
}

#[inline]
fn grant_of(lease: LeaseRef<'_>) -> Option<&Grant<Content>> {
    if let LeaseRef::Message(Backend::Local(message)) = lease { Some(&message.grant) } else { None }
}
