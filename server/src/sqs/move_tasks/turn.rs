//! The turn that a step of a move task takes, so that no two steps overlap, and a cancellation can
//! wait for the one that is under way. Between servers that share a database, it is a claim.

use std::time::Duration;

use laneq::{Claim, ClaimOutcome};
use tokio::sync::OwnedMutexGuard;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::sqs::{Result, Service};

/// How long a server that has died can keep the others from a task.
const LOCK: Duration = Duration::from_secs(10);
const RETRY_DELAY: Duration = Duration::from_millis(10);

pub(super) struct Turn {
    _in_this_server: OwnedMutexGuard<()>,
    _in_the_others: Option<DropGuard>,
}

impl Service {
    pub(super) async fn take_turn(&self, task_id: &str) -> Result<Turn> {
        let (local, mut shared) = (self.move_tasks.turn_of(task_id).lock_owned().await, None);
        let key = format!("move task {task_id}");
        while self.broker.is_shared() && shared.is_none() {
            if let ClaimOutcome::Claimed(claim) = self.recent.claim(&key, LOCK).await? {
                let done = CancellationToken::new();
                self.tasks.spawn(keep(claim, done.clone()));
                shared = Some(done.drop_guard());
            } else {
                sleep(RETRY_DELAY).await;
            }
        }
        Ok(Turn { _in_this_server: local, _in_the_others: shared })
    }
}

/// A step can take longer than one lock lasts. After a failed extension the next round tries again,
/// and after a failed release the claim expires.
async fn keep(claim: Claim, done: CancellationToken) {
    while timeout(LOCK / 3, done.cancelled()).await.is_err() {
        _ = claim.extend(LOCK).await;
    }
    _ = claim.release().await;
}
