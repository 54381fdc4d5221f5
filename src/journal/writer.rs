//! The one thread that touches a running store's files: it commits, reads back and compacts.
//!
//! The index therefore needs no lock, and no future has to be polled for a commit to finish.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::compaction::Compactor;
use super::group_commit::{Linger, Timeouts};
use super::log::Log;
use super::record::RecordKey;
use super::reserve::Reserve;
use super::{Batch, Journal, Request};
use crate::error::{Error, Result};
use crate::sys::sizes::SLICE;
use crate::sys::time::Time;
use crate::sys::timeline::Timeline;

/// How long a receive stays unsynced if no other change comes along.
const RECEIVE_SYNC_DELAY: Duration = Duration::from_secs(1);

/// How long the last commit waits for another to confirm it, before the manifest does.
const CONFIRM_DELAY: Duration = Duration::from_millis(500);

/// How often the writer tries again while the disk is full, or compaction cannot read.
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// On a small file system segments are shorter, so that the reserve takes a small part of it.
const SEGMENTS_ON_A_DISK: u64 = 32;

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
    /// The timeline, brought up to date with the wall clock.
    fn timeline(&self) -> &Timeline;
    /// Wakes the sends that wait for room on the disk.
    fn wake_senders(&self);
    /// Stops every queue. [`Journal::failure`] says why.
    fn store_failed(&self);
}

/// The order of the fields matters: the files close, the lock is released, and then waiters wake.
pub(crate) struct Writer {
    log: Log,
    compactor: Compactor,
    _lock: Box<dyn Send>,
    tuning: Tuning,
    batch: Batch,
    sync_timer: Timer,
    confirm_timer: Timer,
    retry_timer: Timer,
    /// The revision of the timeline that the manifest holds.
    saved_revision: Option<u64>,
    linger: Linger,
    /// Compaction's clock: the log has every change of a window up to this time. By the real clock,
    /// compaction could drop keys that a longer window, not yet committed, keeps.
    complete_until: Time,
    exit: ExitGuard,
}

#[derive(Default)]
struct Timer(Option<Instant>);

/// Says whether a timer that is set for that instant has run out.
pub(crate) type IsDue<'a> = &'a dyn Fn(Instant) -> bool;

impl Timer {
    /// Starts the timer when `is_needed` becomes true, and returns true once `delay` has passed.
    fn poll(&mut self, is_needed: bool, delay: Duration, is_due: IsDue<'_>) -> bool {
        self.0 = is_needed.then(|| self.0.unwrap_or_else(|| Instant::now() + delay));
        self.0.take_if(|due| is_due(*due)).is_some()
    }
}

/// Tells everyone that the writer has gone, even if it panicked.
struct ExitGuard {
    journal: Arc<Journal>,
    host: Box<dyn Host>,
    outcome: Result<()>,
}

impl Drop for ExitGuard {
    fn drop(&mut self) {
        self.journal.dir.reserve().detach();
        let Err(cause) = &self.outcome else {
            return self.journal.group_commit.end(Error::BrokerClosed);
        };
        self.journal.failure.get_or_init(|| cause.clone());
        // First, so that a caller who has seen the failure gets a plain refusal from then on.
        self.host.store_failed();
        self.journal.group_commit.end(cause.clone());
        tracing::error!(target: "laneq", %cause, "the store has stopped; fix the cause and reopen");
    }
}

impl Writer {
    pub(super) fn new(
        log: Log,
        lock: Box<dyn Send>,
        mut tuning: Tuning,
        journal: Arc<Journal>,
        host: Box<dyn Host>,
    ) -> Self {
        if let Some((_, disk_bytes)) = journal.dir.space() {
            tuning.segment_bytes = tuning.segment_bytes.min(disk_bytes / SEGMENTS_ON_A_DISK);
        }
        Self {
            compactor: Compactor::new(tuning.segment_bytes, &log),
            log,
            _lock: lock,
            tuning,
            batch: Batch::default(),
            sync_timer: Timer::default(),
            confirm_timer: Timer::default(),
            retry_timer: Timer::default(),
            saved_revision: None,
            linger: Linger::default(),
            complete_until: host.now(),
            exit: ExitGuard { journal, host, outcome: Ok(()) },
        }
    }

    /// Publishes the new segment, and commits the `erasures` of the open. Compaction runs between
    /// their slices, since a full disk may have no room for all of them at once.
    pub(super) fn start(&mut self, erasures: &[RecordKey]) -> Result<()> {
        self.save_timeline()?;
        self.resize_reserve()?;
        for slice in erasures.chunks(4 * SLICE) {
            slice.iter().for_each(|&record_key| self.batch.records.erase(record_key));
            self.write_batch()?;
            self.compact()?;
        }
        self.note_status();
        self.exit.outcome = Err(Error::system("write the journal", "its thread ended"));
        Ok(())
    }

    pub(crate) fn run(mut self) {
        // The first round does not wait, and sets the timers.
        let mut idle = Some(Duration::ZERO);
        loop {
            let timeouts = Timeouts { idle, linger: self.linger };
            match self.round(timeouts, &|due| due <= Instant::now()) {
                Some((writer, _)) => self = writer,
                None => return,
            }
            let timers = [&self.sync_timer, &self.confirm_timer, &self.retry_timer];
            let next = timers.iter().filter_map(|timer| timer.0).min();
            let until_next = next.map(|due| due.saturating_duration_since(Instant::now()));
            idle = if self.needs_maintenance() { Some(Duration::ZERO) } else { until_next };
        }
    }

    /// Runs one round. Returns the writer and whether it had anything to do, or `None` if it ended.
    pub(crate) fn round(mut self, timeouts: Timeouts, is_due: IsDue<'_>) -> Option<(Self, bool)> {
        let (group_commit, began) = (&self.exit.journal.group_commit, self.exit.host.now());
        let took = group_commit.take(&mut self.batch, timeouts);
        if took || group_commit.is_idle() {
            self.complete_until = began;
        }
        let busy = took || self.needs_maintenance();
        self.exit.journal.status.set_busy(true);
        let outcome = self.work(took, is_due);
        self.exit.journal.status.set_busy(false);
        self.note_status();
        if outcome.is_ok() && !self.batch.closes {
            return Some((self, busy));
        }
        self.exit.outcome = outcome;
        None
    }

    fn needs_maintenance(&self) -> bool {
        self.log.index.needs_sweep() || self.can_compact()
    }

    fn can_compact(&self) -> bool {
        self.exit.journal.backups.load(Relaxed) == 0 && self.compactor.has_work(&self.log)
    }

    fn work(&mut self, took: bool, is_due: IsDue<'_>) -> Result<()> {
        self.save_timeline()?;
        let written = self.batch.records.bytes().len() as u64;
        if took {
            self.commit()?;
            self.answer_requests()?;
        }
        if self.batch.closes {
            return self.log.close(self.exit.host.now());
        }
        self.log.index.sweep();
        if self.retry_timer.poll(self.must_retry(), RETRY_DELAY, is_due) {
            self.retry()?;
        }
        self.compact()?;
        // The bytes count as unwritten until here, because only now has the reserve grown for them.
        self.exit.journal.room.unwritten.fetch_sub(written, Relaxed);
        self.retry_timer.poll(self.must_retry(), RETRY_DELAY, &|_| false);
        let sync_delay = self.tuning.sync_every.unwrap_or(RECEIVE_SYNC_DELAY);
        if self.sync_timer.poll(!self.log.is_synced(), sync_delay, is_due) {
            self.log.sync()?;
        }
        if self.confirm_timer.poll(self.log.needs_confirming(), CONFIRM_DELAY, is_due) {
            self.log.publish()?;
        }
        Ok(())
    }

    /// The timeline is saved before a commit, so that no open mistakes a step of the wall clock for
    /// time that has passed since that commit.
    fn save_timeline(&mut self) -> Result<()> {
        let timeline = self.exit.host.timeline();
        let revision = Some(timeline.revision());
        if revision == self.saved_revision {
            return Ok(());
        }
        self.saved_revision = revision;
        self.log.set_timeline(timeline.save());
        self.log.note_time(self.exit.host.now());
        self.log.publish()
    }

    fn is_short_of_room(&self) -> bool {
        let Journal { dir, room, .. } = &*self.exit.journal;
        dir.reserve().missing() > 0 || room.was_refused.load(Relaxed)
    }

    fn must_retry(&self) -> bool {
        self.is_short_of_room() || self.compactor.obstacle.is_some()
    }

    /// The writer polls, because no event says that a disk has room again or a file can be read.
    fn retry(&mut self) -> Result<()> {
        self.compactor.obstacle = None;
        self.resize_reserve()?;
        let journal = &self.exit.journal;
        if journal.room.was_refused.swap(!journal.has_room_for(0), Relaxed) {
            self.exit.host.wake_senders();
        }
        Ok(())
    }

    fn resize_reserve(&mut self) -> Result<()> {
        self.exit.journal.dir.resize_reserve(Reserve::size_for(self.log.longest_segment()))
    }

    /// Takes one step of compaction. Once a quarter of the reserve has gone, it keeps stepping
    /// while callers wait, or they could use the room that copying the next segment needs.
    fn compact(&mut self) -> Result<()> {
        let journal = self.exit.journal.clone();
        let reserve = journal.dir.reserve();
        let is_urgent = || reserve.missing() > reserve.target() / 4;
        let mut keeps_going = false;
        loop {
            self.compactor.tolerated_waste = self.is_short_of_room().then(|| reserve.target() / 16);
            let (oldest, can_compact) = (self.log.oldest(), self.can_compact());
            if !self.compactor.is_under_way() {
                keeps_going = is_urgent();
            }
            if can_compact {
                self.compactor.step(&mut self.log, self.complete_until)?;
            }
            if self.log.roll_at(self.tuning.segment_bytes)? {
                self.log.publish()?;
            }
            let target = Reserve::size_for(self.log.longest_segment());
            if target != reserve.target() || (self.log.oldest() != oldest && reserve.missing() > 0)
            {
                self.resize_reserve()?;
            }
            if reserve.missing() > 0 {
                journal.room.allowance.store(0, Relaxed);
            }
            if !(can_compact && keeps_going) {
                return Ok(());
            }
        }
    }

    fn note_status(&self) {
        let (status, obstacle) = (&self.exit.journal.status, &self.compactor.obstacle);
        status.note_segments(self.log.head(), self.log.bytes());
        if status.note_obstacle(obstacle)
            && let Some(cause) = obstacle
        {
            tracing::error!(target: "laneq", %cause, "compaction has stopped, so the store grows");
        }
    }

    fn write_batch(&mut self) -> Result<()> {
        let (written, live_before) = (self.batch.records.bytes().len(), self.log.index.live_bytes);
        let keys = std::mem::take(&mut self.batch.keys) + self.batch.records.keys.cast_signed();
        self.log.commit(&mut self.batch.records, self.exit.host.now())?;
        if written > 0 {
            self.confirm_timer = Timer::default();
        }
        let erased = live_before.saturating_sub(self.log.index.live_bytes);
        self.compactor.note_changes(&self.log, written as u64, erased, keys);
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        let (started, bytes_before) = (Instant::now(), self.log.bytes());
        self.write_batch()?;
        let syncs = std::mem::take(&mut self.batch.needs_sync) && self.tuning.sync_every.is_none();
        if syncs {
            if !self.is_short_of_room() {
                self.log.pad(self.log.bytes() - bytes_before)?;
            }
            self.log.sync()?;
            self.sync_timer = Timer::default();
        }
        let took = if syncs { started.elapsed() } else { Duration::ZERO };
        self.linger = linger(took, self.exit.journal.group_commit.finish());
        Ok(())
    }

    fn answer_requests(&mut self) -> Result<()> {
        for request in self.batch.requests.drain(..) {
            // A reply fails only if its caller was cancelled.
            match request {
                Request::Read(record_keys, reply) if !reply.is_canceled() => {
                    let values =
                        record_keys.into_iter().map(|record_key| self.log.read(record_key));
                    let _ = reply.send(values.collect());
                }
                Request::Read(..) => {}
                Request::Sync(reply) => _ = reply.send(self.log.snapshot()?),
            }
        }
        Ok(())
    }
}

/// Chooses how long the writer waits for more callers, and for how many.
///
/// Callers that are woken mostly come straight back. Without a wait they split into two sets that
/// alternate, and each sync serves half as many. That split pays only if there are so many that one
/// set keeps the processors busy during the other's sync.
fn linger(sync_took: Duration, callers: usize) -> Linger {
    let are_few = CALLER_TIME.saturating_mul(callers as u32) < sync_took;
    Linger { at_most: if are_few { sync_took / 2 } else { Duration::ZERO }, callers }
}
