//! Returning dead letters to work.

use super::Queue;
#[cfg(doc)]
use crate::error::Error;
use crate::error::Result;
use crate::types::query::Redrive;

/// # Redrive
impl Queue {
    /// Moves messages from this dead-letter queue back to their source, and returns how many.
    ///
    /// Each joins the end of its group as a new message: it has a new ID, no receives, and no record
    /// of its source or its failure. The order within a group is kept, and none is dropped as a
    /// duplicate. If one cannot move, it and the rest of its group stay, and the other groups move.
    ///
    /// # Errors
    ///
    /// [`Error::RedriveIncomplete`] if a message could not move, [`Error::QueueNotFound`] for the
    /// target, [`Error::Invalid`] for a name, and the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, some or all of the messages may move. Each is then in exactly one
    /// queue.
    pub async fn redrive(&self, redrive: Redrive) -> Result<u64> {
        dispatch!(&self.backend, async |queue| queue.redrive(redrive))
    }
}
