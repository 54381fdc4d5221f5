//! The chain of segments: append at the head, read anywhere, drop the oldest.

use std::collections::VecDeque;
use std::io::ErrorKind;

use bytes::Bytes;

use super::dir::{MANIFEST, StoreDir, segment_name};
use super::index::Index;
use super::manifest::Manifest;
use super::readers::Readers;
use super::record::{RecordKey, Records};
use super::segment::{Appender, Preamble, Reader};
use crate::error::{Error, Result};
use crate::sys::time::Time;
use crate::sys::timeline::SavedTimeline;

pub(super) struct Log {
    dir: StoreDir,
    /// The manifest as it was last written.
    manifest: Manifest,
    head: Appender,
    /// The lengths of the segments before the head.
    sealed: VecDeque<u64>,
    /// The sum of `sealed`.
    sealed_bytes: u64,
    /// The greatest length in `sealed`.
    longest_sealed: u64,
    readers: Readers,
    pub(super) index: Index,
    time: Time,
    /// Whether the manifest on disk says that every commit was synced.
    is_confirmed: bool,
}

impl Log {
    /// Begins a segment after those of `manifest`, which have the lengths `sealed` and are synced.
    /// A crash before [`publish`](Self::publish) leaves the store as it was.
    pub(super) fn resume(
        dir: StoreDir,
        manifest: Manifest,
        sealed: VecDeque<u64>,
        index: Index,
    ) -> Result<Self> {
        let head = begin_segment(&dir, &manifest, manifest.last, sealed.back().copied())?;
        Ok(Self {
            sealed_bytes: sealed.iter().sum(),
            longest_sealed: sealed.iter().copied().max().unwrap_or(0),
            readers: Readers::new(dir.clone(), manifest.salt),
            time: manifest.time,
            is_confirmed: true,
            dir,
            manifest,
            head,
            sealed,
            index,
        })
    }

    /// Writes `records` as one commit, and empties them.
    pub(super) fn commit(&mut self, records: &mut Records, now: Time) -> Result<()> {
        if records.bytes().is_empty() {
            return Ok(());
        }
        self.note_time(now);
        self.is_confirmed = false;
        self.head.commit(records, self.time, |header, location, value| {
            self.index.apply(header, location, value, || ());
        })
    }

    /// Whether damage to the last commit would look like a write that a crash cut short.
    pub(super) fn needs_confirming(&self) -> bool {
        self.is_synced() && !self.is_confirmed
    }

    /// The timeline reaches the disk with the next manifest.
    pub(super) fn set_timeline(&mut self, timeline: SavedTimeline) {
        self.manifest.timeline = timeline;
    }

    /// After the next commit or manifest, no open starts its clock earlier than `now`.
    pub(super) fn note_time(&mut self, now: Time) {
        self.time = self.time.max(now);
    }

    pub(super) fn is_synced(&self) -> bool {
        self.head.is_synced()
    }

    pub(super) fn sync(&mut self) -> Result<()> {
        self.head.sync()
    }

    /// As [`Appender::pad`].
    pub(super) fn pad(&mut self, commit_bytes: u64) -> Result<()> {
        self.head.pad(commit_bytes)
    }

    pub(super) fn close(&mut self, now: Time) -> Result<()> {
        self.note_time(now);
        self.head.remove_padding()?;
        self.publish()
    }

    /// Syncs, and returns the manifest of all that has been written.
    pub(super) fn snapshot(&mut self) -> Result<Manifest> {
        self.sync()?;
        Ok(Manifest {
            first: self.oldest(),
            last: self.head.number,
            synced: self.head.synced,
            highest_sequence: self.index.highest_sequence,
            time: self.time,
            ..self.manifest.clone()
        })
    }

    pub(super) fn publish(&mut self) -> Result<()> {
        self.manifest = self.snapshot()?;
        self.is_confirmed = true;
        self.manifest.write(&self.dir)
    }

    /// Begins the next segment if the head has reached `segment_bytes`, and returns whether it did.
    /// The caller must then publish before the next commit.
    pub(super) fn roll_at(&mut self, segment_bytes: u64) -> Result<bool> {
        let (number, bytes) = (self.head.number, self.head.bytes);
        if bytes < segment_bytes {
            return Ok(false);
        }
        self.head.remove_padding()?;
        self.sync()?;
        self.head = begin_segment(&self.dir, &self.manifest, number, Some(bytes))?;
        self.sealed.push_back(bytes);
        self.sealed_bytes += bytes;
        self.longest_sealed = self.longest_sealed.max(bytes);
        Ok(true)
    }

    pub(super) fn head(&self) -> u32 {
        self.head.number
    }

    pub(super) fn oldest(&self) -> u32 {
        self.head.number - self.sealed.len() as u32
    }

    pub(super) fn bytes(&self) -> u64 {
        self.sealed_bytes + self.head.bytes
    }

    pub(super) fn longest_segment(&self) -> u64 {
        self.longest_sealed.max(self.head.bytes)
    }

    pub(super) fn read_oldest(&self) -> Result<Reader> {
        let mut reader = Reader::open(&self.dir, self.manifest.salt, self.oldest())?;
        // The length that was written counts, so that a file truncated since is seen as damaged.
        reader.bytes = self.sealed.front().copied().unwrap_or(self.head.bytes);
        Ok(reader)
    }

    /// Deletes the oldest segment, whose live records have been written again. Those copies, and
    /// the erasures of its other records, are synced first.
    pub(super) fn drop_oldest(&mut self, now: Time) -> Result<()> {
        let oldest = self.oldest();
        let is_head = || Error::impossible("compaction dropped the segment that is being written");
        self.sealed_bytes -= self.sealed.pop_front().ok_or_else(is_head)?;
        self.longest_sealed = self.sealed.iter().copied().max().unwrap_or(0);
        self.readers.close(oldest);
        // Compaction dropped the keys that had expired by `now`, so no open may start earlier.
        self.note_time(now);
        self.publish()?;
        match self.dir.remove(&segment_name(oldest)) {
            // Someone else deleted it while it was open, and all that it held has been copied.
            Err(Error::Io { kind: ErrorKind::NotFound, .. }) => Ok(()),
            result => result,
        }
    }

    /// Returns `None` if the record has been erased.
    pub(super) fn read(&mut self, record_key: RecordKey) -> Result<Option<Bytes>> {
        self.index.locate(record_key).map(|location| self.readers.fetch(location)).transpose()
    }
}

fn begin_segment(
    dir: &StoreDir,
    manifest: &Manifest,
    previous: u32,
    previous_bytes: Option<u64>,
) -> Result<Appender> {
    let used_up = || dir.damage(MANIFEST, 0, "the segment numbers are used up");
    let number = previous.checked_add(1).ok_or_else(used_up)?;
    let previous_bytes = previous_bytes.unwrap_or(0);
    Appender::create(dir, Preamble { salt: manifest.salt.0, number, previous_bytes })
}
