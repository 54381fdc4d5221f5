//! The lock that is held from reading a queue's config to replacing it, and while a queue is
//! created or deleted. Servers that share a database share it too, as a claim.

use std::time::Duration;

use laneq::{Claim, ClaimOutcome};
use tokio::sync::MutexGuard;
use tokio_util::task::TaskTracker;

use super::{Result, Service};

/// How long a server that has died can keep the others from editing.
const LOCK: Duration = Duration::from_secs(10);
const RETRY_DELAY: Duration = Duration::from_millis(10);

pub(super) struct Editing<'a> {
    _in_this_server: MutexGuard<'a, ()>,
    claim: Option<Claim>,
    tasks: &'a TaskTracker,
}

impl Service {
    pub(super) async fn start_editing(&self) -> Result<Editing<'_>> {
        let (local, mut claim) = (self.editing.lock().await, None);
        while self.broker.is_shared() && claim.is_none() {
            match self.recent.claim("editing", LOCK).await? {
                ClaimOutcome::Claimed(own) => claim = Some(own),
                _ => tokio::time::sleep(RETRY_DELAY).await,
            }
        }
        Ok(Editing { _in_this_server: local, claim, tasks: &self.tasks })
    }
}

impl Editing<'_> {
    /// Follows long work, and fails if another server has taken the lock over meanwhile.
    pub(super) async fn renew(&self) -> Result<()> {
        match &self.claim {
            Some(claim) => Ok(claim.extend(LOCK).await?),
            None => Ok(()),
        }
    }
}

impl Drop for Editing<'_> {
    fn drop(&mut self) {
        if let Some(claim) = self.claim.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            self.tasks.spawn_on(async move { claim.release().await }, &runtime);
        }
    }
}
