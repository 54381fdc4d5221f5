//! The handle to one queue. Each file here is one family of its methods.

mod inspect;
mod purge;
mod receive;
mod redrive;
mod repair;
mod replay;
mod send;
mod settle;
mod single;
mod stream;
mod tenants;

use std::fmt;

pub use self::inspect::Peeked;
pub use self::receive::ReceiveOptions;
pub use self::replay::{Replay, ReplayQuery};
pub use self::stream::Deliveries;
use super::broker::Broker;
use crate::error::{Error, Result};
use crate::kinds::QueueKind;
use crate::store::AnyQueue;
use crate::types::config::QueueConfig;

/// A handle to one queue. Clones share it, and keep its broker alive.
///
/// The futures work under any executor. Under tokio, those that can wait for a message or for room
/// use the task's cooperative budget, so a loop that always finds work still lets other tasks run.
/// The others make their change in the first poll, and on disk then wait for it to be stored.
///
/// ```
/// # use laneq::{Broker, Message, QueueConfig};
/// # laneq::blocking::wait(async {
/// # let queue = Broker::memory().create_queue("jobs", QueueConfig::fifo()).await?;
/// for (body, account) in [("debit 20", "a"), ("debit 30", "a"), ("credit 5", "b")] {
///     queue.send(Message::new(body).group(account)).await?;
/// }
/// let first = queue.receive().await?;
/// assert_eq!(queue.receive().await?.body(), "credit 5"); // Group `a` is blocked, and `b` is not.
/// first.ack().await?;
/// assert_eq!(queue.receive().await?.body(), "debit 30");
/// # Ok::<(), laneq::Error>(()) }).unwrap();
/// ```
///
/// # Errors
///
/// Beside the errors that it names, a call can fail with [`Error::QueueDeleted`], or with one of the
/// [broker's common errors](Broker#errors): the broker is closed, or its store has failed.
///
/// # Cancel safety
///
/// Dropping a future loses no message and no wake-up, and a receive is undone. Unless a call says
/// otherwise, its change happens wholly or not at all.
#[derive(Clone)]
pub struct Queue {
    pub(crate) backend: AnyQueue,
    broker: Broker,
}

/// # Settings and lifetime
impl Queue {
    pub(crate) fn new(backend: impl Into<AnyQueue>, broker: &Broker) -> Self {
        Self { backend: backend.into(), broker: broker.clone() }
    }

    /// The queue's name.
    pub fn name(&self) -> &str {
        dispatch!(&self.backend, |queue| queue.name())
    }

    /// The broker that holds the queue.
    pub fn broker(&self) -> &Broker {
        &self.broker
    }

    /// FIFO or standard.
    pub fn kind(&self) -> QueueKind {
        dispatch!(&self.backend, |queue| queue.kind())
    }

    /// The current settings.
    ///
    /// # Errors
    ///
    /// Only the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future changes nothing.
    pub async fn config(&self) -> Result<QueueConfig> {
        dispatch!(&self.backend, async |queue| queue.config())
    }

    /// The settings as this process last saw them, and a handle that checks them. On PostgreSQL it
    /// saves the round trips of [`config`](Self::config) before each call that depends on them.
    ///
    /// If another process had changed them, a send or a receive through that handle does nothing
    /// and fails with [`Error::ConfigChanged`]. A second call of this method then has the new ones.
    /// On the other stores the settings are always the latest, and the handle checks nothing.
    ///
    /// # Errors
    ///
    /// Only the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future changes nothing.
    pub async fn assume_config(&self) -> Result<(Queue, QueueConfig)> {
        #[cfg(feature = "postgres")]
        if let crate::store::Backend::Postgres(queue) = &self.backend {
            let (handle, config) = queue.assume_config()?;
            return Ok((Self::new(handle, &self.broker), config));
        }
        Ok((self.clone(), self.config().await?))
    }

    /// Changes some settings in one atomic step, and logs what changed. No change by another caller
    /// is lost, in this process or in another.
    ///
    /// `change` is given the current config, and runs with nothing locked. If another caller changes
    /// the config meanwhile, `change` is called again. Live leases keep their deadlines, and held
    /// groups stay held until they are resumed.
    ///
    /// ```
    /// # use laneq::{Broker, QueueConfig};
    /// # laneq::blocking::wait(async {
    /// # let queue = Broker::memory().create_queue("jobs", QueueConfig::fifo()).await?;
    /// queue.update_config(|config| config.hold_after(5)).await?;
    /// # Ok::<(), laneq::Error>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] for a setting or a dead-letter queue that does not suit,
    /// [`Error::WrongKind`] for a change of kind, and the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the change happens wholly or not at all.
    pub async fn update_config(
        &self,
        mut change: impl FnMut(QueueConfig) -> QueueConfig,
    ) -> Result<()> {
        self.try_update_config(|config| Ok(change(config))).await
    }

    /// As [`update_config`](Self::update_config), and if `change` fails, nothing changes.
    ///
    /// # Errors
    ///
    /// The error of `change`, or one of those of [`update_config`](Self::update_config).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the change happens wholly or not at all.
    pub async fn try_update_config<E: From<Error>>(
        &self,
        change: impl FnMut(QueueConfig) -> Result<QueueConfig, E>,
    ) -> Result<(), E> {
        dispatch!(&self.backend, async |queue| queue.update_config(change))
    }

    /// Replaces all the settings and labels, whether or not they were set in `config`. To change
    /// only some, use [`update_config`](Self::update_config).
    ///
    /// # Errors
    ///
    /// As [`update_config`](Self::update_config).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the change happens wholly or not at all.
    pub async fn reconfigure(&self, config: QueueConfig) -> Result<()> {
        self.update_config(|_| config.clone()).await
    }

    /// Refuses all further sends through this broker, dead letters and redrives included. It is
    /// not a setting of the queue: `create_queue` does not undo it, and a store does not keep it.
    ///
    /// What the queue holds can still be received, and a
    /// retry of an accepted send is still answered as a duplicate.
    ///
    /// Once the last message has left, streams end and waiting receives return
    /// [`Error::Drained`].
    ///
    /// # Errors
    ///
    /// Only the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// The call never waits: its first poll closes the queue.
    pub async fn close(&self) -> Result<()> {
        dispatch!(&self.backend, |queue| queue.close())
    }

    /// Waits until the queue is [closed](Self::close) and empty. Messages that are in flight,
    /// delayed, paused or held keep it waiting.
    ///
    /// # Errors
    ///
    /// Only the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future changes nothing.
    pub async fn drained(&self) -> Result<()> {
        dispatch!(&self.backend, async |queue| queue.drained())
    }

    /// Whether the queue is [closed](Self::close) and empty. A loop around
    /// [`try_receive`](Self::try_receive), which gives `None` either way, can ask this to learn
    /// that nothing more will come.
    ///
    /// # Errors
    ///
    /// Only the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future changes nothing.
    pub async fn is_drained(&self) -> Result<bool> {
        dispatch!(&self.backend, async |queue| queue.is_drained())
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue").field("name", &self.name()).field("kind", &self.kind()).finish()
    }
}
