//! Work on everything that a queue holds, kept from holding up other queues.

use std::sync::Arc;

use crate::engine::{Engine, Pacer, Purge};
use crate::error::Result;
use crate::store::local::LocalQueue;
use crate::store::local::moves::redrive_one;
use crate::sys::background;
use crate::types::content::Content;
use crate::types::query::Redrive;

impl LocalQueue {
    /// Runs `work`, and waits until its changes are stored. On a large queue it gets a thread of its
    /// own, since the caller's may have other queues' calls to run.
    pub(super) async fn run_bulk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Arc<Engine<Content>>, &mut Pacer<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if !self.engine.is_large() {
            let done = work(&self.engine, &mut Pacer::none());
            return self.confirm(done).await;
        }
        let queue = self.clone();
        let paced = move || {
            // If the store has stopped, the `confirm` below reports that.
            let wait = || _ = futures_lite::future::block_on(queue.confirm(Ok(())));
            work(&queue.engine, &mut Pacer::new(&wait))
        };
        self.confirm(background::run("laneq-bulk", paced).await).await
    }

    pub(crate) async fn purge_group(&self, group: &str) -> Result<u64> {
        self.finish_purge(self.engine.purge_group(group)?).await
    }

    pub(crate) async fn purge(&self, forgets_keys: bool) -> Result<u64> {
        let purge = if forgets_keys { self.engine.purge_and_forget() } else { self.engine.purge() };
        self.finish_purge(purge?).await
    }

    pub(crate) async fn resume_held(&self) -> Result<u64> {
        self.run_bulk(|engine, pacer| engine.resume_held(pacer)).await
    }

    pub(crate) async fn redrive(&self, redrive: Redrive) -> Result<u64> {
        let Redrive { group, target, limit } = redrive;
        let (registry, newest) = (self.registry.clone(), self.engine.last_sequence());
        let target = target.map(|name| registry.find(&name)).transpose()?;
        let moved = self.run_bulk(move |engine, pacer| {
            engine.redrive(group.as_deref(), limit, newest, pacer, |message, now| {
                redrive_one(&registry, target.as_ref(), message, now)
            })
        });
        moved.await
    }

    pub(crate) async fn finish_purge(&self, purge: Purge<Content>) -> Result<u64> {
        self.run_bulk(|_, pacer| Ok(purge.finish(pacer))).await
    }
}
