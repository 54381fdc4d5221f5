//! One of a worker's tasks: it receives from one group, runs the handler, settles, and goes again.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_lite::FutureExt;
use tokio::sync::{Mutex, MutexGuard, watch};
use tokio::task::coop::unconstrained;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::Instrument;

use super::leases::{HeldLeases, is_loss, is_transient};
use super::shutdown::ShutdownWatch;
use super::{Failure, Job, KeyOf, Permit, Phase, Plan};
use crate::types::nack::Nack;
use crate::{ClaimOutcome, Delivery, Error, FactStore, Result};

/// How long work that is in progress elsewhere is put back for.
const IN_PROGRESS_DELAY: Duration = Duration::from_secs(1);
/// The wait between two receives while the database is out of reach.
const OUTAGE_DELAY: Duration = Duration::from_secs(1);
/// The first and the longest wait before an ack is tried again, for room or after an outage.
const ACK_WAITS: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(250));
/// A wait for an ack is logged once it is this long. A shorter one is ordinary backpressure.
const ACK_WARNING_AFTER: Duration = Duration::from_secs(10);
/// The longest run of jobs between two yields. The cooperative budget counts calls and not time, so
/// alone it would let 128 slow handlers go by before any timer or signal is seen.
const TIME_SLICE: Duration = Duration::from_millis(1);

/// How a job came out, before it is settled.
enum Outcome {
    Succeeded,
    Skipped,
    Failed(Failure),
    /// The job did not finish, through no fault of the message.
    Released(Failure),
}

/// How a job was settled.
enum Ended<'a> {
    /// The next job can start under the same lock.
    AckedAtOnce(MutexGuard<'a, HeldLeases>),
    Settled {
        prefetched: Option<(Job, Instant)>,
    },
}

pub(super) struct Slot {
    pub(super) plan: Arc<Plan>,
    pub(super) held: Arc<Mutex<HeldLeases>>,
    pub(super) phase: watch::Receiver<Phase>,
    pub(super) shutdown: Arc<ShutdownWatch>,
}

impl Slot {
    /// Ends when the worker stops, or the queue is drained.
    pub(super) async fn run(self) -> Result<()> {
        let (mut next, mut yield_at) = (None, Instant::now() + TIME_SLICE);
        loop {
            // A job that was started at once has looked at the clock already.
            let is_started = next.is_some() && self.plan.request.is_some();
            if !is_started && Instant::now() >= yield_at {
                yield_now().await;
                yield_at = Instant::now() + TIME_SLICE;
            }
            let (job, stop_at, _permit) = match next.take() {
                Some((job, stop_at)) => (job, stop_at, None),
                None => match self.receive().await {
                    Err(Error::Drained) => return Ok(()),
                    Err(cause) if cause.is_outage() => {
                        tracing::warn!(target: "laneq", %cause, "a worker waits for its database");
                        sleep(OUTAGE_DELAY).or(self.reached(Phase::Stopping)).await;
                        continue;
                    }
                    received => received?,
                },
            };
            let span = tracing::info_span!(
                target: "laneq",
                "job",
                queue = ?self.plan.queue.name(),
                message_id = %job.id(),
                group = ?job.group(),
                receive_count = job.receive_count(),
            );
            let ended = pin!(self.run_job(&job, stop_at)).instrument(span).await?;
            next = match ended {
                Ended::AckedAtOnce(mut held) => self.start_at_once(&mut held, yield_at),
                Ended::Settled { prefetched } => prefetched,
            };
        }
    }

    fn is_stopping(&self) -> bool {
        // This receiver never marks a value as seen, so any change means that `Running` is over.
        self.phase.has_changed().unwrap_or(true)
    }

    async fn reached(&self, phase: Phase) {
        // The wait fails only if the worker was dropped, which is past every phase.
        _ = self.phase.clone().wait_for(|&now| now >= phase).await;
    }

    /// Starts the next job. Returns `Drained` if the queue is drained, and also if the worker
    /// stops.
    async fn receive(&self) -> Result<(Job, Instant, Option<Permit>)> {
        self.shutdown.caught_up().await;
        // `has_stopped` is checked first on every poll, or a message that came with the shutdown
        // would start. It is cheaper than `stopped`, which only has to wake the task.
        let has_stopped = poll_fn(|_| {
            if self.is_stopping() { Poll::Ready(Err(Error::Drained)) } else { Poll::Pending }
        });
        let stopped = async {
            self.reached(Phase::Stopping).await;
            Err(Error::Drained)
        };
        let (first, rest, permit) = has_stopped.or(self.lease()).or(stopped).await?;
        let (mut held, now) = (self.held.lock().await, Instant::now());
        (held.renewed_at, held.prefetched) = (now, rest.into());
        let attempts = first.attempts();
        let (job, stop_at) = self.start(&mut held, first, attempts, now);
        Ok((job, stop_at, permit))
    }

    async fn lease(&self) -> Result<(Delivery, Vec<Delivery>, Option<Permit>)> {
        let Plan { queue, options, gate, prefetch, .. } = &*self.plan;
        let Some(gate) = gate else {
            let (first, rest) = loop {
                if *prefetch == 1 {
                    let Some(only) = queue.receive_with(options.clone()).await? else { continue };
                    break (only, Vec::new());
                }
                let mut run = queue.receive_batch_with(*prefetch, options.clone()).await?;
                if !run.is_empty() {
                    break (run.remove(0), run);
                }
            };
            return Ok((first, rest, None));
        };
        // One slot passes the gate at a time, or each would take a permit for the same message.
        let mut gate = gate.lock().await;
        loop {
            queue.ready().await?;
            let permit = async { Ok(gate().await) }.or(self.drained()).await?;
            if let Some(only) = queue.receive_with(options.clone().wait(Duration::ZERO)).await? {
                return Ok((only, Vec::new(), Some(permit)));
            }
        }
    }

    async fn drained<T>(&self) -> Result<T> {
        self.plan.queue.drained().await.and(Err(Error::Drained))
    }

    fn start(
        &self,
        held: &mut HeldLeases,
        delivery: Delivery,
        attempts: u32,
        now: Instant,
    ) -> (Job, Instant) {
        let job = Job::new(&self.plan.queue, delivery, attempts, held.renewed_at + self.plan.term);
        (held.lease_is_lost, held.may_be_acked, held.is_acked) = (false, false, false);
        held.running.insert((job, now + self.plan.time_limit)).clone()
    }

    /// Runs and settles a job. What the usual job does not need is boxed, so that its future is small.
    async fn run_job(&self, job: &Job, stop_at: Instant) -> Result<Ended<'_>> {
        // The block drops a handler that is cut short, before its message is given back.
        let attempted = {
            let attempt = pin!(self.attempt(job));
            let cut_short = async { Ok(Ok(Box::pin(self.cut_short(job, stop_at)).await)) };
            AssertUnwindSafe(attempt).catch_unwind().or(cut_short).await
        };
        let outcome =
            attempted.unwrap_or_else(|panic| Ok(Outcome::Failed(Failure::of_panic(panic))))?;
        if matches!(outcome, Outcome::Succeeded)
            && self.plan.request.is_some()
            && job.is_bare()
            && let Ok(mut held) = self.held.try_lock()
            && !job.is_lost()
            && job.0.delivery.ack_at_once()
        {
            held.report.succeeded += 1;
            held.running = None;
            return Ok(Ended::AckedAtOnce(held));
        }
        Ok(Ended::Settled { prefetched: Box::pin(self.finish(job, outcome, stop_at)).await? })
    }

    /// As `receive`, without letting go of the lock.
    fn start_at_once(&self, held: &mut HeldLeases, yield_at: Instant) -> Option<(Job, Instant)> {
        let now = Instant::now();
        if now >= yield_at || !self.shutdown.is_caught_up() || self.is_stopping() {
            return None;
        }
        let delivery = self.plan.queue.receive_at_once(self.plan.request.as_ref()?)?;
        held.renewed_at = now;
        let attempts = delivery.attempts();
        Some(self.start(held, delivery, attempts, now))
    }

    /// Settles a job, and returns the next of its group, if that was prefetched.
    async fn finish(
        &self,
        job: &Job,
        mut outcome: Outcome,
        stop_at: Instant,
    ) -> Result<Option<(Job, Instant)>> {
        let (mut ack_wait, mut waited_for) = (ACK_WAITS.0, Duration::ZERO);
        loop {
            let mut held = self.held.lock().await;
            match self.settle(&mut held, job, outcome, stop_at).await {
                Err(cause) if is_transient(&cause) => {
                    drop(held);
                    if (waited_for..waited_for + ack_wait).contains(&ACK_WARNING_AFTER) {
                        tracing::warn!(target: "laneq", %cause, "a job waits to be acked");
                    }
                }
                settled => {
                    held.running = None;
                    // Prefetched leases can expire during a slow ack.
                    if !held.prefetched.is_empty()
                        && (self.is_stopping() || !held.has_lease(&self.plan))
                    {
                        held.release_prefetched(&self.plan).await;
                    }
                    return settled.map(|()| self.start_prefetched(&mut held));
                }
            }
            let waited = async {
                sleep(ack_wait).await;
                Outcome::Succeeded
            };
            outcome = self.cut_short(job, stop_at).or(waited).await;
            waited_for += ack_wait;
            ack_wait = (ack_wait * 2).min(ACK_WAITS.1);
        }
    }

    fn start_prefetched(&self, held: &mut HeldLeases) -> Option<(Job, Instant)> {
        let delivery = held.prefetched.pop_front()?;
        // The message was not the head when it was leased, so its receive only counts from now.
        let attempts = delivery.attempts().saturating_add((!self.plan.counts_every_receive).into());
        Some(self.start(held, delivery, attempts, Instant::now()))
    }

    async fn attempt(&self, job: &Job) -> Result<Outcome> {
        if let Some((facts, key_of)) = &self.plan.facts
            && let Some(outcome) = Box::pin(self.claim(job, facts, key_of)).await?
        {
            return Ok(outcome);
        }
        if !self.shutdown.is_caught_up() {
            self.shutdown.caught_up().await;
        }
        if self.is_stopping() {
            let failure = Failure::new("the worker shut down before the job started");
            return Ok(Outcome::Released(failure.after(Duration::ZERO).uncounted()));
        }
        let handled = (self.plan.handler)(job.clone()).await;
        Ok(handled.map_or_else(Outcome::Failed, |()| Outcome::Succeeded))
    }

    /// Claims the job's key. Returns an outcome if the handler must not run.
    async fn claim(&self, job: &Job, facts: &FactStore, key_of: &KeyOf) -> Result<Option<Outcome>> {
        let key = match key_of(job) {
            Ok(key) => key,
            Err(failure) => return Ok(Some(Outcome::Failed(failure))),
        };
        let put_back = |reason| Failure::new(reason).after(IN_PROGRESS_DELAY).uncounted();
        match facts.claim(key, self.plan.claim_lock).await {
            Ok(ClaimOutcome::Claimed(claim)) => _ = job.0.claim.set(Box::new(claim)),
            Ok(ClaimOutcome::Completed(_)) => return Ok(Some(Outcome::Skipped)),
            Ok(ClaimOutcome::InProgress { .. }) => {
                let reason = "the same work is in progress elsewhere".to_owned();
                return Ok(Some(Outcome::Released(put_back(reason))));
            }
            Err(cause) if is_transient(&cause) => {
                tracing::warn!(target: "laneq", %cause, "a job cannot start");
                return Ok(Some(Outcome::Released(put_back(cause.to_string()))));
            }
            Err(key @ Error::Invalid { .. }) => {
                return Ok(Some(Outcome::Failed(Failure::permanent(key))));
            }
            Err(fatal) => {
                let mut held = self.held.lock().await;
                // The claim's error is the one to report, even if the nack fails too.
                _ = self.give_back(&mut held, job, Nack::new().uncounted()).await;
                return Err(fatal);
            }
        }
        // A slow claim can outlast the lease.
        if !self.held.lock().await.has_lease(&self.plan) {
            return Ok(Some(Outcome::Released(put_back("the lease was lost".to_owned()))));
        }
        Ok(None)
    }

    /// Waits for a reason to give up on a job. Meanwhile it marks the job as lost when its lease
    /// ends, which a renewal that hangs cannot do.
    async fn cut_short(&self, job: &Job, stop_at: Instant) -> Outcome {
        let timed_out = async {
            let held_until = || Some(*job.0.held_until.lock()).filter(|&end| end < stop_at);
            while let Some(end) = held_until() {
                sleep_until(end).await;
                if held_until() == Some(end) {
                    job.mark_lost();
                    break;
                }
            }
            sleep_until(stop_at).await;
            Outcome::Failed(self.out_of_time())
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
        job.mark_lost();
        outcome
    }

    fn out_of_time(&self) -> Failure {
        let limit = self.plan.time_limit;
        let reason = format!(
            "the job was not done within its time limit of {limit:?}; make the handler faster, \
             make room for what it sends, or raise `Worker::time_limit`"
        );
        Failure::new(reason).outcome_unknown()
    }

    /// Acks or nacks the job. After a transient error the job is still held, and the caller tries
    /// again.
    async fn settle(
        &self,
        held: &mut HeldLeases,
        job: &Job,
        outcome: Outcome,
        stop_at: Instant,
    ) -> Result<()> {
        let lost = || Failure::new("the claim was lost").uncounted().outcome_unknown();
        let (failure, is_release) = match outcome {
            Outcome::Released(failure) => (failure, true),
            // What a handler returns once it has been told to stop says nothing of its work.
            _ if job.is_lost() && Instant::now() >= stop_at => (self.out_of_time(), false),
            _ if job.is_lost() => return self.lose(held, job, &lost()).await,
            Outcome::Failed(failure) if failure.uncounted && !failure.permanent => {
                tracing::info!(target: "laneq", reason = ?failure.reason(), "a job was put back");
                (failure, true)
            }
            Outcome::Failed(failure) => (failure, false),
            Outcome::Skipped | Outcome::Succeeded => match self.ack(held, job).await {
                Ok(()) if matches!(outcome, Outcome::Skipped) => {
                    held.report.skipped += 1;
                    return Ok(());
                }
                Ok(()) => {
                    held.report.succeeded += 1;
                    return Ok(());
                }
                Err(error) if is_transient(&error) => return Err(error),
                Err(error) if is_loss(&error) => {
                    if matches!(error, Error::LeaseLost { .. }) {
                        held.lease_is_lost = true;
                        job.complete_without_ack().await;
                    }
                    return self.lose(held, job, &lost()).await;
                }
                Err(Error::FactStoreDeleted) => return self.lose(held, job, &lost()).await,
                // If it is the worker's own queue or broker that has gone, the nack says so.
                Err(refusal) => {
                    let reason = format!("the handler's results were refused: {refusal}");
                    (Failure::new(reason).outcome_unknown(), false)
                }
            },
        };
        if !self.fail(held, job, &failure).await? {
            held.report.lost += 1;
        } else if is_release {
            held.report.released += 1;
        } else if failure.permanent {
            held.report.failed_permanently += 1;
        } else {
            held.report.failed += 1;
        }
        if !is_release {
            let (reason, attempts) = (failure.reason(), job.attempts());
            tracing::warn!(target: "laneq", ?reason, attempts, "a job failed");
        }
        Ok(())
    }

    async fn ack(&self, held: &mut HeldLeases, job: &Job) -> Result<()> {
        if !held.is_acked {
            let acked = match job.transaction(&self.plan.queue) {
                Some(transaction) => Box::pin(transaction.commit()).await.map(drop),
                None => job.0.delivery.ack().await,
            };
            held.may_be_acked |= matches!(acked, Err(Error::OutcomeUnknown { .. }));
            if !held.finds_own_ack(job, &acked) {
                return acked;
            }
        }
        match job.late_sends(&self.plan.queue) {
            Some(sends) => Box::pin(sends.commit()).await.map(drop),
            None => Ok(()),
        }
    }

    async fn lose(&self, held: &mut HeldLeases, job: &Job, failure: &Failure) -> Result<()> {
        held.report.lost += 1;
        tracing::warn!(
            target: "laneq",
            "a job lost its lease or its claim, so it may run again; do not block the runtime, or \
             raise the visibility timeout"
        );
        self.fail(held, job, failure).await.map(drop)
    }

    /// Frees the claim's key, and then the message. Returns false if the lease was lost.
    async fn fail(&self, held: &mut HeldLeases, job: &Job, failure: &Failure) -> Result<bool> {
        let freed = match job.0.claim.get() {
            Some(claim) if failure.in_doubt => claim.abandon().await,
            Some(claim) => claim.release().await,
            None => Ok(()),
        };
        // An outage that charges no attempts must still be probed less and less often.
        let failures = if failure.uncounted { job.receive_count() } else { job.attempts() };
        let nack = failure.to_nack(self.plan.backoff.delay(job.sequence(), failures));
        let given_back = self.give_back(held, job, nack).await?;
        freed.or_else(|error| if is_loss(&error) { Ok(()) } else { Err(error) })?;
        Ok(given_back)
    }

    async fn give_back(&self, held: &mut HeldLeases, job: &Job, nack: Nack) -> Result<bool> {
        held.running = None;
        held.release_prefetched(&self.plan).await;
        if held.is_acked || !held.has_lease(&self.plan) {
            return held.fatal.take().map_or(Ok(false), Err);
        }
        match job.0.delivery.nack_with(nack).await {
            Err(error) if is_loss(&error) => Ok(false),
            nacked => nacked.map(|()| true),
        }
    }
}
