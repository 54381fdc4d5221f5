//! The leases that one slot holds, and keeping them alive.
//!
//! The slot settles and the supervisor extends, each with the [`HeldLeases`] locked, so that no
//! late extension can undo the delay of a nack.

use std::collections::VecDeque;
use std::time::Duration;

use futures_lite::future::zip;
use tokio::time::Instant;

use super::{Job, Plan, WorkerReport};
use crate::types::nack::Nack;
use crate::{Delivery, Error, LeaseEnd, Result};

pub(super) struct HeldLeases {
    /// The running job, and the time at which its handler is stopped.
    pub(super) running: Option<(Job, Instant)>,
    /// The later messages of the running job's group, in order.
    pub(super) prefetched: VecDeque<Delivery>,
    /// When the leases were taken or last extended.
    pub(super) renewed_at: Instant,
    /// The leases may be somebody else's now, so they must be left alone.
    pub(super) lease_is_lost: bool,
    /// An ack of the running job got no reply.
    pub(super) may_be_acked: bool,
    /// The running job's message has been acked, by its handler or by a call that got no reply.
    pub(super) is_acked: bool,
    /// The error that lost the leases, if the queue or the broker has ended.
    pub(super) fatal: Option<Error>,
    pub(super) report: WorkerReport,
}

impl HeldLeases {
    pub(super) fn new() -> Self {
        Self {
            running: None,
            prefetched: VecDeque::new(),
            renewed_at: Instant::now(),
            lease_is_lost: false,
            may_be_acked: false,
            is_acked: false,
            fatal: None,
            report: WorkerReport::default(),
        }
    }

    /// Checks the clock too, because a standard queue would let an expired lease be extended or
    /// nacked, even under its next holder.
    pub(super) fn has_lease(&mut self, plan: &Plan) -> bool {
        self.lease_is_lost |= self.renewed_at.elapsed() >= plan.lease;
        !self.lease_is_lost
    }

    /// Takes in the result of a call on the running job's lease. If the message has left while that
    /// lease was live, an ack whose outcome the worker has not seen got through.
    pub(super) fn finds_own_ack(&mut self, job: &Job, result: &Result<()>) -> bool {
        let has_left = matches!(
            result,
            Err(Error::LeaseLost { cause: LeaseEnd::Removed, late_by: Duration::ZERO, .. })
        );
        self.is_acked |= has_left && (self.may_be_acked || job.acks_itself());
        self.is_acked
    }

    pub(super) async fn renew(&mut self, plan: &Plan) {
        let Some((job, stop_at)) = self.running.clone() else { return };
        let now = Instant::now();
        if now >= stop_at {
            // The slot ends the job, unless its thread is blocked. Then the leases run out.
            return job.mark_lost();
        }
        let has_lease = self.has_lease(plan);
        if has_lease && !plan.queue.broker().is_shared() {
            // On a local store an extension holds at once, however long the disk then takes.
            *job.0.held_until.lock() = now + plan.term;
        }
        let leases = async { has_lease && self.extend_leases(plan, &job, now).await };
        // The claim is extended even if the lease is lost, so that no second handler starts while
        // this one runs.
        let claim = async {
            let Some(claim) = job.0.claim.get() else { return Ok(()) };
            match claim.extend(plan.claim_lock).await {
                Err(Error::ClaimLost { completed: true, .. }) if job.acks_itself() => Ok(()),
                extended => extended.map(drop),
            }
        };
        let (is_extended, claim) = zip(leases, claim).await;
        if is_extended && claim.is_ok() {
            *job.0.held_until.lock() = now + plan.term;
        } else if self.lease_is_lost || claim.is_err_and(|error| !error.is_outage()) {
            job.mark_lost();
        }
    }

    /// Returns whether the running job's lease was extended.
    async fn extend_leases(&mut self, plan: &Plan, job: &Job, now: Instant) -> bool {
        let leases = std::iter::once(&job.0.delivery).chain(&self.prefetched);
        let extended = plan.queue.extend_batch(Vec::from_iter(leases), plan.lease).await;
        // After an outage the leases stand as they were, and the next round tries again.
        if extended.as_ref().is_err_and(Error::is_outage) {
            return false;
        }
        let results = extended.iter().flatten().enumerate();
        let is_live =
            Vec::from_iter(results.map(|(at, result)| {
                result.is_ok() || (at == 0 && self.finds_own_ack(job, result))
            }));
        (self.renewed_at, self.fatal) = (now, extended.err());
        self.lease_is_lost = is_live.first() != Some(&true);
        if is_live.contains(&false) {
            self.release_prefetched(plan).await;
        }
        !self.lease_is_lost
    }

    pub(super) async fn release_prefetched(&mut self, plan: &Plan) {
        if self.prefetched.is_empty() {
            return;
        }
        // The last message goes first, so that the group is not ready until all of them are back.
        let prefetched = Vec::from_iter(self.prefetched.drain(..).rev());
        let released = plan.queue.nack_batch(&prefetched, Nack::new().uncounted()).await;
        let released = released.iter().flatten().filter(|result| result.is_ok()).count() as u64;
        self.report.released += released;
        self.report.lost += prefetched.len() as u64 - released;
    }
}

/// When a worker is dropped, the tasks that its handler has spawned run on, so they are told to
/// stop.
impl Drop for HeldLeases {
    fn drop(&mut self) {
        if let Some((job, _)) = &self.running {
            job.mark_lost();
        }
    }
}

/// Whether the error says only that somebody else has the message or the key now, or will once
/// its time is up.
pub(super) fn is_loss(error: &Error) -> bool {
    matches!(error, Error::LeaseLost { .. } | Error::ClaimLost { .. }) || error.is_outage()
}

pub(super) fn is_transient(error: &Error) -> bool {
    matches!(error, Error::Full { .. }) || error.is_outage()
}
