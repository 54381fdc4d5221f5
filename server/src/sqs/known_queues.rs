//! The queues that calls on messages have used, so that on PostgreSQL such a call is one
//! transaction. That transaction checks that the queue and its settings are still as assumed.

use std::collections::HashMap;
use std::sync::Mutex;

use laneq::{Queue, QueueConfig};

use super::{Call, Result, lock};

/// The cache is emptied at this size, which drops the queues that other servers have deleted.
const MOST_KNOWN: usize = 10_000;

/// Queues by their names in SQS.
#[derive(Default)]
pub(super) struct KnownQueues(Mutex<HashMap<String, Queue>>);

impl Call<'_> {
    /// Looks the queue up, unless it is known and this call may go by that.
    pub(super) async fn find(&self, name: &str) -> Result<Option<Queue>> {
        let KnownQueues(known) = &self.service.known_queues;
        if self.uses_cache
            && let Some(queue) = lock(known).get(name)
        {
            return Ok(Some(queue.clone()));
        }
        let found = self.service.find(name).await?;
        if self.service.broker.is_shared() {
            let mut known = lock(known);
            known.remove(name);
            if known.len() >= MOST_KNOWN {
                known.clear();
            }
            known.extend(found.clone().map(|queue| (name.to_owned(), queue)));
        }
        Ok(found)
    }

    /// As [`queue`](Self::queue), with the queue's settings.
    pub(super) async fn queue_and_config(
        &self,
        url: Option<String>,
    ) -> Result<(Queue, QueueConfig)> {
        let queue = self.queue(url).await?;
        if self.uses_cache {
            return Ok(queue.assume_config().await?);
        }
        let config = queue.config().await?;
        Ok((queue, config))
    }
}
