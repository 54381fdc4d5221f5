//! The lock that is held from reading a queue's config to replacing it, and while a queue is
//! created or deleted. Servers that share a database share it too, as a claim.

use std::time::Duration;

use laneq::{Claim, ClaimOutcome};
use tokio::sync::MutexGuard;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Result, Service};

/// How long a server that has died can keep the others from editing.
const LOCK: Duration = Duration::from_secs(10);
const RETRY_DELAY: Duration = Duration::from_millis(10);

pub(crate) struct Editing<'a> {
    _in_this_server: MutexGuard<'a, ()>,
    _in_the_others: Option<DropGuard>,
}

impl Service {
    pub(crate) async fn start_editing(&self) -> Result<Editing<'_>> {
        let (local, mut shared) = (self.editing.lock().await, None);
        while self.broker.is_shared() && shared.is_none() {
            if let ClaimOutcome::Claimed(claim) = self.recent.claim("editing", LOCK).await? {
                let done = CancellationToken::new();
                self.tasks.spawn(keep(claim, done.clone()));
                shared = Some(done.drop_guard());
            } else {
                sleep(RETRY_DELAY).await;
            }
        }
        Ok(Editing { _in_this_server: local, _in_the_others: shared })
    }
}

/// An edit can wait for the queue's transactions for longer than one lock lasts.
async fn keep(claim: Claim, done: CancellationToken) {
    while timeout(LOCK / 3, done.cancelled()).await.is_err() {
        let _the_next_round_tries_again = claim.extend(LOCK).await;
    }
    let _or_it_expires = claim.release().await;
}
