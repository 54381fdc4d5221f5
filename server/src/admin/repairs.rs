//! The library's repairs.

use laneq::{Queue, Redrive};

use super::Admin;
use super::api::{self, Code, Count};
use super::operations::Perform;
use super::problem::Result;

impl Perform for api::Pause {
    async fn perform(self, admin: &Admin) -> Result<Count> {
        let queue = admin.broker.queue(&self.queue).await?;
        match self.group {
            Some(group) => queue.pause_group(group).await?,
            None => queue.pause().await?,
        }
        Ok(Count { count: 1 })
    }
}

impl Perform for api::Resume {
    async fn perform(self, admin: &Admin) -> Result<Count> {
        let queue = admin.broker.queue(&self.queue).await?;
        let count = match (self.group, self.held) {
            (Some(group), false) => queue.resume_group(group).await?.into(),
            (None, true) => queue.resume_held().await?,
            (None, false) => {
                let was_paused = queue.stats().await?.paused;
                queue.resume().await?;
                was_paused.into()
            }
            (Some(_), true) => return Err(Code::Invalid.because("give a group or held, not both")),
        };
        Ok(Count { count })
    }
}

impl Perform for api::Revoke {
    async fn perform(self, admin: &Admin) -> Result<Count> {
        Ok(Count { count: admin.broker.queue(&self.queue).await?.revoke_lease(self.group).await? })
    }
}

/// The head can change while an operator decides, or when a call is repeated.
async fn check_head(queue: &Queue, group: &str, expected: Option<String>) -> Result<()> {
    let Some(expected) = expected else { return Ok(()) };
    let head = queue.group(group).await?.and_then(|group| group.head);
    if head.is_some_and(|head| head.id.to_string() == expected) {
        return Ok(());
    }
    Err(Code::Conflict
        .because("that message is no longer the head, so nothing changed; look again"))
}

impl Perform for api::DeadLetterHead {
    async fn perform(self, admin: &Admin) -> Result<Count> {
        let queue = admin.broker.queue(&self.queue).await?;
        if queue.config().await?.get_dead_letter_queue().is_none() {
            return Err(Code::Invalid.because(
                "the queue has no dead-letter queue; name one with `laneq configure \
                 --dead-letter-queue`, or purge the head",
            ));
        }
        check_head(&queue, &self.group, self.head_id).await?;
        queue.dead_letter_head(self.group).await?;
        Ok(Count { count: 1 })
    }
}

impl Perform for api::Purge {
    async fn perform(self, admin: &Admin) -> Result<Count> {
        let queue = admin.broker.queue(&self.queue).await?;
        let head = self.head || self.head_id.is_some();
        let count = match (self.all, self.group, head, self.forget_keys) {
            (true, None, false, false) => queue.purge().await?,
            (true, None, false, true) => queue.purge_and_forget().await?,
            (false, Some(group), false, false) => queue.purge_group(group).await?,
            (false, Some(group), true, false) => {
                check_head(&queue, &group, self.head_id).await?;
                queue.purge_head(group).await.map(|_| 1)?
            }
            _ => {
                let message =
                    "give either all, which may have forget_keys, or group, which may have head";
                return Err(Code::Invalid.because(message));
            }
        };
        Ok(Count { count })
    }
}

impl Perform for api::Redrive {
    async fn perform(self, admin: &Admin) -> Result<Count> {
        let redrive = self.group.iter().fold(Redrive::all(), Redrive::group);
        let redrive = self.to.iter().fold(redrive, Redrive::to);
        let redrive = self.limit.into_iter().fold(redrive, Redrive::limit);
        Ok(Count { count: admin.broker.queue(&self.queue).await?.redrive(redrive).await? })
    }
}

impl Perform for api::Replay {
    async fn perform(self, admin: &Admin) -> Result<Count> {
        let (from, to) =
            (admin.broker.queue(self.queue).await?, admin.broker.queue(self.to).await?);
        Ok(Count { count: from.replay_into(self.range.into(), &to).await? })
    }
}
