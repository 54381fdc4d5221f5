//! Work on everything that a queue holds, kept from holding up other queues.

use std::sync::Arc;

use crate::background;
use crate::content::Content;
use crate::engine::{Engine, Pacer, Purge};
use crate::error::Result;

impl Engine<Content> {
    /// Runs `work`, and waits until its changes are stored. On a large queue it gets a thread of its
    /// own, since the caller's may have other queues' calls to run.
    pub(crate) async fn run_bulk<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Arc<Self>, &mut Pacer<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if !self.is_large() {
            let done = work(self, &mut Pacer::none());
            return self.confirm(done).await;
        }
        let engine = self.clone();
        let paced = move || {
            // A store that has stopped says so to `confirm`.
            let wait = || _ = futures_lite::future::block_on(engine.confirm(Ok(())));
            work(&engine, &mut Pacer::new(&wait))
        };
        self.confirm(background::run("laneq-bulk", paced).await).await
    }

    pub(crate) async fn finish_purge(self: &Arc<Self>, purge: Purge<Content>) -> Result<u64> {
        self.run_bulk(|_, pacer| Ok(purge.finish(pacer))).await
    }
}
