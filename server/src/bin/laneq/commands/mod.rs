//! The commands of an operator, but for `send`.

pub(crate) mod doctor;
pub(crate) mod groups;
pub(crate) mod history;
pub(crate) mod messages;
pub(crate) mod queues;
pub(crate) mod repairs;
pub(crate) mod stats;
pub(crate) mod stores;

use anyhow::{Context, Result};
use laneq_server::api;

use crate::client::Client;

impl Client {
    async fn figures(&self, queue: &str) -> Result<api::Queue> {
        let report = self.call(api::GetReport { queue: Some(queue.into()), recent: false }).await?;
        report.queues.into_iter().next().context("the report lacks the queue")
    }

    /// How many messages a queue or one of its groups has.
    async fn depth(&self, queue: &str, group: Option<&str>) -> Result<u64> {
        let figures = match group {
            Some(_)
                if self.call(api::GetSettings { queue: queue.into() }).await?.kind == "fifo" =>
            {
                let (queue, group) = (queue.into(), group.map(Into::into));
                let found = self.call(api::Groups { queue, group, ..Default::default() }).await?;
                return Ok(found.groups.first().map_or(0, |group| group.depth));
            }
            _ => self.figures(queue).await?.stats,
        };
        Ok(figures.visible + figures.in_flight + figures.delayed)
    }
}

/// Such as `group "a" of "orders"`.
fn place(queue: &str, group: Option<&str>) -> String {
    group.map_or_else(|| format!("{queue:?}"), |group| format!("group {group:?} of {queue:?}"))
}
