//! What surrounds one call of a handler: its claims, its time limit, its panics and the shutdown.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use futures_lite::FutureExt;
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, sleep_until};

use super::lease::is_transient;
use super::outcome::Outcome;
use super::slot::Slot;
use super::{Failure, Job, KeyOf, Phase};
use crate::{ClaimOutcome, Error, FactStore};

/// How long work that is in progress elsewhere is put back for.
const IN_PROGRESS_DELAY: Duration = Duration::from_secs(1);

impl Slot {
    /// Runs `attempt` until it ends, panics or is cut short. The caller must drop it before its
    /// jobs are given back.
    #[inline]
    pub(super) fn guard(
        &self,
        attempt: Pin<&mut impl Future<Output = Outcome>>,
        jobs: &[Job],
        stop_at: Instant,
    ) -> impl Future<Output = Outcome> {
        // The usual attempt never waits, so the timers are made late, and boxed.
        let (mut attempt, mut cut_short) = (AssertUnwindSafe(attempt).catch_unwind(), None);
        poll_fn(move |cx| match attempt.poll(cx) {
            Poll::Ready(Ok(outcome)) => Poll::Ready(outcome),
            Poll::Ready(Err(panic)) => Poll::Ready(Outcome::Failed(Failure::of_panic(panic))),
            Poll::Pending => {
                cut_short.get_or_insert_with(|| Box::pin(self.cut_short(jobs, stop_at))).poll(cx)
            }
        })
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
    /// Whether a handler can start with no call of [`excuse`](Self::excuse).
    #[inline]
    pub(super) fn can_start_at_once(&self) -> bool {
        self.shutdown.is_caught_up() && !self.is_stopping()
    }

    /// Returns an outcome if the worker is shutting down, so that no handler must start.
    pub(super) async fn excuse(&self) -> Option<Outcome> {
        if !self.shutdown.is_caught_up() {
            self.shutdown.caught_up().await;
        }
        let reason = "the worker shut down before the job started";
        self.is_stopping().then(|| Outcome::put_back(reason, Duration::ZERO))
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
