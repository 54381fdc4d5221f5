//! The loop of a slot whose handler takes many jobs at a time.
//!
//! A batch that fails as a whole is bisected while the slot still holds its leases. So the queue
//! sees nothing of the retries, and no other receiver can come between two halves of a run.

use std::convert::Infallible;
use std::pin::pin;

use tokio::time::Instant;
use tracing::Instrument;

use super::outcome::Outcome;
use super::overlap::overlapped;
use super::slot::{Slot, TimeSlice};
use super::{HandlerOf, Job, KeyOf};
use crate::{FactStore, Result};

/// For each job of an attempt, the outcome that keeps it from the handler, if there is one. It is
/// empty without facts.
type Excuses = Vec<Option<Outcome>>;

/// What has become of the jobs of an attempt.
enum Tried {
    Settled,
    /// They failed together, and are the first of the waiting jobs again.
    Rewound,
}

impl Slot {
    /// Ends with `Drained` if nothing has gone wrong.
    pub(super) async fn run_batches(&self, handler: &HandlerOf<Vec<Job>>) -> Result<Infallible> {
        let (mut slice, mut sizes) = (TimeSlice::begin(), Vec::new());
        loop {
            let _permit = self.gather().await?;
            // The waiting jobs are tried in parts of these sizes, from the top of the stack.
            sizes.push(self.plan.receive_max);
            while let Some(size) = sizes.pop() {
                if let Some((jobs, stop_at)) = self.start_batch(size).await {
                    let span = self.plan.span(&jobs);
                    let tried = self.run_batch(handler, &jobs, stop_at).instrument(span).await?;
                    if matches!(tried, Tried::Rewound) {
                        sizes.extend([jobs.len() / 2, jobs.len().div_ceil(2)]);
                    }
                    self.check_waiting(&jobs, stop_at).await;
                }
                slice.yield_if_over().await;
            }
        }
    }

    async fn start_batch(&self, size: usize) -> Option<(Vec<Job>, Instant)> {
        let mut held = self.held.lock().await;
        let stop_at = self.start(&mut held, size).await?;
        Some((held.running_jobs(), stop_at))
    }

    async fn run_batch(
        &self,
        handler: &HandlerOf<Vec<Job>>,
        jobs: &[Job],
        stop_at: Instant,
    ) -> Result<Tried> {
        let mut excuses = Excuses::new();
        let outcome =
            self.guard(pin!(self.attempt_batch(handler, jobs, &mut excuses)), jobs, stop_at).await;
        let mut held = self.held.lock().await;
        let (outcome, mut excuses) = (held.end_attempt(outcome), excuses.into_iter());
        for lease in &mut held.running {
            lease.conclude(excuses.next().flatten().unwrap_or_else(|| outcome.clone()));
        }
        if jobs.len() == 1 || !outcome.is_charged() {
            return self.settle(held, stop_at).await.map(|()| Tried::Settled);
        }
        let reason = match &outcome {
            Outcome::Failed(failure) => failure.reason(),
            _ => "it reached its time limit",
        };
        tracing::warn!(target: "laneq", ?reason, "a batch failed, and is tried again in halves");
        held.rewind(&self.plan, 0).await;
        held.fatal.take().map_or(Ok(Tried::Rewound), Err)
    }

    async fn attempt_batch(
        &self,
        handler: &HandlerOf<Vec<Job>>,
        jobs: &[Job],
        excuses: &mut Excuses,
    ) -> Outcome {
        let Some(facts) = &self.plan.facts else {
            return self.handle(handler, jobs.to_vec()).await;
        };
        *excuses = if self.plan.takes_runs {
            self.claim_run(jobs, facts).await
        } else {
            overlapped(jobs.iter().map(|job| self.claim(job, facts)).collect()).await
        };
        let claimed = Vec::from_iter(jobs.iter().filter(|job| job.token().is_some()).cloned());
        if claimed.is_empty() {
            return Outcome::Succeeded;
        }
        match self.outlasted_lease().await {
            Some(outcome) => outcome,
            None => self.handle(handler, claimed).await,
        }
    }

    async fn handle(&self, handler: &HandlerOf<Vec<Job>>, jobs: Vec<Job>) -> Outcome {
        match self.excuse().await {
            Some(outcome) => outcome,
            None => handler(jobs).await.into(),
        }
    }

    /// Claims in order, and stops at the first job that is neither claimed nor done, because
    /// nothing may run ahead of it.
    async fn claim_run(&self, jobs: &[Job], facts: &(FactStore, KeyOf)) -> Excuses {
        let mut excuses = Excuses::with_capacity(jobs.len());
        for job in jobs {
            match self.claim(job, facts).await {
                Some(obstacle) if !obstacle.is_done() => {
                    excuses.resize(jobs.len(), Some(obstacle));
                    break;
                }
                excuse => excuses.push(excuse),
            }
        }
        excuses
    }

    /// Renews the waiting leases if the attempt with `jobs` has put them in doubt. No round extends
    /// them past its time limit, and a handler that acks by itself may have committed, then failed.
    async fn check_waiting(&self, jobs: &[Job], stop_at: Instant) {
        let mut held = self.held.lock().await;
        if !held.waiting.is_empty()
            && (Instant::now() >= stop_at || jobs.iter().any(Job::acks_itself))
        {
            held.renew(&self.plan).await;
        }
    }
}
