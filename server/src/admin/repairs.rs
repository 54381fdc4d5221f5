//! The library's repairs.

use laneq::Redrive;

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
fn require_same_head(was_same: bool) -> Result<()> {
    let message = "that message is no longer the head, so nothing changed; look again";
    was_same.then_some(()).ok_or_else(|| Code::Conflict.because(message))
}

impl Perform for api::DeadLetterHead {
    async fn perform(self, admin: &Admin) -> Result<Count> {
        let queue = admin.broker.queue(&self.queue).await?;
        match self.head_id {
            Some(id) => {
                require_same_head(queue.dead_letter_head_if(self.group, id.parse()?).await?)?
            }
            None => _ = queue.dead_letter_head(self.group).await?,
        }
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
                match self.head_id {
                    Some(id) => require_same_head(queue.purge_head_if(group, id.parse()?).await?)?,
                    None => _ = queue.purge_head(group).await?,
                }
                1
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
        if self.to.as_ref() == Some(&self.queue) {
            let message = "a redrive into the same queue would only erase where its messages came \
                           from and why; name another target, or none for their source";
            return Err(Code::Invalid.because(message));
        }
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
