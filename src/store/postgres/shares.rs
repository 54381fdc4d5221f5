//! Keeps one queue or fact store from taking the whole pool. While a queue is locked, as by a long
//! purge, each of its transactions holds a connection and waits.

use std::sync::Arc;

use hashbrown::HashMap;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::sys::sync::Mutex;

pub(super) struct Shares {
    /// The most connections for one owner.
    size: usize,
    in_use: Mutex<HashMap<i32, Arc<Semaphore>>>,
}

impl Shares {
    pub(super) fn new(connections: usize) -> Self {
        Self { size: (connections * 3 / 4).max(1), in_use: Mutex::default() }
    }

    /// Waits for a permit from the share of each of `owners`, which must be in ascending order.
    pub(super) async fn acquire(&self, owners: &[i32]) -> Vec<OwnedSemaphorePermit> {
        let mut permits = Vec::with_capacity(owners.len());
        for &owner in owners {
            permits.extend(self.of(owner).acquire_owned().await);
        }
        permits
    }

    fn of(&self, owner: i32) -> Arc<Semaphore> {
        let mut in_use = self.in_use.lock();
        if !in_use.contains_key(&owner) {
            in_use.retain(|_, share| Arc::strong_count(share) > 1);
        }
        in_use.entry(owner).or_insert_with(|| Arc::new(Semaphore::new(self.size))).clone()
    }
}
