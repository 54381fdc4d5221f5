//! What both stores know of the acked messages that a queue keeps.

use super::fingerprint::Fingerprint;
use crate::sys::time::Time;

/// A page ends once it weighs this much, so that a replay's memory does not follow its range.
pub(crate) const PAGE_BYTES: u64 = 256 << 10;

/// The part of an acked message that always stays in memory.
#[derive(Clone, Copy)]
pub(crate) struct Summary {
    pub(crate) acked_at: Time,
    pub(crate) group: Fingerprint,
    pub(crate) weight: u32,
}
