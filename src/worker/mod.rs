//! The handler runtime. It reaches queues and facts through the public API alone.
//!
//! ```text
//! supervisor ─▶ slot ─▶ gate ─▶ receive ─▶ claim ─▶ handler ─▶ settle
//!      └──── extends ─▶ the held leases ◀──────────────────────────┘
//! ```

mod backoff;
mod failure;
mod job;
mod leases;
mod report;
mod shutdown;
mod slot;
mod supervisor;

use std::fmt;
use std::pin::Pin;
use std::time::Duration;

use tokio::sync::Mutex;

pub use self::backoff::Backoff;
pub use self::failure::Failure;
pub use self::job::Job;
pub use self::report::WorkerReport;
use self::supervisor::Supervisor;
use crate::limits::{self, check_range};
use crate::rules::request::Request;
use crate::sys::time::Millis;
use crate::{DedupScope, Error, FactStore, Queue, ReceiveOptions, Result};

/// The shortest lease that a timer that counts in milliseconds can extend in time.
const LEASE_MIN: Duration = Duration::from_millis(10);
/// How long a claim is locked for on a queue whose leases never expire.
const CLAIM_LOCK: Duration = Duration::from_secs(30);

type Boxed<T> = Pin<Box<dyn Future<Output = T> + Send>>;
type Handler = Box<dyn Fn(Job) -> Boxed<Result<(), Failure>> + Send + Sync>;
type Permit = Box<dyn Send>;
type Gate = Box<dyn FnMut() -> Boxed<Permit> + Send>;
type KeyOf = Box<dyn Fn(&Job) -> Result<String, Failure> + Send + Sync>;

/// Runs a handler for each message of a queue: groups in parallel, and each group in order.
///
/// | The handler | Its message |
/// |---|---|
/// | Returns `Ok` | Is acked |
/// | Returns an error, panics, or reaches the [time limit](Self::time_limit) | Keeps its place, and is tried again after the [`Backoff`] |
/// | Returns a [`Failure`] with a delay, or one that is permanent | Does as that says |
///
/// Leases are extended while a handler runs. When a message fails, the later ones of its group do
/// not start, and lose no attempt. The queue's [`PoisonPolicy`](crate::PoisonPolicy) says how
/// many attempts there are. Each handler runs in a `tracing` span named `job`.
///
/// ```
/// use laneq::{Broker, Job, Message, QueueConfig, Worker};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> laneq::Result<()> {
/// let jobs = Broker::memory().create_queue("jobs", QueueConfig::fifo().hold_after(5)).await?;
/// jobs.send(Message::new("20").group("account-7")).await?;
///
/// let worker = Worker::new(jobs, async |job: Job| {
///     let amount: u32 = str::from_utf8(job.body())?.parse()?;
///     println!("debit {} by {amount}", job.group());
///     Ok(())
/// });
/// // A service would call `run`, with a future such as `tokio::signal::ctrl_c()`.
/// let report = worker.concurrency(16).run_until_empty().await?;
/// assert_eq!(report.succeeded, 1);
/// # Ok(()) }
/// ```
///
/// It needs the feature `tokio`, and a runtime with timers. A handler that blocks its thread can
/// stall the extensions, so give such work to `spawn_blocking`, with a clone of the [`Job`].
///
/// # Testing retries
///
/// The worker's own waits follow tokio's clock, so under `tokio::time::pause`, give the broker a
/// [`TokioClock`](crate::TokioClock). Keep that broker in memory: a paused clock skips ahead
/// whenever the runtime waits for the disk, and leases run out.
///
/// ```
/// # use laneq::{Backoff, Broker, Job, Message, QueueConfig, TokioClock, Worker};
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> laneq::Result<()> {
/// // In a `#[tokio::test(start_paused = true)]`:
/// let broker = Broker::builder().clock(TokioClock::current()?).memory();
/// let jobs = broker.create_queue("jobs", QueueConfig::fifo().hold_after(5)).await?;
/// jobs.send(Message::new("20").group("account-7")).await?;
///
/// let began = tokio::time::Instant::now();
/// let worker = Worker::new(jobs, async |_: Job| Err("the bank is down".into()));
/// let report = worker.backoff(Backoff::default().without_jitter()).run_until_empty().await?;
/// assert_eq!((report.failed, began.elapsed().as_secs()), (5, 1 + 2 + 4 + 8));
/// # Ok(()) }
/// ```
#[must_use = "a worker does nothing until it is run"]
pub struct Worker {
    queue: Queue,
    handler: Handler,
    concurrency: usize,
    prefetch: usize,
    visibility_timeout: Option<Duration>,
    time_limit: Duration,
    grace: Duration,
    backoff: Backoff,
    gate: Option<Gate>,
    facts: Option<(FactStore, Option<KeyOf>)>,
}

/// What the tasks of a running worker share.
struct Plan {
    queue: Queue,
    handler: Handler,
    options: ReceiveOptions,
    /// The same options, checked, unless a gate or a prefetch comes before each receive.
    request: Option<Request>,
    prefetch: usize,
    lease: Duration,
    claim_lock: Duration,
    /// How long both the lease and any claim last.
    term: Duration,
    counts_every_receive: bool,
    time_limit: Duration,
    grace: Duration,
    backoff: Backoff,
    gate: Option<Mutex<Gate>>,
    facts: Option<(FactStore, KeyOf)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Running,
    /// Nothing new starts.
    Stopping,
    /// The grace period is over.
    Aborting,
}

impl Worker {
    /// `handler` is an async function or closure. It is cloned for each message, so it must own
    /// what it needs, and a change to its own copy is lost: write `async move`, and give it an `Arc`.
    ///
    /// A function with another error type, such as `anyhow`'s, fits as
    /// `async |job| Ok(handle(job).await?)`.
    pub fn new<H, F>(queue: Queue, handler: H) -> Self
    where
        H: FnOnce(Job) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        Self {
            queue,
            handler: Box::new(move |job| Box::pin(handler.clone()(job))),
            concurrency: 1,
            prefetch: 1,
            visibility_timeout: None,
            time_limit: Duration::from_secs(15 * 60),
            grace: Duration::from_secs(30),
            backoff: Backoff::default(),
            gate: None,
            facts: None,
        }
    }

    /// As [`new`](Self::new), and the handler also gets the body, parsed as JSON. A body that does
    /// not parse is a permanent failure. It needs the feature `serde`.
    #[cfg(feature = "serde")]
    pub fn json<T, H, F>(queue: Queue, handler: H) -> Self
    where
        T: serde::de::DeserializeOwned + Send,
        H: FnOnce(Job, T) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        Self::new(queue, move |job: Job| {
            let handling = job.json().map(|value| handler(job, value));
            async { handling?.await }
        })
    }

    /// How many handlers run at a time, each on another group. Default: 1.
    pub fn concurrency(mut self, handlers: usize) -> Self {
        self.concurrency = handlers;
        self
    }

    /// Leases up to this many messages of a group at once, and runs them in turn. It saves
    /// receives where groups are deep, and makes other groups wait longer. A pause does not stop
    /// those that are leased already. Default: 1.
    pub fn prefetch(mut self, messages: usize) -> Self {
        self.prefetch = messages;
        self
    }

    /// The length of the leases and claims, 10 ms or more. They are extended every third of it, at
    /// most 10 seconds apart, so it is how long the messages of a worker that dies stay away.
    /// Default: the queue's, when the worker starts.
    pub fn visibility_timeout(mut self, timeout: Duration) -> Self {
        self.visibility_timeout = Some(timeout);
        self
    }

    /// Drops a handler that has run for this long, as a failed attempt. Default: 15 minutes.
    pub fn time_limit(mut self, limit: Duration) -> Self {
        self.time_limit = limit;
        self
    }

    /// How long running handlers have to finish at shutdown. Those that do not are dropped, and
    /// their messages come back at once, at no cost. Default: 30 seconds.
    pub fn grace_period(mut self, grace: Duration) -> Self {
        self.grace = grace;
        self
    }

    /// The waits between attempts. Default: 1 second to 5 minutes, with jitter.
    pub fn backoff(mut self, backoff: Backoff) -> Self {
        self.backoff = backoff;
        self
    }

    /// Awaits `gate` once a message is ready, and before it is leased. So waiting for a rate limiter
    /// costs no lease, and an idle worker holds nothing. With a gate, nothing is prefetched.
    ///
    /// What it returns, such as a semaphore's permit, is dropped when the job is settled, or at once
    /// if another receiver has taken the message meanwhile.
    pub fn gate<G, F>(mut self, gate: G) -> Self
    where
        G: FnOnce() -> F + Clone + Send + 'static,
        F: Future<Output: Send> + Send + 'static,
    {
        self.gate = Some(Box::new(move || {
            let passing = gate.clone()();
            Box::pin(async { Box::new(passing.await) as Permit })
        }));
        self
    }

    /// Does each piece of work once, by claiming it in `store`, which must be in the queue's broker.
    ///
    /// Completed work is acked without running. Work in progress elsewhere is put back for a
    /// second, at no cost. The claim is extended with the lease, and completed with the ack. If
    /// only that ack finds the lease gone, as after a handler that blocked, the claim is completed
    /// all the same, unless the job has [follow-ups](Job::send_on_ack).
    ///
    /// The key is the message's deduplication ID, or without one, its message ID. Where the queue's
    /// [`DedupScope`] is the group, it is `{length of the group}:{group}:{ID}`, as in
    /// `5:bills:txn-91`.
    /// Workers that do different work for the same message need a store each.
    pub fn facts(mut self, store: FactStore) -> Self {
        self.facts = Some((store, None));
        self
    }

    /// As [`facts`](Self::facts), with the key that `key_of` gives.
    pub fn facts_by(
        mut self,
        store: FactStore,
        key_of: impl Fn(&Job) -> Result<String, Failure> + Send + Sync + 'static,
    ) -> Self {
        self.facts = Some((store, Some(Box::new(key_of))));
        self
    }

    /// Works until `shutdown` is ready, or the queue is closed and empty. It then stops receiving,
    /// gives prefetched messages back, and settles the running ones within the
    /// [grace period](Self::grace_period). No job starts once `shutdown` has been woken and is ready.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] for a setting that is out of bounds, and [`Error::System`] outside a tokio
    /// runtime. Otherwise the error that ended the queue, the fact store or the broker. A handler's
    /// failure is not an error, and neither is an outage of the database once the worker has started.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future loses no message. It drops the handlers, marks their jobs as
    /// [lost](Job::lost), and leaves their leases to run out, so their work may run again.
    ///
    /// # Panics
    ///
    /// If the gate does, or the runtime has no timers.
    pub async fn run(self, shutdown: impl Future) -> Result<WorkerReport> {
        self.start().await?.run(async { drop(shutdown.await) }).await
    }

    /// Works until the queue is [closed](Queue::close) and empty. It waits for held groups too.
    ///
    /// # Errors
    ///
    /// The same as for [`run`](Self::run).
    ///
    /// # Cancel safety
    ///
    /// As with [`run`](Self::run), dropping the future leaves the leases of running jobs to run out.
    pub async fn run_until_drained(self) -> Result<WorkerReport> {
        self.run(std::future::pending::<()>()).await
    }

    /// Works until nothing is left outside held groups, even if the queue is still open. It waits
    /// for delays, retries and paused groups. It is for tests and batch jobs.
    ///
    /// # Errors
    ///
    /// The same as for [`run`](Self::run).
    ///
    /// # Cancel safety
    ///
    /// As with [`run`](Self::run), dropping the future leaves the leases of running jobs to run out.
    pub async fn run_until_empty(self) -> Result<WorkerReport> {
        let supervisor = self.start().await?;
        let emptied = supervisor.emptied();
        supervisor.run(emptied).await
    }

    async fn start(self) -> Result<Supervisor> {
        let config = self.queue.config().await?;
        let timeout = self.visibility_timeout.or(config.get_visibility_timeout());
        self.validate(timeout)?;
        let Self { queue, handler, concurrency, time_limit, grace, backoff, .. } = self;
        let lease = timeout.unwrap_or(limits::DURATION);
        let by_id = || key_by_id(config.get_dedup_scope());
        let claim_lock = timeout.unwrap_or(CLAIM_LOCK);
        let options = ReceiveOptions::new().visibility_timeout(lease).one_group();
        let plan = Plan {
            request: Some(options.request(1)?)
                .filter(|_| self.gate.is_none() && self.prefetch == 1),
            options,
            prefetch: if self.gate.is_some() { 1 } else { self.prefetch },
            term: if self.facts.is_some() { claim_lock } else { lease },
            counts_every_receive: config.get_count_every_receive(),
            gate: self.gate.map(Mutex::new),
            facts: self.facts.map(|(store, key_of)| (store, key_of.unwrap_or_else(by_id))),
            queue,
            handler,
            lease,
            claim_lock,
            time_limit,
            grace,
            backoff,
        };
        Ok(Supervisor::start(plan, concurrency))
    }

    fn validate(&self, timeout: Option<Duration>) -> Result<()> {
        tokio::runtime::Handle::try_current().map_err(|cause| {
            Error::refused_by_system("find a tokio runtime for the worker", cause)
        })?;
        check_range("concurrency", self.concurrency as u64, 1, limits::WORKER_CONCURRENCY as u64)?;
        check_range("prefetch", self.prefetch as u64, 1, limits::WORKER_PREFETCH as u64)?;
        Millis::or_unlimited("visibility_timeout", timeout)?;
        Millis::checked("grace_period", self.grace)?;
        if Millis::checked("time_limit", self.time_limit)? == Millis::ZERO {
            return Err(Error::invalid("time_limit", "0s", "use 1ms or more"));
        }
        if let Some(short) = timeout.filter(|&timeout| timeout < LEASE_MIN) {
            let remedy = "a worker could not extend it, so give `Worker::visibility_timeout` 10ms \
                          or more";
            return Err(Error::invalid("visibility_timeout", format!("{short:?}"), remedy));
        }
        if self.facts.as_ref().is_some_and(|(store, _)| store.broker() != self.queue.broker()) {
            let remedy = "a fact is completed in one commit with its ack, so use the queue's";
            return Err(Error::invalid("fact store", "in another broker", remedy));
        }
        self.backoff.validate()
    }
}

fn key_by_id(scope: DedupScope) -> KeyOf {
    Box::new(move |job| {
        Ok(match (job.dedup_id(), scope) {
            // The group's length keeps two different pairs from having the same key.
            (Some(id), DedupScope::Group) => format!("{}:{}:{id}", job.group().len(), job.group()),
            (Some(id), _) => id.to_owned(),
            (None, _) => job.id().to_string(),
        })
    })
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker")
            .field("queue", &self.queue.name())
            .field("concurrency", &self.concurrency)
            .finish_non_exhaustive()
    }
}
