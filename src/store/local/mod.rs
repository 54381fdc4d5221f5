//! The store in this process: engines in memory, with or without a journal on disk behind them.

pub(crate) mod disk;
mod fact_shard;
mod facts;
mod ledger;
mod message;
mod moves;
mod queue;
mod registry;
mod transaction;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::SystemTime;

pub(crate) use self::facts::LocalFacts;
pub(crate) use self::message::LocalMessage;
pub(crate) use self::queue::{LocalCursor, LocalQueue, LocalReceiver};
use self::registry::Registry;
use super::StoreOptions;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::journal::Journal;
use crate::sys::time::Time;
use crate::types::config::QueueConfig;
use crate::types::content::Content;
use crate::types::stats::Stats;

/// Only the broker's handles own this, so it is dropped, and closes the store, with the last one.
pub(crate) struct LocalStore {
    registry: Arc<Registry>,
    writer: Option<JoinHandle<()>>,
}

impl Drop for LocalStore {
    fn drop(&mut self) {
        // Messages in memory are lost without notice, unless `close` has reported them.
        let unexpected = !self.registry.is_closed() && self.registry.store().is_none();
        let engines = self.registry.close();
        // The writer wakes tasks, and so can be the one to drop the last handle.
        let is_other_thread =
            |writer: &JoinHandle<()>| writer.thread().id() != thread::current().id();
        if let Some(writer) = self.writer.take().filter(is_other_thread) {
            // A writer that panicked has told its waiters.
            _ = writer.join();
        }
        engines.iter().for_each(|engine| engine.dismantle(unexpected));
    }
}

impl LocalStore {
    pub(crate) fn memory(options: StoreOptions) -> Self {
        Self { registry: Arc::new(Registry::new(options.clock, options.seed)), writer: None }
    }

    /// `None` in memory.
    pub(crate) fn journal(&self) -> Option<&Arc<Journal>> {
        self.registry.store().map(|store| &store.journal)
    }

    /// Gives the result of a call once all that the call did, or saw, is stored.
    async fn confirm<T>(&self, result: Result<T>) -> Result<T> {
        disk::confirm(self.registry.store(), result).await
    }

    fn handle(&self, engine: Arc<Engine<Content>>) -> LocalQueue {
        LocalQueue { engine, registry: self.registry.clone() }
    }

    /// Returns the queue and whether it is new. `config` applies only to a new queue.
    pub(crate) async fn find_or_create_queue(
        &self,
        name: &str,
        config: &QueueConfig,
    ) -> Result<(LocalQueue, bool)> {
        let (engine, is_new) = self.registry.find_or_create(name, config)?;
        Ok((self.handle(engine), is_new))
    }

    pub(crate) async fn queue(&self, name: &str) -> Result<LocalQueue> {
        Ok(self.handle(self.registry.find(name)?))
    }

    pub(crate) async fn list_queues(&self) -> Result<Vec<LocalQueue>> {
        Ok(self.registry.list()?.into_iter().map(|engine| self.handle(engine)).collect())
    }

    pub(crate) async fn delete_queue(&self, name: &str) -> Result<()> {
        let engine = self.registry.find(name)?;
        // The batch begins before the name is free, so that no crash finds two queues that have it.
        let atomic_batch = engine.atomic_batch();
        let deleted = self.registry.remove(name)?;
        let purge = deleted.delete();
        drop(atomic_batch);
        self.handle(deleted).finish_purge(purge).await.map(drop)
    }

    pub(crate) fn now(&self) -> Result<Time> {
        Ok(self.registry.driver(&mut *self.registry.lock_open()?)?.now())
    }

    pub(crate) fn wall_clock(&self) -> Result<SystemTime> {
        let driver = self.registry.driver(&mut *self.registry.lock_open()?)?.clone();
        Ok(driver.timeline().to_wall(driver.now()))
    }

    pub(crate) async fn check_health(&self) -> Result<()> {
        self.registry.check_open()?;
        self.journal().map_or(Ok(()), |journal| journal.check_health())
    }

    pub(crate) async fn sync(&self) -> Result<()> {
        self.registry.check_open()?;
        match self.journal() {
            Some(journal) => journal.sync().await,
            None => Ok(()),
        }
    }

    pub(crate) async fn backup(&self, directory: &Path) -> Result<()> {
        self.registry.check_open()?;
        let remedy = "only a broker from `Broker::open` has a store to back up";
        let in_memory = || Error::invalid("broker", "in memory", remedy);
        self.journal().ok_or_else(in_memory)?.back_up(directory).await
    }

    /// Returns once the writer has committed all that there is.
    #[cfg(feature = "simulation")]
    pub(crate) async fn idle(&self) {
        if let Some(journal) = self.journal() {
            journal.round_trip().await;
        }
    }

    /// Stops every queue, and reports what each holds.
    pub(crate) async fn close(&self) -> Result<BTreeMap<String, Stats>> {
        let engines = self.registry.close();
        if let Some(journal) = self.journal() {
            journal.closed().await?;
        }
        let mut left = BTreeMap::new();
        for engine in engines {
            left.insert(engine.name().to_owned(), engine.stats().await);
        }
        Ok(left)
    }
}
