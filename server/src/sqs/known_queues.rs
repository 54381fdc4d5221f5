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

impl KnownQueues {
    pub(super) fn get(&self, name: &str) -> Option<Queue> {
        lock(&self.0).get(name).cloned()
    }

    pub(super) fn update(&self, name: &str, queue: Option<&Queue>) {
        let mut known = lock(&self.0);
        if known.len() >= MOST_KNOWN {
            known.clear();
        }
        match queue {
            Some(queue) => known.insert(name.to_owned(), queue.clone()),
            None => known.remove(name),
        };
    }
}

impl Call<'_> {
    /// As [`queue`](Self::queue), with the queue's settings.
    pub(super) async fn queue_and_config(
        &self,
        url: Option<String>,
    ) -> Result<(Queue, QueueConfig)> {
        let queue = self.queue(url).await?;
        let (checking, config) = queue.assume_config().await?;
        // Without the cache, the lookup has just read the settings.
        Ok((if self.uses_cache { checking } else { queue }, config))
    }
}
