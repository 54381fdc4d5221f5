//! Removing many messages at once.

use super::Queue;
#[cfg(doc)]
use crate::error::Error;
use crate::error::Result;

/// # Purging
///
/// A purge removes what had been sent when it began. It holds up no other queue, however much that
/// is, and a crash keeps all of it or none.
impl Queue {
    /// Removes a group's messages, in flight included, and returns how many there were.
    ///
    /// # Errors
    ///
    /// [`Error::WrongKind`] on a standard queue, [`Error::Invalid`] for the name, and the [common
    /// errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Once polled, the purge goes on even if the future is dropped.
    pub async fn purge_group(&self, group: impl AsRef<str>) -> Result<u64> {
        dispatch!(&self.backend, async |queue| queue.purge_group(group.as_ref()))
    }

    /// Removes every message, in flight included, and returns how many there were.
    ///
    /// The window keeps its keys, so a producer's retry does not bring a purged message back.
    ///
    /// # Errors
    ///
    /// Only the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Once polled, the purge goes on even if the future is dropped.
    pub async fn purge(&self) -> Result<u64> {
        dispatch!(&self.backend, async |queue| queue.purge(false))
    }

    /// As [`purge`](Self::purge), and empties the window too, as Amazon SQS does.
    ///
    /// # Errors
    ///
    /// Only the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Once polled, the purge goes on even if the future is dropped.
    pub async fn purge_and_forget(&self) -> Result<u64> {
        dispatch!(&self.backend, async |queue| queue.purge(true))
    }
}
