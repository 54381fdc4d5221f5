//! The loop of a slot whose handler takes one job at a time.

use std::convert::Infallible;
use std::pin::pin;
use std::slice;

use tokio::sync::MutexGuard;
use tokio::time::Instant;
use tracing::Instrument;

use super::held::HeldLeases;
use super::lease::Lease;
use super::outcome::Outcome;
use super::slot::{Slot, TimeSlice};
use super::{HandlerOf, Job};
use crate::Result;

/// A running job, and the time at which its handler is stopped.
type Started = (Job, Instant);

impl Slot {
    /// Ends with `Drained` if nothing has gone wrong.
    pub(super) async fn run_singly(&self, handler: &HandlerOf<Job>) -> Result<Infallible> {
        let mut slice = TimeSlice::begin();
        loop {
            slice.yield_if_over().await;
            let (deliveries, _permit) = self.receive().await?;
            let mut next = {
                let mut held = self.held.lock().await;
                held.add(&self.plan, deliveries);
                self.start_one(&mut held).await
            };
            while let Some((job, stop_at)) = next {
                let span = self.plan.span(slice::from_ref(&job));
                next = match pin!(self.run_job(handler, &job, stop_at)).instrument(span).await? {
                    Some(mut held) => self.start_at_once(&mut held, &slice),
                    None if self.plan.receive_max == 1 => None,
                    None => {
                        slice.yield_if_over().await;
                        self.start_one(&mut *self.held.lock().await).await
                    }
                };
            }
        }
    }

    async fn start_one(&self, held: &mut HeldLeases) -> Option<Started> {
        let stop_at = self.start(held, 1).await?;
        Some((held.running.front()?.job.clone(), stop_at))
    }

    /// Receives and starts a job by the short path, without letting go of the lock.
    fn start_at_once(&self, held: &mut HeldLeases, slice: &TimeSlice) -> Option<Started> {
        let (plan, now) = (&*self.plan, Instant::now());
        if now >= slice.ends_at || !self.can_start_at_once() {
            return None;
        }
        let delivery = plan.queue.receive_at_once(plan.request.as_ref()?)?;
        let attempts = delivery.attempts();
        let job = Job::new(&plan.queue, delivery, attempts, now + plan.term);
        held.running.push_back(Lease::new(job.clone(), now));
        Some((job, *held.stop_at.insert(now + plan.time_limit)))
    }

    /// Runs and settles a job. If it was acked by the short path, the next can start under the
    /// lock that is returned. What the usual job does not need is boxed, so that its future is small.
    async fn run_job(
        &self,
        handler: &HandlerOf<Job>,
        job: &Job,
        stop_at: Instant,
    ) -> Result<Option<MutexGuard<'_, HeldLeases>>> {
        let outcome =
            self.guard(pin!(self.attempt(handler, job)), slice::from_ref(job), stop_at).await;
        if matches!(outcome, Outcome::Succeeded)
            && self.plan.request.is_some()
            && job.is_bare()
            && let Ok(mut held) = self.held.try_lock()
            && !job.is_lost()
            && job.delivery().ack_at_once()
        {
            held.report.succeeded += 1;
            held.running.pop_front();
            held.stop_at = None;
            return Ok(Some(held));
        }
        Box::pin(self.finish_job(outcome, stop_at)).await.map(|()| None)
    }

    async fn attempt(&self, handler: &HandlerOf<Job>, job: &Job) -> Outcome {
        if (self.plan.facts.is_some() || !self.can_start_at_once())
            && let Some(outcome) = Box::pin(self.prepare(job)).await
        {
            return outcome;
        }
        handler(job.clone()).await.into()
    }

    /// Claims the job if the worker has facts. Returns an outcome if the handler must not get it.
    async fn prepare(&self, job: &Job) -> Option<Outcome> {
        if let Some(facts) = &self.plan.facts {
            let excuse = match self.claim(job, facts).await {
                None => self.outlasted_lease().await,
                excuse => excuse,
            };
            if excuse.is_some() {
                return excuse;
            }
        }
        self.excuse().await
    }

    async fn finish_job(&self, outcome: Outcome, stop_at: Instant) -> Result<()> {
        let mut held = self.held.lock().await;
        let outcome = held.end_attempt(outcome);
        if let Some(lease) = held.running.front_mut() {
            lease.conclude(outcome);
        }
        self.settle(held, stop_at).await
    }
}
