//! One shard of a deduplication window, or of a fact store.

mod index;
mod ring;
mod shard;

pub(crate) use self::index::IndexPlace;
pub(crate) use self::ring::Key;
pub(crate) use self::shard::Shard;
use crate::sys::time::Millis;

/// How long an expired key or acked message may linger while nobody waits for its room.
pub(crate) const SWEEP_SLACK: Millis = Millis::from_millis(1000);
