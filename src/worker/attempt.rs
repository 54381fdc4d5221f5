//! What surrounds one call of a handler: its claims, its time limit, its panics and the shutdown.

use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::time::Duration;

use futures_lite::FutureExt;
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, sleep_until};

use super::lease::is_transient;
use super::outcome::Outcome;
use super::slot::Slot;
use super::{Failure, Job, KeyOf, Phase};
use crate::{ClaimOutcome, Error, FactStore, Result};

/// How long work that is in progress elsewhere is put back for.
const IN_PROGRESS_DELAY: Duration = Duration::from_secs(1);

impl Slot {
    /// Runs `attempt` until it ends, panics or is cut short. The caller must drop it before its
    /// jobs are given back.
    pub(super) async fn guard(
        &self,
        attempt: Pin<&mut impl Future<Output = Outcome>>,
        jobs: &[Job],
        stop_at: Instant,
    ) -> Outcome {
        // The usual attempt never waits, so boxing the timers keeps its future small.
        let cut_short = async { Ok(Box::pin(self.cut_short(jobs, stop_at)).await) };
        let attempted = AssertUnwindSafe(attempt).catch_unwind().or(cut_short).await;
        attempted.unwrap_or_else(|panic| Outcome::Failed(Failure::of_panic(panic)))
    }

    /// Claims the job's key. Returns an outcome if the handler must not get the job.
    pub(super) async fn claim(
        &self,
        job: &Job,
        (facts, key_of): &(FactStore, KeyOf),
    ) -> Option<Outcome> {
        let key = match key_of(job) {
            Ok(key) => key,
            Err(failure) => return Some(Outcome::Failed(failure)),
        };
        Some(match facts.claim(key, self.plan.claim_lock).await {
            Ok(ClaimOutcome::Claimed(claim)) => {
                _ = job.0.claim.set(Box::new(claim));
                return None;
            }
            Ok(ClaimOutcome::Completed(_)) => Outcome::Skipped,
            Ok(ClaimOutcome::InProgress { .. }) => {
                Outcome::put_back("the same work is in progress elsewhere", IN_PROGRESS_DELAY)
            }
            Err(cause) if is_transient(&cause) => {
                tracing::warn!(target: "laneq", %cause, "a job cannot start");
                Outcome::put_back(cause, IN_PROGRESS_DELAY)
            }
            Err(key @ Error::Invalid { .. }) => Outcome::Failed(Failure::permanent(key)),
            Err(fatal) => {
                let outcome = Outcome::put_back(&fatal, Duration::ZERO);
                self.held.lock().await.fatal.get_or_insert(fatal);
                outcome
            }
        })
    }

    /// Returns an outcome if the claims took so long that a lease has ended.
    pub(super) async fn outlasted_lease(&self) -> Option<Outcome> {
        let (mut held, now) = (self.held.lock().await, Instant::now());
        let has_leases = held.running.iter_mut().all(|lease| lease.is_live(&self.plan, now));
        (!has_leases).then(|| Outcome::put_back("the lease was lost", IN_PROGRESS_DELAY))
    }

    /// Calls the handler, unless the worker is stopping.
    pub(super) async fn handle<F>(&self, call: impl FnOnce() -> F) -> Outcome
    where
        F: Future<Output = Result<(), Failure>>,
    {
        if !self.shutdown.is_caught_up() {
            self.shutdown.caught_up().await;
        }
        if self.is_stopping() {
            return Outcome::put_back(
                "the worker shut down before the job started",
                Duration::ZERO,
            );
        }
        call().await.into()
    }

    /// Waits for a reason to give up on the jobs, and then marks them as lost.
    pub(super) async fn cut_short(&self, jobs: &[Job], stop_at: Instant) -> Outcome {
        let timed_out = async {
            mark_expired(jobs, stop_at).await;
            sleep_until(stop_at).await;
            Outcome::TimedOut
        };
        let aborted = async {
            self.reached(Phase::Aborting).await;
            let reason = "the worker shut down before the handler finished";
            let failure = Failure::new(reason).after(Duration::ZERO).uncounted();
            Outcome::Released(failure.outcome_unknown())
        };
        // A handler that is never idle would leave none of the task's cooperative budget for these
        // timers.
        let outcome = unconstrained(timed_out.or(aborted)).await;
        jobs.iter().for_each(Job::mark_lost);
        outcome
    }
}

/// Until `stop_at`, marks each job as lost when its lease ends, which a renewal that hangs cannot do.
async fn mark_expired(jobs: &[Job], stop_at: Instant) {
    let held_until = |job: &Job| *job.0.held_until.lock();
    let first_end = || jobs.iter().filter(|job| !job.is_lost()).map(held_until).min();
    while let Some(end) = first_end().filter(|&end| end < stop_at) {
        sleep_until(end).await;
        jobs.iter().filter(|job| held_until(job) <= end).for_each(Job::mark_lost);
    }
}
