//! Returning dead letters to work.

use super::Queue;
use crate::error::Result;
use crate::types::query::Redrive;

/// # Redrive
impl Queue {
    /// Moves messages from this dead-letter queue back to their source, and returns how many.
    ///
    /// Each joins the end of its group as a new message: it has a new ID, no receives, and no record
    /// of its source or its failure. The order within a group is kept, and none is dropped as a
    /// duplicate. If one cannot move, it and the rest of its group stay, the other groups move, and
    /// the result is [`Error::RedriveIncomplete`](crate::Error::RedriveIncomplete).
    pub async fn redrive(&self, redrive: Redrive) -> Result<u64> {
        dispatch!(&self.backend, async |queue| queue.redrive(redrive))
    }
}
