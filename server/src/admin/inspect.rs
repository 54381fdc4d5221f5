//! The operations that change nothing.

use std::path::Component;
use std::time::SystemTime;

use laneq::{GroupQuery, PeekQuery, Queue, ReplayQuery};

use super::api::{self, Code};
use super::operations::{Perform, at_most};
use super::problem::{Result, no_such_queue};
use super::{Admin, views};

/// The most that the bodies of a peek or a receive could add up to.
const PAGE_BYTES: u64 = 128 << 20;
/// A page of history ends once it has this much.
const HISTORY_BYTES: usize = 16 << 20;

impl Perform for api::GetReport {
    async fn perform(self, admin: &Admin) -> Result<api::Report> {
        let report = match self.recent {
            true => admin.reports.recent(&admin.broker).await?,
            false => admin.reports.fresh(&admin.broker).await?,
        };
        match self.queue {
            Some(name) if report.queues.iter().all(|queue| queue.name != name) => {
                Err(no_such_queue(&name))
            }
            only => Ok(views::report(&report, only.as_deref())),
        }
    }
}

impl Perform for api::Groups {
    async fn perform(self, admin: &Admin) -> Result<api::GroupList> {
        let queue = admin.broker.queue(&self.queue).await?;
        let limit = at_most("limit", self.limit.unwrap_or(100), api::BATCH)?;
        let query = GroupQuery::new().stuck_first().limit(limit);
        let groups = match self.group {
            Some(name) => Vec::from_iter(queue.group(name).await?),
            None if self.blocked_only => queue.groups(query.blocked_only()).await?.groups,
            None => queue.groups(query).await?.groups,
        };
        Ok(api::GroupList { groups: groups.iter().map(views::group).collect() })
    }
}

/// How many messages to take. It is fewer than were asked for where bodies can be very large.
pub(super) async fn page_size(admin: &Admin, queue: &Queue, limit: usize) -> Result<usize> {
    admin.budget.check()?;
    let fitting = PAGE_BYTES / queue.config().await?.get_max_body_bytes();
    Ok(at_most("limit", limit, api::PAGE)?.min(fitting.max(1) as usize))
}

impl Perform for api::Peek {
    async fn perform(self, admin: &Admin) -> Result<api::Messages> {
        let queue = admin.broker.queue(&self.queue).await?;
        let limit = page_size(admin, &queue, self.limit.unwrap_or(10)).await?;
        let query = PeekQuery::new().after(self.after).limit(limit);
        let found = queue.peek(self.group.iter().fold(query, PeekQuery::group)).await?;
        let body_bytes = self.max_body_bytes.unwrap_or(usize::MAX);
        Ok(api::Messages { messages: found.iter().map(|m| views::peeked(m, body_bytes)).collect() })
    }
}

impl From<api::Range> for ReplayQuery {
    fn from(api::Range { group, since, until, after }: api::Range) -> Self {
        let time = |moment| SystemTime::try_from(moment).unwrap_or(SystemTime::UNIX_EPOCH);
        let query = group.into_iter().fold(Self::new().after(after), Self::group);
        let query = since.map(time).into_iter().fold(query, Self::since);
        until.map(time).into_iter().fold(query, Self::until)
    }
}

impl Perform for api::History {
    async fn perform(self, admin: &Admin) -> Result<api::Messages> {
        admin.budget.check()?;
        let limit = at_most("limit", self.limit.unwrap_or(100), api::BATCH)?;
        let mut replay = admin.broker.queue(&self.queue).await?.replay(self.range.into()).await?;
        let (mut messages, mut bytes) = (Vec::new(), 0);
        while messages.len() < limit && bytes < HISTORY_BYTES {
            let Some(message) = replay.next().await.transpose()? else { break };
            bytes += message.body().len();
            messages.push(views::replayed(&message));
        }
        Ok(api::Messages { messages })
    }
}

impl Perform for api::Backup {
    async fn perform(self, admin: &Admin) -> Result<api::BackedUp> {
        let parent = admin.backup_dir.as_ref().ok_or_else(|| {
            Code::Invalid.because(
                "this broker takes no backups; a program with a store on disk allows them with \
                 Admin::backup_dir, and PostgreSQL has pg_dump",
            )
        })?;
        // A caller who could name any path could write wherever the server can.
        let [Component::Normal(name)] = Vec::from_iter(self.name.components())[..] else {
            return Err(Code::Invalid.because(format!(
                "a server keeps its backups in {parent:?}, so give a name, and not a path"
            )));
        };
        let directory = parent.join(name);
        admin.broker.backup(&directory).await?;
        Ok(api::BackedUp { directory: std::path::absolute(&directory).unwrap_or(directory) })
    }
}
