//! Whether the disk has room for a send. Sends stop while the reserve is whole, so that there is
//! still room to receive, ack, purge and compact.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::Journal;
use crate::error::{Error, Limit, Result};

/// This many bytes are accepted between two looks at the file system. The reserve covers them.
const ALLOWANCE: u64 = 256 << 10;

#[derive(Default)]
pub(super) struct Room {
    /// What is left of [`ALLOWANCE`].
    pub(super) allowance: AtomicU64,
    /// The bytes that have been appended and not written.
    pub(super) unwritten: AtomicU64,
    /// A send has been refused since the writer last woke those that wait.
    pub(super) was_refused: AtomicBool,
}

impl Journal {
    /// Fails unless `bytes` may be appended. A write that `replaces` an acked message, as a
    /// follow-up or a fact does, is refused later than a send, so that a pipeline of queues can
    /// drain.
    pub(crate) fn check_room(&self, bytes: u64, replaces: bool) -> Result<()> {
        if self.admit(bytes, replaces) {
            return Ok(());
        }
        Err(Error::Full { limit: Limit::Disk, max: self.bytes(), unit: "bytes" })
    }

    fn admit(&self, bytes: u64, replaces: bool) -> bool {
        let Room { allowance, was_refused, .. } = &self.room;
        if allowance.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes)).is_ok() {
            return true;
        }
        if self.has_room_for(bytes) {
            allowance.store(ALLOWANCE, Relaxed);
            return true;
        }
        allowance.store(0, Relaxed);
        if !was_refused.swap(true, Relaxed) {
            self.wake_writer();
        }
        replaces && self.spare_bytes(bytes) >= -self.dir.reserve().target().cast_signed() / 8
    }

    /// Whether a send has just been refused, or the smallest would be.
    pub(crate) fn is_full(&self) -> bool {
        self.room.was_refused.load(Relaxed) || !self.has_room_for(0)
    }

    pub(super) fn has_room_for(&self, bytes: u64) -> bool {
        // The reserve grows by twice what is written, in a young store or for a large commit.
        self.spare_bytes(3 * (bytes + ALLOWANCE) + 2 * self.room.unwritten.load(Relaxed))
            >= self.dir.reserve().target().cast_signed() / 4
    }

    /// What would be free, with the reserve whole, after `bytes` more and all that is on its way.
    fn spare_bytes(&self, bytes: u64) -> i64 {
        let reserve = self.dir.reserve();
        let free = match self.dir.space() {
            Some((free, _)) if !reserve.is_capped() => free,
            // A file system that gives no figure has room until the reserve is needed.
            None if reserve.missing() == 0 => return i64::MAX,
            _ => 0,
        };
        let needed = reserve.missing() + self.room.unwritten.load(Relaxed) + bytes;
        i64::try_from(free).unwrap_or(i64::MAX).saturating_sub_unsigned(needed)
    }
}
