//! What both stores know of the acked messages that a queue keeps.

use super::fingerprint::Fingerprint;
use crate::sys::time::Time;

/// A page ends once it weighs this much, so that a replay's memory does not follow its range.
pub(crate) const PAGE_BYTES: u64 = 256 << 10;

/// What is always in memory of an acked message.
#[derive(Clone, Copy)]
pub(crate) struct Summary {
    pub(crate) acked_at: Time,
    pub(crate) group: Fingerprint,
    pub(crate) weight: u32,
}
