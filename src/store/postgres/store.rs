//! One broker's connection to its schema, and how it runs a transaction there.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use deadpool_postgres::{HookError, Object, Pool, PoolError};
use hashbrown::HashMap;
use tokio::time::timeout;

use super::database::{Address, TxnResult, explain};
use super::executor::{Executor, Reply};
use super::queue::PgQueue;
use super::schema::{self, Schema};
use super::shares::Shares;
use super::signals::{self, Outbox};
use super::timers::Timers;
use super::txn::Txn;
use crate::clock::Clock;
use crate::error::{Error, Result};
use crate::limits::{self, check_range};
use crate::sys::sync::Mutex;
use crate::types::stats::Stats;

/// How long the calls under way may take once the last handle has been dropped.
const LINGER: Duration = Duration::from_secs(10);

/// The settings that only a broker on PostgreSQL has.
#[derive(Clone, Debug)]
pub(crate) struct PgSettings {
    pub(crate) schema: String,
    pub(crate) connections: usize,
}

impl Default for PgSettings {
    fn default() -> Self {
        Self { schema: "laneq".to_owned(), connections: 16 }
    }
}

pub(crate) struct PgStore {
    pub(super) this: Weak<Self>,
    pub(super) schema: Schema,
    pub(super) seed: Option<u64>,
    pub(super) address: Address,
    pub(super) executor: Executor,
    pub(super) timers: Timers,
    pub(super) outbox: Outbox,
    /// The queues that this process has used, by number.
    pub(super) queues: Mutex<HashMap<i32, Arc<PgQueue>>>,
    pub(super) pool: Pool,
    pub(super) shares: Shares,
    closed: AtomicBool,
}

impl PgStore {
    /// The caller must [`start`](Self::start) it, and in the end [`shut_down`](Self::shut_down).
    pub(crate) fn new(
        url: &str,
        settings: &PgSettings,
        clock: &Clock,
        seed: Option<u64>,
    ) -> Result<Arc<Self>> {
        let most = limits::POSTGRES_CONNECTIONS as u64;
        check_range("connections", settings.connections as u64, 1, most)?;
        let (schema, address) = (Schema::new(&settings.schema)?, Address::parse(url)?);
        let (pool, executor) = (address.pool(settings.connections)?, Executor::start()?);
        let driver = clock.start()?;
        Ok(Arc::new_cyclic(|this: &Weak<Self>| Self {
            this: this.clone(),
            schema,
            seed,
            address,
            executor,
            timers: Timers::new(driver, this.clone()),
            outbox: Outbox::default(),
            queues: Mutex::default(),
            pool,
            shares: Shares::new(settings.connections),
            closed: AtomicBool::new(false),
        }))
    }

    /// Brings the schema up to date, and does what fell due while no process was alive.
    pub(crate) fn start(&self, must_exist: bool) -> Reply<()> {
        self.call(async move |store| {
            store
                .retry_transaction(&[], async |txn| schema::migrate(txn, must_exist).await)
                .await?;
            store.synchronize_clock().await?;
            let listener = store.clone();
            store.executor.spawn(async move || signals::listen(&listener).await);
            store.run_maintenance().await;
            Ok(())
        })
    }

    /// Runs `task` on the store's thread, even if the broker is closed.
    pub(super) fn call<T: Send + 'static>(
        &self,
        task: impl AsyncFnOnce(&Arc<Self>) -> Result<T> + Send + 'static,
    ) -> Reply<T> {
        let (replier, reply) = Reply::channel();
        if let Some(store) = self.this.upgrade() {
            self.executor.spawn_call(async move || drop(replier.send(task(&store).await)));
        }
        reply
    }

    /// Runs `body` as one transaction, even if the broker is closed.
    pub(super) fn transact_even_if_closed<T: Send + 'static>(
        &self,
        owners: impl AsRef<[i32]> + Send + 'static,
        body: impl AsyncFn(&mut Txn<'_>) -> TxnResult<T> + Send + 'static,
    ) -> Reply<T> {
        self.call(async move |store| store.retry_transaction(owners.as_ref(), body).await)
    }

    /// Runs `body` as one transaction, unless the broker is closed.
    pub(super) fn transact<T: Send + 'static>(
        &self,
        owners: impl AsRef<[i32]> + Send + 'static,
        body: impl AsyncFn(&mut Txn<'_>) -> TxnResult<T> + Send + 'static,
    ) -> Reply<T> {
        let is_open = self.check_open();
        self.call(async move |store| {
            is_open?;
            store.retry_transaction(owners.as_ref(), body).await
        })
    }

    pub(super) async fn connection(&self) -> Result<Object> {
        self.pool.get().await.map_err(|error| match error {
            PoolError::Backend(error) | PoolError::PostCreateHook(HookError::Backend(error)) => {
                explain(error)
            }
            other => Error::unavailable(other.to_string()),
        })
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed.load(SeqCst)
    }

    pub(crate) fn check_open(&self) -> Result<()> {
        if self.is_closed() { Err(Error::BrokerClosed) } else { Ok(()) }
    }

    pub(crate) fn wall_clock(&self) -> Result<SystemTime> {
        Ok(self.timeline().to_wall(self.now()?))
    }

    /// Any round trip shows that the database answers.
    pub(crate) async fn check_health(&self) -> Result<()> {
        self.list_fact_stores().await.map(drop)
    }

    /// Every commit is as durable as the server makes it, so there is nothing to wait for.
    pub(crate) async fn sync(&self) -> Result<()> {
        self.check_open()
    }

    pub(crate) async fn backup(&self, _directory: &Path) -> Result<()> {
        Err(Error::invalid("broker", "on PostgreSQL", "use the database's own tools for this"))
    }

    /// Returns at a moment when no call is under way.
    pub(crate) async fn idle(&self) {
        self.executor.idle().await;
    }

    pub(super) fn known_queues(&self) -> Vec<Arc<PgQueue>> {
        self.queues.lock().values().cloned().collect()
    }

    fn refuse_calls(&self) {
        self.closed.store(true, SeqCst);
        self.timers.stop();
        self.outbox.wake();
        self.known_queues().iter().for_each(|queue| queue.notifier.wake_all());
    }

    /// Lets the calls under way finish, and reports what each queue holds.
    pub(crate) async fn close(&self) -> Result<BTreeMap<String, Stats>> {
        self.refuse_calls();
        self.idle().await;
        let report = self.call(async |store| {
            let mut report = BTreeMap::new();
            for queue in store.retry_transaction(&[], async |txn| txn.list_queues().await).await? {
                match queue.stats().await {
                    Err(Error::QueueDeleted) => {}
                    stats => drop(report.insert(queue.name.to_string(), stats?)),
                }
            }
            store.report_empty_receives().await?;
            store.pool.retain(|_, _| false);
            Ok(report)
        });
        report.await
    }

    /// Ends the store's threads, and breaks the cycles between it and its queues. It does not wait.
    pub(crate) fn shut_down(self: &Arc<Self>) {
        self.refuse_calls();
        let store = self.clone();
        self.executor.spawn(async move || {
            // Calls that are still under way after this wait are cut short.
            _ = timeout(LINGER, store.idle()).await;
            store.pool.close();
            let queues = std::mem::take(&mut *store.queues.lock());
            drop(queues);
            store.executor.stop();
        });
    }
}
