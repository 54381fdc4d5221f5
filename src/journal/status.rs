//! The state that the writer publishes, so that a health check never has to wait for the writer.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use super::Journal;
use super::dir::{MANIFEST, segment_name};
use super::manifest::Manifest;
use super::recovery::MISSING;
use crate::error::{Error, Result};
use crate::sys::sync::Mutex;

/// A round of the writer that takes longer than this counts as a stall.
const STALL: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Status(Mutex<State>);

#[derive(Default)]
struct State {
    /// When the writer's current round began.
    busy_since: Option<Instant>,
    /// The last segment. The writer may have begun later ones since.
    head: u32,
    bytes: u64,
    obstacle: Option<Error>,
    has_logged_loss: bool,
}

impl Status {
    pub(super) fn set_busy(&self, is_busy: bool) {
        self.0.lock().busy_since = is_busy.then(Instant::now);
    }

    pub(super) fn note_segments(&self, head: u32, bytes: u64) {
        let mut state = self.0.lock();
        (state.head, state.bytes) = (head, bytes);
    }

    /// Returns whether the obstacle has changed.
    pub(super) fn note_obstacle(&self, obstacle: &Option<Error>) -> bool {
        let mut state = self.0.lock();
        let has_changed = state.obstacle != *obstacle;
        state.obstacle.clone_from(obstacle);
        has_changed
    }
}

impl Journal {
    /// The size of the segments.
    pub(crate) fn bytes(&self) -> u64 {
        self.status.0.lock().bytes
    }

    /// Why compaction cannot read the oldest segment.
    pub(crate) fn compaction_obstacle(&self) -> Option<Error> {
        self.status.0.lock().obstacle.clone()
    }

    /// Fails if the disk has stopped answering, or a file of the store has gone.
    pub(crate) fn check_health(&self) -> Result<()> {
        let busy_since = self.status.0.lock().busy_since;
        if let Some(waited) = busy_since.map(|since| since.elapsed()).filter(|&time| time > STALL) {
            return Err(Error::DiskStalled { path: self.dir.path().to_owned(), waited });
        }
        self.check_files()
    }

    /// Fails if a file of the store has gone, and logs that the first time.
    pub(super) fn check_files(&self) -> Result<()> {
        let head = self.status.0.lock().head;
        let cause = match self.find_segments(head) {
            Err(Error::Io { kind: ErrorKind::NotFound, .. }) => {
                self.dir.damage(MANIFEST, 0, MISSING)
            }
            // A process that is out of file descriptors can say nothing about its store.
            Ok(()) | Err(Error::Io { .. }) => return Ok(()),
            Err(damage) => damage,
        };
        if !std::mem::replace(&mut self.status.0.lock().has_logged_loss, true) {
            tracing::error!(target: "laneq", %cause, "the store will not open again as it is");
        }
        Err(cause)
    }

    fn find_segments(&self, head: u32) -> Result<()> {
        // Compaction deletes a segment only after the manifest has stopped naming it, so the
        // manifest is read second.
        let (present, manifest) = (self.dir.list()?.segments, Manifest::read(&self.dir)?);
        let lost = (manifest.first..=head).find(|number| !present.contains(number));
        lost.map_or(Ok(()), |number| Err(self.dir.damage(&segment_name(number), 0, MISSING)))
    }
}
