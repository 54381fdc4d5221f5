//! The one thread that touches a running store's files: it commits, reads back and compacts.
//!
//! So the catalog needs no lock, and no future has to be polled for a commit to finish.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::compaction::Compactor;
use super::handoff::Patience;
use super::log::Log;
use super::{Batch, Journal, Request};
use crate::error::{Error, Result};
use crate::time::Time;

/// How long a receive stays unsynced if no other change comes along.
const RECEIVE_SYNC_DELAY: Duration = Duration::from_secs(1);

/// About the processor time that a caller needs from one reply to its next call.
const CALLER_TIME: Duration = Duration::from_micros(2);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tuning {
    pub(crate) segment_bytes: u64,
    /// `None` syncs before each change is reported as done.
    pub(crate) sync_every: Option<Duration>,
}

/// The writer's view of its broker.
pub(crate) trait Host: Send {
    fn now(&self) -> Time;
    /// Stops every queue. [`Journal::failure`] says why.
    fn store_failed(&self);
}

/// The order of the fields matters: files close, the lock goes, and then waiters hear of it.
pub(crate) struct Writer {
    log: Log,
    compactor: Compactor,
    _lock: Box<dyn Send>,
    tuning: Tuning,
    batch: Batch,
    sync_due: Option<Instant>,
    gather: (Duration, usize),
    /// Compaction's clock: the log has every change of a window up to this time. By the real one it
    /// could drop keys that a longer window, still in the hand-off, has saved.
    complete_until: Time,
    ending: Ending,
}

/// Tells everyone that the writer has gone, even if it panicked.
struct Ending {
    journal: Arc<Journal>,
    host: Box<dyn Host>,
    outcome: Result<()>,
}

impl Drop for Ending {
    fn drop(&mut self) {
        let Err(cause) = &self.outcome else {
            return self.journal.handoff.end(Error::BrokerClosed);
        };
        self.journal.failure.get_or_init(|| cause.clone());
        // First, so that a caller who has seen the failure gets a plain refusal from then on.
        self.host.store_failed();
        self.journal.handoff.end(cause.clone());
        tracing::error!(target: "laneq", %cause, "the store has stopped; fix the cause and reopen");
    }
}

impl Writer {
    pub(super) fn new(
        (log, lock): (Log, Box<dyn Send>),
        tuning: Tuning,
        journal: Arc<Journal>,
        host: Box<dyn Host>,
    ) -> Self {
        let outcome = Err(Error::system("write the journal", "its thread ended"));
        journal.bytes.store(log.bytes(), Relaxed);
        Self {
            compactor: Compactor::new(tuning.segment_bytes, &log),
            log,
            _lock: lock,
            tuning,
            batch: Batch::default(),
            sync_due: None,
            gather: Default::default(),
            complete_until: host.now(),
            ending: Ending { journal, host, outcome },
        }
    }

    pub(crate) fn run(mut self) {
        loop {
            let until_sync = self.sync_due.map(|due| due.saturating_duration_since(Instant::now()));
            let idle = if self.has_chores() { Some(Duration::ZERO) } else { until_sync };
            let patience = Patience { idle, gather: self.gather };
            match self.round(patience, until_sync == Some(Duration::ZERO)) {
                Some((writer, _)) => self = writer,
                None => return,
            }
        }
    }

    /// Returns itself, unless it has ended, and whether there was anything to do.
    pub(crate) fn round(mut self, patience: Patience, sync_is_due: bool) -> Option<(Self, bool)> {
        let (handoff, began) = (&self.ending.journal.handoff, self.ending.host.now());
        let took = handoff.take(&mut self.batch, patience);
        if took || handoff.is_idle() {
            self.complete_until = began;
        }
        let busy = took || self.has_chores();
        let outcome = self.work(took, sync_is_due);
        self.ending.journal.bytes.store(self.log.bytes(), Relaxed);
        if outcome.is_ok() && !self.batch.closes {
            return Some((self, busy));
        }
        self.ending.outcome = outcome;
        None
    }

    fn has_chores(&self) -> bool {
        self.ending.journal.backups.load(Relaxed) == 0 && self.compactor.has_work(&self.log)
    }

    fn work(&mut self, took: bool, sync_is_due: bool) -> Result<()> {
        if took {
            self.commit()?;
            self.answer_requests()?;
        }
        if self.batch.closes {
            self.log.note_time(self.ending.host.now());
            return self.log.publish();
        }
        if self.has_chores() {
            self.compactor.step(&mut self.log, self.complete_until)?;
        }
        if self.log.roll_at(self.tuning.segment_bytes)? {
            self.log.publish()?;
        }
        if sync_is_due {
            self.log.sync()?;
        }
        let delay = self.tuning.sync_every.unwrap_or(RECEIVE_SYNC_DELAY);
        self.sync_due = (!self.log.is_synced())
            .then(|| self.sync_due.unwrap_or_else(|| Instant::now() + delay));
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        let (started, live_before) = (Instant::now(), self.log.catalog.live_bytes);
        let written = self.batch.records.bytes().len() as u64;
        let keys = std::mem::take(&mut self.batch.keys) + self.batch.records.keys.cast_signed();
        self.log.commit(&mut self.batch.records, self.ending.host.now())?;
        let syncs = std::mem::take(&mut self.batch.needs_sync) && self.tuning.sync_every.is_none();
        if syncs {
            self.log.sync()?;
            self.sync_due = None;
        }
        let took = if syncs { started.elapsed() } else { Duration::ZERO };
        self.gather = gather(took, self.ending.journal.handoff.finish());
        let erased = live_before.saturating_sub(self.log.catalog.live_bytes);
        self.compactor.note_changes(&self.log, (written, erased), keys);
        Ok(())
    }

    fn answer_requests(&mut self) -> Result<()> {
        for request in self.batch.requests.drain(..) {
            // Whoever asked may have been cancelled.
            match request {
                Request::Read(subjects, reply) if !reply.is_canceled() => {
                    let values = subjects.into_iter().map(|subject| self.log.read(subject));
                    let _ = reply.send(values.collect::<Result<_>>()?);
                }
                Request::Read(..) => {}
                Request::Sync(reply) => _ = reply.send(self.log.snapshot()?),
            }
        }
        Ok(())
    }
}

/// Callers who are woken mostly come straight back. Without a wait for them, they fall into two
/// crowds that take turns, and each sync serves half as many. That is for the better only if there
/// are so many that one crowd keeps the processors busy while the other's sync runs.
fn gather(sync_took: Duration, callers: usize) -> (Duration, usize) {
    let are_few = CALLER_TIME.saturating_mul(callers as u32) < sync_took;
    (if are_few { sync_took / 2 } else { Duration::ZERO }, callers)
}
