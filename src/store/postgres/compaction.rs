//! Keeps scans short while an old snapshot, such as that of `pg_dump`, keeps dead rows in place.
//!
//! The counters and the line of ready groups are read from a floor, which the routine `compact`
//! raises past their dead rows. Groups get new keys from `begin_epoch`. This file calls the two.

use hashbrown::HashMap;

use super::database::TxnResult;
use super::store::PgStore;
use super::txn::Txn;
use crate::error::Result;
use crate::kinds::QueueKind;
use crate::sys::sync::Mutex;

/// An owner is compacted once this process has put this much weight above its floors.
const THRESHOLD: u64 = 512;
/// The weight of a row of counters, where that of a leased message or a changed tenant is 1.
const COUNTER_ROW: u64 = 4;
/// The most owners in one transaction, which takes two locks for each.
const OWNERS: usize = 25;

/// The weight that this process has added to each owner since it last compacted that one.
#[derive(Default)]
pub(super) struct Uncompacted(Mutex<HashMap<i32, u64>>);

impl PgStore {
    /// Each of `counted` is an owner with a new row of counters, and the weight to add for it.
    pub(super) fn note_dead_rows(&self, counted: &[(i32, u64)]) {
        for &(owner, more) in counted {
            let mut all = self.uncompacted.0.lock();
            let weight = all.entry(owner).or_default();
            *weight += COUNTER_ROW + more;
            if *weight >= THRESHOLD {
                all.remove(&owner);
                // If this fails, the next compaction does its work.
                drop(self.call(async move |store| store.compact(&[owner]).await));
            }
        }
    }

    /// Compacts what this process has changed, and with `includes_all` what any has. A process may
    /// end before it has compacted anything.
    pub(super) async fn compact_changed(&self, includes_all: bool) -> Result<()> {
        let mut owners = Vec::from_iter(self.uncompacted.0.lock().drain().map(|(owner, _)| owner));
        if includes_all {
            owners.extend(self.retry_transaction(&[], list_uncompacted).await?);
        }
        self.compact(&owners).await
    }

    async fn compact(&self, owners: &[i32]) -> Result<()> {
        for owners in owners.chunks(OWNERS) {
            let compact = async |txn: &mut Txn<'_>| {
                let (lock, floor_lock) = (self.schema.lock, self.schema.floor_lock);
                let compact = "SELECT laneq.compact($1, $2, $3)";
                txn.conn.defer(query!(compact, lock, floor_lock, owners.to_vec()).routine());
                let due = "SELECT queue FROM unnest($1) queue WHERE laneq.needs_new_epoch(queue)";
                let due = txn.rows(query!(due, self.fifo_queues_among(owners)).routine()).await?;
                due.iter().map(|row| row.get(0)).collect::<TxnResult<Vec<i32>>>()
            };
            for queue in self.try_transaction(&[], &compact).await?.unwrap_or_default() {
                let begin = async |txn: &mut Txn<'_>| {
                    let begin = "SELECT laneq.begin_epoch($1, $2)";
                    txn.conn.defer(query!(begin, self.schema.lock, queue).routine());
                    Ok(())
                };
                self.try_transaction(&[], &begin).await?;
            }
        }
        Ok(())
    }

    /// A standard queue never uses a key twice, so it needs no new epoch.
    fn fifo_queues_among(&self, owners: &[i32]) -> Vec<i32> {
        let queues = self.queues.lock();
        let is_fifo =
            |owner: &i32| queues.get(owner).is_some_and(|one| one.kind == QueueKind::Fifo);
        owners.iter().copied().filter(is_fifo).collect()
    }
}

async fn list_uncompacted(txn: &mut Txn<'_>) -> TxnResult<Vec<i32>> {
    let owners = "SELECT number FROM laneq.catalog
                  WHERE EXISTS (SELECT FROM laneq.counters_of(number) OFFSET 1)";
    txn.rows(query!(owners)).await?.iter().map(|row| row.get(0)).collect()
}
