//! An operator's tools.

use super::Queue;
use crate::error::{Error, Result};
use crate::head_version::HeadVersion;
use crate::id::MessageId;

/// # Repair
///
/// The methods that name a group need a FIFO queue. A group goes on while an operator decides, so
/// each repair of a head has an `_if` form, which changes nothing unless the group still has the
/// [`HeadVersion`] that was seen. A repair that is late or repeated then cannot hit the next
/// message, or another consumer's lease.
impl Queue {
    /// Stops all deliveries. Sends, live leases and timers go on.
    pub async fn pause(&self) -> Result<()> {
        let engine = in_process!(&self.home, |queue| queue.set_paused(true));
        engine.check_alive()?;
        engine.pause();
        engine.confirm(Ok(())).await
    }

    /// Undoes [`pause`](Self::pause). Groups that are paused or held stay so.
    pub async fn resume(&self) -> Result<()> {
        let engine = in_process!(&self.home, |queue| queue.set_paused(false));
        engine.check_alive()?;
        engine.resume();
        engine.confirm(Ok(())).await
    }

    /// Stops one group's deliveries, even before it has any messages.
    pub async fn pause_group(&self, group: impl AsRef<str>) -> Result<()> {
        let engine = in_process!(&self.home, |queue| queue.pause_group(group.as_ref()));
        engine.confirm(engine.pause_group(group.as_ref())).await
    }

    /// Starts a paused or held group again, and returns whether it was either. The head of a held
    /// group gets all its attempts anew, and is offered at once even if its last nack had a delay.
    pub async fn resume_group(&self, group: impl AsRef<str>) -> Result<bool> {
        self.resume_one(group.as_ref(), None).await
    }

    /// As [`resume_group`](Self::resume_group), but only if the group still has that `head`.
    pub async fn resume_group_if(
        &self,
        group: impl AsRef<str>,
        head: impl Into<HeadVersion>,
    ) -> Result<bool> {
        self.resume_one(group.as_ref(), Some(head.into())).await
    }

    async fn resume_one(&self, group: &str, only: Option<HeadVersion>) -> Result<bool> {
        let engine = in_process!(&self.home, |queue| queue.resume_group(group, only));
        engine.confirm(engine.resume_group(group, only)).await
    }

    /// Ends every hold, and returns how many there were. Paused groups stay paused.
    pub async fn resume_held(&self) -> Result<u64> {
        let engine = in_process!(&self.home, |queue| queue.resume_held());
        engine.run_bulk(|engine, pacer| engine.resume_held(pacer)).await
    }

    /// Ends a group's leases at no cost to their messages, and returns how many there were.
    pub async fn revoke_lease(&self, group: impl AsRef<str>) -> Result<u64> {
        self.revoke(group.as_ref(), None).await
    }

    /// As [`revoke_lease`](Self::revoke_lease), but only if the group still has that `head`.
    /// Otherwise it returns 0.
    pub async fn revoke_lease_if(
        &self,
        group: impl AsRef<str>,
        head: impl Into<HeadVersion>,
    ) -> Result<u64> {
        self.revoke(group.as_ref(), Some(head.into())).await
    }

    async fn revoke(&self, group: &str, only: Option<HeadVersion>) -> Result<u64> {
        let engine = in_process!(&self.home, |queue| queue.revoke_leases(group, only));
        engine.confirm(engine.revoke_leases(group, only)).await
    }

    /// Moves a group's first message to the [dead-letter
    /// queue](crate::QueueConfig::dead_letter_queue), even if it is in flight, and ends a hold.
    pub async fn dead_letter_head(&self, group: impl AsRef<str>) -> Result<MessageId> {
        self.dead_letter_first(group.as_ref(), None).await
    }

    /// As [`dead_letter_head`](Self::dead_letter_head), but only if the group still has that `head`,
    /// and says whether it had.
    pub async fn dead_letter_head_if(
        &self,
        group: impl AsRef<str>,
        head: impl Into<HeadVersion>,
    ) -> Result<bool> {
        was_found(self.dead_letter_first(group.as_ref(), Some(head.into())).await)
    }

    async fn dead_letter_first(&self, group: &str, only: Option<HeadVersion>) -> Result<MessageId> {
        let engine = in_process!(&self.home, |queue| queue.dead_letter_head(group, only));
        engine.confirm(engine.dead_letter_head(group, only)).await
    }

    /// Removes a group's first message, even if it is in flight, and ends a hold.
    pub async fn purge_head(&self, group: impl AsRef<str>) -> Result<MessageId> {
        self.purge_first(group.as_ref(), None).await
    }

    /// As [`purge_head`](Self::purge_head), but only if the group still has that `head`, and says
    /// whether it had.
    pub async fn purge_head_if(
        &self,
        group: impl AsRef<str>,
        head: impl Into<HeadVersion>,
    ) -> Result<bool> {
        was_found(self.purge_first(group.as_ref(), Some(head.into())).await)
    }

    async fn purge_first(&self, group: &str, only: Option<HeadVersion>) -> Result<MessageId> {
        let engine = in_process!(&self.home, |queue| queue.purge_head(group, only));
        engine.confirm(engine.purge_head(group, only)).await
    }
}

fn was_found(head: Result<MessageId>) -> Result<bool> {
    match head {
        Err(Error::GroupNotFound { .. }) => Ok(false),
        head => head.map(|_| true),
    }
}
