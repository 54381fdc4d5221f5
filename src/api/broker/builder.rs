//! The settings of a broker.

use std::path::Path;
use std::time::Duration;

use super::Broker;
use crate::clock::Clock;
#[cfg(doc)]
use crate::error::Error;
use crate::error::Result;
use crate::store::StoreOptions;
use crate::store::local::LocalStore;
use crate::sys::background;

/// Makes a [`Broker`]. The last call chooses where it keeps its queues.
///
/// ```
/// # use std::time::Duration;
/// # use laneq::Broker;
/// # let directory = tempfile::tempdir().unwrap();
/// # laneq::blocking::wait(async {
/// let broker = Broker::builder().sync_every(Duration::from_secs(1)).open(&directory).await?;
/// # Ok::<(), laneq::Error>(()) }).unwrap();
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct BrokerBuilder(pub(crate) StoreOptions);

impl BrokerBuilder {
    /// The source of time. Default: the system's.
    pub fn clock(mut self, clock: impl Into<Clock>) -> Self {
        self.0.clock = clock.into();
        self
    }

    /// Makes message IDs and the order of listed groups the same in every run, and on a manual
    /// clock receipts too.
    ///
    /// It is for tests: whoever knows the seed can work out the keys of the queues' hashes.
    pub fn seed(mut self, seed: u64) -> Self {
        self.0.seed = Some(seed);
        self
    }

    /// Whether to create a store in a directory or a schema that holds none. If not, opening it
    /// fails with [`Error::StoreNotFound`]. Default: true.
    pub fn create_if_missing(mut self, create: bool) -> Self {
        self.0.must_exist = !create;
        self
    }

    /// A broker that keeps everything in memory.
    pub fn memory(self) -> Broker {
        Broker::new(LocalStore::memory(self.0))
    }

    /// As [`Broker::open`], with these settings.
    ///
    /// # Errors
    ///
    /// As [`Broker::open`]. Also [`Error::Invalid`] for a setting, and [`Error::StoreNotFound`] if
    /// there is no store and none is to be made.
    ///
    /// # Cancel safety
    ///
    /// As [`Broker::open`].
    pub async fn open(self, directory: impl AsRef<Path>) -> Result<Broker> {
        let directory = directory.as_ref().to_owned();
        background::run("laneq-open", move || self.0.open_here(&directory).map(Broker::new)).await
    }
}

/// # Settings for [`open`](Self::open)
///
/// They last for one run, and are not stored. `memory` and `connect` ignore them.
impl BrokerBuilder {
    /// Replies once a change is with the operating system, and syncs at this interval. Default:
    /// `None`, which syncs before every reply.
    ///
    /// A crash of the process still loses nothing. **A power cut or a crash of the operating system
    /// can lose the changes of the last interval**, and of the sync that follows it: sends that
    /// were reported as done vanish with their keys, even if a consumer has seen them, and acked
    /// messages come back. The store is then as it was at some earlier moment, so order holds, and
    /// no message is in two queues. [`Broker::sync`] closes the gap on demand.
    pub fn sync_every(mut self, interval: impl Into<Option<Duration>>) -> Self {
        self.0.on_disk.tuning.sync_every = interval.into();
        self
    }

    /// Keeps the leases of the last run, with their deadlines and [`Receipt`](crate::Receipt)s, for
    /// consumers that live in other processes. Default: they end at once, as failed attempts.
    ///
    /// A power cut can lose the receives of its last second, and so their leases.
    pub fn keep_leases(mut self, keep: bool) -> Self {
        self.0.on_disk.keep_leases = keep;
        self
    }

    /// Opens the store only to look at its queues or back it up, which changes no byte and works on
    /// a read-only mount. Time stands still, and other calls fail with [`Error::ReadOnly`]. Several
    /// read-only brokers can share a store, while no broker writes to it.
    pub fn read_only(mut self, is_read_only: bool) -> Self {
        self.0.on_disk.is_read_only = is_read_only;
        self
    }

    /// The memory for the bodies of waiting messages, in all queues together. Default: 128 MiB.
    ///
    /// A body that does not fit when it is sent is read from disk for each delivery. Bodies of up
    /// to 256 bytes and all attributes are always in memory, and are not counted.
    pub fn body_cache_bytes(mut self, bytes: u64) -> Self {
        self.0.on_disk.body_cache_bytes = bytes;
        self
    }

    /// The size at which the store begins a new file. Default: 32 MiB.
    ///
    /// A file is at most a 32nd of the file system. The store takes up to twice the room of its
    /// live data, plus a few files of this size.
    pub fn segment_bytes(mut self, bytes: u64) -> Self {
        self.0.on_disk.tuning.segment_bytes = bytes;
        self
    }
}
