//! Where a round's broker keeps its queues.

use std::time::Duration;

use laneq::blocking::wait;
use laneq::{Broker, Result};
use tempfile::TempDir;

use crate::plan::{OnDisk, Plan};

/// Small enough that compaction runs many times in a round.
const SEGMENT_BYTES: u64 = 16 << 10;
/// Room for a few large bodies, so that a batch has some from memory and some from disk.
const BODY_CACHE_BYTES: u64 = 1 << 10;
const SYNC_INTERVAL: Duration = Duration::from_millis(5);

pub enum Store {
    Memory,
    Disk(TempDir, OnDisk),
}

impl Store {
    pub fn new(plan: Plan) -> Self {
        plan.on_disk.map_or(Self::Memory, |settings| Self::Disk(TempDir::new().unwrap(), settings))
    }

    pub fn open(&self) -> Result<Broker> {
        let Self::Disk(directory, settings) = self else { return Ok(Broker::memory()) };
        let builder = Broker::builder()
            .segment_bytes(SEGMENT_BYTES)
            .body_cache_bytes(BODY_CACHE_BYTES)
            .sync_every(settings.syncs_at_intervals.then_some(SYNC_INTERVAL));
        wait(builder.open(directory))
    }

    /// For each queue, the messages and the keys that a new broker finds. `None` in memory.
    pub fn reopen(&self) -> Result<Option<Vec<(u64, u64)>>> {
        if let Self::Memory = self {
            return Ok(None);
        }
        let report = wait(self.open()?.close())?;
        Ok(Some(
            report.queues.values().map(|stats| (stats.messages(), stats.window_keys)).collect(),
        ))
    }
}
