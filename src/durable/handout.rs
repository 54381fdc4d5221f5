//! The wait between leasing a message and giving it to the receiver.
//!
//! Commits finish in order. So once the receive has been written, the send is synced: no consumer
//! sees a message that a crash could take back, and no crash forgets the attempt that caused it.

use std::time::Duration;

use crate::content::Content;
use crate::engine::Grant;
use crate::envelope::Resident;
use crate::error::Result;

/// After so long, the receiver may have left its future or stream unpolled until the leases ended.
/// Checking sooner could make a receive with a very short lease start again for ever.
pub(crate) const LONG_WAIT: Duration = Duration::from_secs(1);

/// Leased messages that nobody has seen. Dropping it undoes the receives.
#[derive(Default)]
pub(crate) struct Handout(Vec<Resident>);

impl Handout {
    pub(crate) fn push(&mut self, grant: Grant<Content>) {
        self.0.push(Resident::new(grant));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The result is empty if the messages were lost meanwhile, and the receive must start again.
    pub(crate) async fn complete<T: From<Resident>>(mut self) -> Result<Vec<T>> {
        let Some(engine) = self.0.first().map(|first| first.grant.view.engine().clone()) else {
            return Ok(Vec::new());
        };
        if let Some(store) = engine.store() {
            let began = engine.now();
            if self.0.iter().any(|delivery| delivery.lacks_body()) {
                // A read is answered after the commit.
                store.fetch_bodies(self.0.iter_mut().collect()).await?;
                self.0.retain(|delivery| !delivery.lacks_body());
            } else {
                store.journal.committed().await.map_err(|_| store.journal.refusal())?;
            }
            let now = engine.now();
            if now.since(began) >= LONG_WAIT && !self.0.iter().all(|one| one.grant.is_live(now)) {
                return Ok(Vec::new());
            }
        }
        Ok(self.0.drain(..).map(T::from).collect())
    }
}

impl Drop for Handout {
    fn drop(&mut self) {
        // Each run from its end, so that its group is not ready until all of it is back.
        let runs = self.0.chunk_by(|one, next| one.grant.view.is_in_lane_of(&next.grant.view));
        runs.flat_map(|run| run.iter().rev()).for_each(|delivery| delivery.grant.rescind());
    }
}
