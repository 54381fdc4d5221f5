//! What a worker did.

use std::ops::AddAssign;

/// How each message that a [`Worker`](crate::Worker) received ended there.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct WorkerReport {
    /// Handled and acked.
    pub succeeded: u64,
    /// Acked without running, because their fact was completed.
    pub skipped: u64,
    /// Failed, and given back for the queue to retry, or to apply its poison policy.
    pub failed: u64,
    /// Failed for good.
    pub failed_permanently: u64,
    /// Given back at no cost: an [uncounted](crate::Failure::uncounted) failure, leased and not
    /// started, behind a failure in its run, in progress elsewhere, or still running at the end of
    /// the grace period.
    pub released: u64,
    /// Not settled, because the lease or the claim was lost first.
    pub lost: u64,
}

/// Which count of a [`WorkerReport`] a message adds to.
#[derive(Clone, Copy)]
pub(super) enum Ending {
    Succeeded,
    Skipped,
    Failed,
    FailedPermanently,
    Released,
    Lost,
}

impl WorkerReport {
    pub(super) fn count(&mut self, ending: Ending) {
        *match ending {
            Ending::Succeeded => &mut self.succeeded,
            Ending::Skipped => &mut self.skipped,
            Ending::Failed => &mut self.failed,
            Ending::FailedPermanently => &mut self.failed_permanently,
            Ending::Released => &mut self.released,
            Ending::Lost => &mut self.lost,
        } += 1;
    }
}

impl AddAssign for WorkerReport {
    fn add_assign(&mut self, other: Self) {
        let Self { succeeded, skipped, failed, failed_permanently, released, lost } = other;
        self.succeeded += succeeded;
        self.skipped += skipped;
        self.failed += failed;
        self.failed_permanently += failed_permanently;
        self.released += released;
        self.lost += lost;
    }
}
