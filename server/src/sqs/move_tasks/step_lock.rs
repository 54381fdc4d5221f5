//! The lock that each step of a move task holds, so that no two steps overlap, and a cancellation
//! can wait for the current step. Servers that share a database also take a claim in the fact
//! store.

use std::time::Duration;

use laneq::{Claim, ClaimOutcome};
use tokio::sync::OwnedMutexGuard;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::sqs::{Result, Service};

/// How long a server that has died can keep the others from a task.
const CLAIM_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_DELAY: Duration = Duration::from_millis(10);

pub(super) struct StepGuard {
    _local: OwnedMutexGuard<()>,
    _shared: Option<DropGuard>,
}

impl Service {
    pub(super) async fn lock_step(&self, task_id: &str) -> Result<StepGuard> {
        let (local, mut shared) = (self.move_tasks.step_lock(task_id).lock_owned().await, None);
        let key = format!("move task {task_id}");
        while self.broker.is_shared() && shared.is_none() {
            if let ClaimOutcome::Claimed(claim) = self.recent.claim(&key, CLAIM_TIMEOUT).await? {
                let done = CancellationToken::new();
                self.tasks.spawn(renew(claim, done.clone()));
                shared = Some(done.drop_guard());
            } else {
                sleep(RETRY_DELAY).await;
            }
        }
        Ok(StepGuard { _local: local, _shared: shared })
    }
}

/// Renews the claim until the step is done, since a step can outlast one timeout. A failed
/// extension is retried in the next round, and after a failed release the claim expires.
async fn renew(claim: Claim, done: CancellationToken) {
    while timeout(CLAIM_TIMEOUT / 3, done.cancelled()).await.is_err() {
        _ = claim.extend(CLAIM_TIMEOUT).await;
    }
    _ = claim.release().await;
}
