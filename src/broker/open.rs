//! Opening a broker on a directory.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::load::{Loaded, Loader};
use super::{Broker, BrokerBuilder, Owner, Registry};
use crate::background;
use crate::clock::Driver;
use crate::durable::{SalvageReport, Store, salvage};
use crate::error::{Error, Result};
use crate::home::Home;
use crate::journal::disk::{Disk, SystemDisk};
use crate::journal::{Folder, Host, Journal, Recovery, Tuning, Writer};
use crate::limits::{self, check_range};
use crate::seed::queue_seed;
use crate::time::{Span, Time};

/// The settings that only a broker on disk has.
#[derive(Clone)]
pub(crate) struct DiskSettings {
    pub(crate) disk: Arc<dyn Disk>,
    pub(super) tuning: Tuning,
    pub(super) keep_leases: bool,
    pub(super) body_cache_bytes: u64,
}

impl Default for DiskSettings {
    fn default() -> Self {
        Self {
            disk: Arc::new(SystemDisk),
            tuning: Tuning { segment_bytes: 32 << 20, sync_every: None },
            keep_leases: false,
            body_cache_bytes: 128 << 20,
        }
    }
}

impl fmt::Debug for DiskSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DiskSettings")
            .field("tuning", &self.tuning)
            .field("keep_leases", &self.keep_leases)
            .field("body_cache_bytes", &self.body_cache_bytes)
            .finish_non_exhaustive()
    }
}

impl DiskSettings {
    fn validate(&self) -> Result<()> {
        let Tuning { segment_bytes, sync_every } = self.tuning;
        let (least, most) = limits::SEGMENT_BYTES.into_inner();
        check_range("segment_bytes", segment_bytes, least, most)?;
        if sync_every == Some(Duration::ZERO) {
            let remedy = "use 1ms or more, or leave it out to sync before every reply";
            return Err(Error::invalid("sync_every", "0s", remedy));
        }
        Span::or_unlimited("sync_every", sync_every).map(drop)
    }
}

/// A broker whose writer does not run yet.
pub(crate) struct Opened {
    owner: Owner,
    writer: Writer,
}

impl Opened {
    pub(super) fn spawn_writer(self) -> Result<Broker> {
        let Self { mut owner, writer } = self;
        owner.writer = Some(background::spawn("laneq-journal", || writer.run())?);
        Ok(Broker(Arc::new(owner)))
    }

    #[cfg(feature = "simulation")]
    pub(crate) fn into_parts(self) -> (Broker, Writer) {
        (Broker(Arc::new(self.owner)), self.writer)
    }
}

/// A store that is in memory, and unchanged on disk.
struct Read {
    owner: Owner,
    recovery: Recovery,
    queues: Vec<Loaded>,
    journal: Arc<Journal>,
    host: WritersView,
}

impl BrokerBuilder {
    /// It blocks. Nothing on disk changes until all of it has been read and checked.
    pub(crate) fn recover(self, path: &Path) -> Result<Opened> {
        let tuning = self.on_disk.tuning;
        let Read { owner, recovery, queues, journal, host } = self.read(path)?;
        let writer = recovery.resume(tuning, journal, Box::new(host))?;
        Loaded::start_all(queues);
        Ok(Opened { owner, writer })
    }

    /// It blocks.
    pub(super) fn verify(self, path: &Path) -> Result<()> {
        self.create_if_missing(false).read(path).map(drop)
    }

    fn read(self, path: &Path) -> Result<Read> {
        let Self { clock, seed, must_exist, on_disk, .. } = self;
        on_disk.validate()?;
        let folder = Folder::new(on_disk.disk, path)?;
        if must_exist {
            folder.check_holds_a_store()?;
        }
        let salt = bytes::Buf::get_u64_le(&mut &queue_seed(seed, 0)?[..]);
        let mut recovery = Recovery::read(&folder, salt)?;

        let journal = Arc::new(Journal::new(folder));
        let store = Store::new(journal.clone(), recovery.epoch, on_disk.body_cache_bytes);
        let driver = clock.start(recovery.contents.time)?;
        let highest_queue = recovery.contents.highest_queue;
        let registry = Registry::new(clock, seed).with_store(&store, &driver, highest_queue);
        let registry = &Arc::new(registry);
        let owner = Owner { home: Home::Process(registry.clone()), writer: None };

        let keep_leases = on_disk.keep_leases;
        let loader = Loader { store: &store, registry, keep_leases, now: driver.now() };
        let queues = loader.load(&mut recovery.contents)?;
        let host = WritersView { driver, registry: Arc::downgrade(registry) };
        Ok(Read { owner, recovery, queues, journal, host })
    }

    /// It blocks.
    pub(crate) fn salvage(self, from: &Path, to: &Path) -> Result<SalvageReport> {
        let from = Folder::new(self.on_disk.disk, from)?;
        salvage(&from, from.beside(to)?, self.on_disk.tuning.segment_bytes)
    }
}

struct WritersView {
    driver: Driver,
    registry: Weak<Registry>,
}

impl Host for WritersView {
    fn now(&self) -> Time {
        self.driver.now()
    }

    fn store_failed(&self) {
        self.registry.upgrade().map(|registry| registry.close());
    }
}
