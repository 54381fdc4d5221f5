//! Pausing, resuming and repairing a queue and its groups.

use super::Queue;
use crate::error::{Error, Result};
use crate::types::head_version::HeadVersion;
use crate::types::id::MessageId;

/// # Repair
///
/// The methods that name a group need a FIFO queue. A group goes on while an operator decides, so
/// each repair of a head has an `_if` form, which changes nothing unless the group still has the
/// [`HeadVersion`] that was seen. A repair that is late or repeated then cannot hit the next
/// message, or another consumer's lease.
impl Queue {
    /// Stops all deliveries. Sends, live leases and timers go on.
    ///
    /// # Errors
    ///
    /// Only the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the change happens wholly or not at all. The call is safe to
    /// repeat.
    pub async fn pause(&self) -> Result<()> {
        dispatch!(&self.backend, async |queue| queue.set_paused(true))
    }

    /// Undoes [`pause`](Self::pause). Groups that are paused or held stay so.
    ///
    /// # Errors
    ///
    /// Only the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the change happens wholly or not at all. The call is safe to
    /// repeat.
    pub async fn resume(&self) -> Result<()> {
        dispatch!(&self.backend, async |queue| queue.set_paused(false))
    }

    /// Stops one group's deliveries, even before it has any messages.
    ///
    /// # Errors
    ///
    /// [`Error::WrongKind`] on a standard queue, [`Error::Invalid`] for the name, and the [common
    /// errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the change happens wholly or not at all.
    pub async fn pause_group(&self, group: impl AsRef<str>) -> Result<()> {
        dispatch!(&self.backend, async |queue| queue.pause_group(group.as_ref()))
    }

    /// Starts a paused or held group again, and returns whether it was either. The head of a held
    /// group gets all its attempts anew, and is offered at once even if its last nack had a delay.
    ///
    /// # Errors
    ///
    /// [`Error::WrongKind`] on a standard queue, [`Error::Invalid`] for the name, and the [common
    /// errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the change happens wholly or not at all.
    pub async fn resume_group(&self, group: impl AsRef<str>) -> Result<bool> {
        self.resume_one(group.as_ref(), None).await
    }

    /// As [`resume_group`](Self::resume_group), but only if the group still has that `head`.
    ///
    /// # Errors
    ///
    /// [`Error::WrongKind`] on a standard queue, [`Error::Invalid`] for the name, and the [common
    /// errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the change happens wholly or not at all.
    pub async fn resume_group_if(
        &self,
        group: impl AsRef<str>,
        head: impl Into<HeadVersion>,
    ) -> Result<bool> {
        self.resume_one(group.as_ref(), Some(head.into())).await
    }

    async fn resume_one(&self, group: &str, only: Option<HeadVersion>) -> Result<bool> {
        dispatch!(&self.backend, async |queue| queue.resume_group(group, only))
    }

    /// Ends every hold, and returns how many there were. Paused groups stay paused.
    ///
    /// # Errors
    ///
    /// The [common errors](Self#errors). On PostgreSQL, one that comes after some holds have ended
    /// is the cause of an [`Error::ResumeIncomplete`].
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, some or all of the holds may end.
    pub async fn resume_held(&self) -> Result<u64> {
        dispatch!(&self.backend, async |queue| queue.resume_held())
    }

    /// Ends the backoff or the delay of a group's head, and returns whether it had one. The head
    /// keeps its attempts. Messages that were received with it end their backoff too.
    ///
    /// A group that is held needs [`resume_group`](Self::resume_group).
    ///
    /// # Errors
    ///
    /// [`Error::WrongKind`] on a standard queue, [`Error::Invalid`] for the name, and the [common
    /// errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the change happens wholly or not at all.
    pub async fn retry_now(&self, group: impl AsRef<str>) -> Result<bool> {
        dispatch!(&self.backend, async |queue| queue.retry_now(group.as_ref()))
    }

    /// Ends a group's leases at no cost to their messages, and returns how many there were.
    ///
    /// # Errors
    ///
    /// [`Error::WrongKind`] on a standard queue, [`Error::Invalid`] for the name, and the [common
    /// errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the change happens wholly or not at all.
    pub async fn revoke_lease(&self, group: impl AsRef<str>) -> Result<u64> {
        self.revoke(group.as_ref(), None).await
    }

    /// As [`revoke_lease`](Self::revoke_lease), but only if the group still has that `head`.
    /// Otherwise it returns 0.
    ///
    /// # Errors
    ///
    /// [`Error::WrongKind`] on a standard queue, [`Error::Invalid`] for the name, and the [common
    /// errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the change happens wholly or not at all.
    pub async fn revoke_lease_if(
        &self,
        group: impl AsRef<str>,
        head: impl Into<HeadVersion>,
    ) -> Result<u64> {
        self.revoke(group.as_ref(), Some(head.into())).await
    }

    async fn revoke(&self, group: &str, only: Option<HeadVersion>) -> Result<u64> {
        dispatch!(&self.backend, async |queue| queue.revoke_leases(group, only))
    }

    /// Moves a group's first message to the [dead-letter
    /// queue](crate::QueueConfig::dead_letter_queue), even if it is in flight, and ends a hold.
    ///
    /// # Errors
    ///
    /// As [`purge_head`](Self::purge_head). Also [`Error::Invalid`] if no dead-letter queue is set,
    /// and [`Error::DeadLetterRefused`] if that queue does not take the message.
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the change happens wholly or not at all. Only the `_if` form is
    /// safe to repeat.
    pub async fn dead_letter_head(&self, group: impl AsRef<str>) -> Result<MessageId> {
        self.dead_letter_first(group.as_ref(), None).await
    }

    /// As [`dead_letter_head`](Self::dead_letter_head), but only if the group still has that
    /// `head`. Returns whether the message was moved.
    ///
    /// # Errors
    ///
    /// As [`dead_letter_head`](Self::dead_letter_head), but a group with no messages gives `false`.
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the change happens wholly or not at all. The call is safe to
    /// repeat.
    pub async fn dead_letter_head_if(
        &self,
        group: impl AsRef<str>,
        head: impl Into<HeadVersion>,
    ) -> Result<bool> {
        was_found(self.dead_letter_first(group.as_ref(), Some(head.into())).await)
    }

    async fn dead_letter_first(&self, group: &str, only: Option<HeadVersion>) -> Result<MessageId> {
        dispatch!(&self.backend, async |queue| queue.dead_letter_head(group, only))
    }

    /// Removes a group's first message, even if it is in flight, and ends a hold.
    ///
    /// # Errors
    ///
    /// [`Error::GroupNotFound`] if the group has no messages, [`Error::WrongKind`] on a standard
    /// queue, [`Error::Invalid`] for the name, and the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the change happens wholly or not at all. Only the `_if` form is
    /// safe to repeat.
    pub async fn purge_head(&self, group: impl AsRef<str>) -> Result<MessageId> {
        self.purge_first(group.as_ref(), None).await
    }

    /// As [`purge_head`](Self::purge_head), but only if the group still has that `head`. Returns
    /// whether the message was removed.
    ///
    /// # Errors
    ///
    /// [`Error::WrongKind`] on a standard queue, [`Error::Invalid`] for the name, and the [common
    /// errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the change happens wholly or not at all. The call is safe to
    /// repeat.
    pub async fn purge_head_if(
        &self,
        group: impl AsRef<str>,
        head: impl Into<HeadVersion>,
    ) -> Result<bool> {
        was_found(self.purge_first(group.as_ref(), Some(head.into())).await)
    }

    async fn purge_first(&self, group: &str, only: Option<HeadVersion>) -> Result<MessageId> {
        dispatch!(&self.backend, async |queue| queue.purge_head(group, only))
    }
}

fn was_found(head: Result<MessageId>) -> Result<bool> {
    match head {
        Err(Error::GroupNotFound { .. }) => Ok(false),
        head => head.map(|_| true),
    }
}
