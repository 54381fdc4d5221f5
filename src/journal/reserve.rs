//! A file that holds disk space for the store, which gives it up as its own writes need it.
//!
//! So a store opens, drains and compacts even when something else has filled the disk.

use std::io::{self, ErrorKind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::disk::File;
use crate::sys::sync::Mutex;

/// The size of the reserve is a multiple of this, and at least two.
const UNIT: u64 = 1 << 20;
/// The least that is given up or taken back at a time.
const STEP: u64 = 64 << 10;

/// Only the writer changes the reserve. Senders read its sizes.
#[derive(Default)]
pub(super) struct Reserve {
    file: Mutex<Option<Box<dyn File>>>,
    bytes: AtomicU64,
    target: AtomicU64,
    /// The reserve could not grow although the file system claimed to have room, as under a quota.
    is_capped: AtomicBool,
}

pub(super) fn is_disk_full(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

impl Reserve {
    /// The reserve holds two segments, because compaction copies one before it frees one, and
    /// callers go on writing meanwhile.
    pub(super) fn size_for(longest_segment: u64) -> u64 {
        2 * UNIT + 2 * longest_segment.next_multiple_of(UNIT / 2)
    }

    pub(super) fn attach(&self, mut file: Box<dyn File>) -> io::Result<()> {
        self.bytes.store(file.length()?, Relaxed);
        *self.file.lock() = Some(file);
        Ok(())
    }

    pub(super) fn is_attached(&self) -> bool {
        self.file.lock().is_some()
    }

    pub(super) fn detach(&self) {
        self.file.lock().take();
    }

    pub(super) fn target(&self) -> u64 {
        self.target.load(Relaxed)
    }

    /// How many bytes the reserve is short of its target.
    pub(super) fn missing(&self) -> u64 {
        self.target().saturating_sub(self.bytes.load(Relaxed))
    }

    pub(super) fn is_capped(&self) -> bool {
        self.is_capped.load(Relaxed)
    }

    /// Gives `wanted` bytes back to the file system, or all that is left. Returns false if the
    /// reserve was empty.
    pub(super) fn release(&self, wanted: u64) -> io::Result<bool> {
        let (mut file, bytes) = (self.file.lock(), self.bytes.load(Relaxed));
        let Some(file) = file.as_mut().filter(|_| bytes > 0) else { return Ok(false) };
        let kept = bytes.saturating_sub(wanted + STEP);
        file.truncate(kept)?;
        self.bytes.store(kept, Relaxed);
        // A journaling file system reuses blocks only once their release is durable.
        file.sync().map(|()| true)
    }

    /// Comes as near to `target` as the disk allows, of which `free` bytes are said to be free.
    pub(super) fn resize(&self, target: u64, free: Option<u64>) -> io::Result<()> {
        self.target.store(target, Relaxed);
        let claims_room = free.is_none_or(|free| free >= self.missing() + STEP);
        if let Some(file) = self.file.lock().as_mut() {
            let (mut bytes, mut step) = (self.bytes.load(Relaxed), target);
            while bytes < target && step >= STEP {
                let wanted = step.min(target - bytes);
                match file.allocate(wanted) {
                    Ok(()) => bytes += wanted,
                    Err(cause) if is_disk_full(cause.kind()) => {
                        file.truncate(bytes)?;
                        step = wanted / 2;
                    }
                    Err(cause) => return Err(cause),
                }
            }
            if bytes > target {
                file.truncate(target)?;
            }
            self.bytes.store(bytes.min(target), Relaxed);
        }
        self.is_capped.store(claims_room && self.missing() > 0, Relaxed);
        Ok(())
    }
}
