//! The owner of a set of named queues.

mod builder;
mod moves;
mod registry;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

pub use self::builder::BrokerBuilder;
pub(crate) use self::moves::redrive_one;
pub(crate) use self::registry::Registry;
use crate::config::QueueConfig;
use crate::error::Result;
use crate::queue::Queue;
use crate::stats::Stats;

/// A set of named queues. Clones share it.
///
/// It lives until it is [closed](Self::close), or until it and all its [`Queue`] handles are
/// dropped. Then it logs a warning for each queue that still had messages.
#[derive(Clone)]
pub struct Broker(Arc<Owner>);

/// The engines hold the registry weakly and this not at all, so it goes with the last handle.
struct Owner(Arc<Registry>);

impl Drop for Owner {
    fn drop(&mut self) {
        // `close` has reported what remains. Otherwise nobody has been told.
        let unexpected = !self.0.is_closed();
        for engine in self.0.close() {
            engine.dismantle(unexpected);
        }
    }
}

impl Broker {
    /// A broker that keeps everything in memory, on the system's clock.
    pub fn memory() -> Self {
        Self::builder().memory()
    }

    /// For a broker with another clock, or with repeatable IDs.
    pub fn builder() -> BrokerBuilder {
        BrokerBuilder::default()
    }

    pub(crate) fn registry(&self) -> &Registry {
        &self.0.0
    }

    /// Creates a queue. If it exists, opens it, applies `config` and logs what changed.
    ///
    /// The name can be any UTF-8 up to [`QUEUE_NAME_BYTES`](crate::limits::QUEUE_NAME_BYTES). A
    /// queue's kind cannot change, and its dead-letter queue must be created first.
    pub async fn create_queue(&self, name: impl AsRef<str>, config: QueueConfig) -> Result<Queue> {
        let engine = self.0.0.find_or_create(name.as_ref(), &config)?;
        let queue = Queue::new(engine, self.clone());
        queue.reconfigure(config).await?;
        Ok(queue)
    }

    /// Looks up a queue, and changes nothing.
    pub async fn queue(&self, name: impl AsRef<str>) -> Result<Queue> {
        Ok(Queue::new(self.registry().find(name.as_ref())?, self.clone()))
    }

    /// Every queue, in the order of their names.
    pub async fn list_queues(&self) -> Result<Vec<Queue>> {
        let engines = self.registry().list()?;
        Ok(engines.into_iter().map(|engine| Queue::new(engine, self.clone())).collect())
    }

    /// Deletes a queue with its messages and keys. Its waiters and handles get
    /// [`Error::QueueDeleted`](crate::Error::QueueDeleted).
    ///
    /// A queue that sends its dead letters here holds their groups instead, until one of the same
    /// name is created and they are resumed.
    pub async fn delete_queue(&self, name: impl AsRef<str>) -> Result<()> {
        self.registry().remove(name.as_ref())?.delete();
        Ok(())
    }

    /// Stops every queue, wakes every waiter with
    /// [`Error::BrokerClosed`](crate::Error::BrokerClosed), and reports what remains.
    ///
    /// In memory, handles can still [`peek`](Queue::peek) at what remains. To finish the work
    /// first, [`close`](Queue::close) each queue and await [`drained`](Queue::drained).
    pub async fn close(&self) -> Result<CloseReport> {
        let engines = self.registry().close();
        let queues = engines.iter().map(|engine| (engine.name().to_owned(), engine.stats()));
        Ok(CloseReport { queues: queues.collect() })
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Broker").finish_non_exhaustive()
    }
}

/// What a broker held when it was closed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CloseReport {
    /// Every queue, by name.
    pub queues: BTreeMap<String, Stats>,
}

impl CloseReport {
    /// The messages that remain in all the queues, in flight included.
    pub fn messages(&self) -> u64 {
        self.queues.values().map(Stats::messages).sum()
    }
}
