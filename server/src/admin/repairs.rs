//! The operations that repair a queue: pause, resume, retry, revoke, dead-letter, purge, redrive
//! and replay.

use laneq::{HeadVersion, Redrive};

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
        let count = match (self.group, self.held, seen(self.if_head)?) {
            (Some(group), false, None) => queue.resume_group(group).await?.into(),
            (Some(group), false, Some(head)) => as_seen(queue.resume_group_if(group, head).await?)?,
            (None, true, None) => queue.resume_held().await?,
            (None, false, None) => {
                let was_paused = queue.stats().await?.paused;
                queue.resume().await?;
                was_paused.into()
            }
            (Some(_), true, _) => {
                return Err(Code::Invalid.because("give a group or held, not both"));
            }
            (None, _, Some(_)) => return Err(Code::Invalid.because("give a group with if_head")),
        };
        Ok(Count { count })
    }
}

impl Perform for api::Retry {
    async fn perform(self, admin: &Admin) -> Result<Count> {
        let queue = admin.broker.queue(&self.queue).await?;
        Ok(Count { count: queue.retry_now(self.group).await?.into() })
    }
}

impl Perform for api::Revoke {
    async fn perform(self, admin: &Admin) -> Result<Count> {
        let queue = admin.broker.queue(&self.queue).await?;
        let count = match seen(self.if_head)? {
            Some(head) => as_seen(queue.revoke_lease_if(self.group, head).await?)?,
            None => queue.revoke_lease(self.group).await?,
        };
        Ok(Count { count })
    }
}

fn seen(if_head: Option<String>) -> Result<Option<HeadVersion>> {
    Ok(if_head.map(|text| text.parse()).transpose()?)
}

/// Checks the count of a conditional repair. Zero means that the head is no longer the one that the
/// caller saw.
fn as_seen(count: impl Into<u64>) -> Result<u64> {
    let changed = Some(count.into()).filter(|&count| count > 0);
    changed.ok_or_else(|| Code::Conflict.because(api::HEAD_CHANGED))
}

impl Perform for api::DeadLetterHead {
    async fn perform(self, admin: &Admin) -> Result<Count> {
        let queue = admin.broker.queue(&self.queue).await?;
        let count = match seen(self.if_head)? {
            Some(head) => as_seen(queue.dead_letter_head_if(self.group, head).await?)?,
            None => queue.dead_letter_head(self.group).await.map(|_| 1)?,
        };
        Ok(Count { count })
    }
}

impl Perform for api::Purge {
    async fn perform(self, admin: &Admin) -> Result<Count> {
        let queue = admin.broker.queue(&self.queue).await?;
        let head = self.head || self.if_head.is_some();
        let count = match (self.all, self.group, head, self.forget_keys) {
            (true, None, false, false) => queue.purge().await?,
            (true, None, false, true) => queue.purge_and_forget().await?,
            (false, Some(group), false, false) => queue.purge_group(group).await?,
            (false, Some(group), true, false) => match seen(self.if_head)? {
                Some(head) => as_seen(queue.purge_head_if(group, head).await?)?,
                None => queue.purge_head(group).await.map(|_| 1)?,
            },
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
