//! A broker on a paused runtime.

use std::sync::Mutex;

use laneq::blocking::wait;
use tempfile::TempDir;
use tokio::runtime::Builder;
use tokio::time::timeout;

use super::*;

/// A case that is still waiting after so much paused time never ends.
const HUNG: Duration = Duration::from_secs(2 * 60 * 60);

pub enum Store {
    Memory,
    Disk,
    #[cfg(unix)]
    Postgres,
}

pub struct Fixture {
    pub log: Log,
    /// One for every opening, or the real time between two would count.
    clock: TokioClock,
    broker: Arc<Mutex<Option<Broker>>>,
    directory: Option<TempDir>,
    /// With the URL of its server.
    schema: Option<(String, String)>,
}

pub fn run(store: Store, case: impl AsyncFnOnce(&Fixture) -> Outcome) {
    let broker = Arc::new(Mutex::new(None::<Broker>));
    // A paused clock skips ahead whenever the runtime is idle, even if that is to wait for the
    // store's writer thread. So the writer finishes first, and a commit takes no paused time.
    let current = broker.clone();
    let finish_commits = move || {
        if let Some(broker) = &*current.lock().unwrap() {
            let _unless_it_is_closed = wait(broker.sync());
            wait(simulation::quiesce(broker));
        }
    };
    let mut runtime = Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).on_thread_park(finish_commits);
    runtime.build().unwrap().block_on(async {
        let directory = matches!(store, Store::Disk).then(|| TempDir::new().unwrap());
        let clock = TokioClock::current().unwrap();
        let schema = match store {
            #[cfg(unix)]
            Store::Postgres => Some((crate::cluster::new_schema(), crate::cluster::shared().url())),
            _ => None,
        };
        let fixture = Fixture { log: Log::new(), clock, broker, directory, schema };
        fixture.open();
        timeout(HUNG, case(&fixture)).await.expect("the case hangs").unwrap();
        wait(fixture.broker().close()).unwrap();
    });
}

impl Fixture {
    fn open(&self) {
        let builder = Broker::builder().clock(self.clock.clone()).seed(1);
        *self.broker.lock().unwrap() = Some(match (&self.directory, &self.schema) {
            (Some(directory), _) => wait(builder.open(directory)).unwrap(),
            (_, Some((schema, url))) => wait(builder.schema(schema).connect(url)).unwrap(),
            _ => builder.memory(),
        });
    }

    /// Unless it is in memory, closes the broker and opens it again. Returns its queue.
    pub async fn reopen(&self) -> Result<Queue> {
        if self.directory.is_some() || self.schema.is_some() {
            wait(self.broker().close())?;
            self.open();
        }
        self.broker().queue("jobs").await
    }

    pub fn broker(&self) -> Broker {
        self.broker.lock().unwrap().clone().unwrap()
    }

    /// The queue `jobs`, holding `messages`.
    pub async fn queue(&self, config: QueueConfig, messages: &str) -> Result<Queue> {
        let queue = self.other_queue("jobs", config).await?;
        put(&queue, messages).await.map(|()| queue)
    }

    pub async fn other_queue(&self, name: &str, config: QueueConfig) -> Result<Queue> {
        self.broker().create_queue(name, config).await
    }

    pub async fn facts(&self) -> Result<FactStore> {
        self.broker().create_fact_store("done", FactConfig::new()).await
    }

    /// A worker that logs each start, and whose backoff is exactly 1 s, 2 s, 4 s and so on.
    pub fn worker<H, F>(&self, queue: &Queue, handler: H) -> Worker
    where
        H: FnOnce(Job) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Handled> + Send + 'static,
    {
        self.log.worker(queue, handler)
    }

    /// A [`worker`](Self::worker) whose handler succeeds after `seconds`.
    pub fn taking(&self, queue: &Queue, seconds: u64) -> Worker {
        self.worker(queue, move |_| work(seconds))
    }

    /// As [`worker`](Self::worker), for batches of up to `size`. Each is logged as `[A1 B1]`.
    pub fn batch_worker<H, F>(&self, queue: &Queue, size: usize, handler: H) -> Worker
    where
        H: FnOnce(Vec<Job>) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Handled> + Send + 'static,
    {
        self.log.batch_worker(queue, size, handler)
    }

    /// A [`batch_worker`](Self::batch_worker) whose handler succeeds after `seconds`.
    pub fn batches_taking(&self, queue: &Queue, size: usize, seconds: u64) -> Worker {
        self.batch_worker(queue, size, move |_| work(seconds))
    }

    /// Waits until the case is `seconds` old.
    pub fn at(&self, seconds: impl Into<f64>) -> tokio::time::Sleep {
        self.log.at(seconds)
    }
}
