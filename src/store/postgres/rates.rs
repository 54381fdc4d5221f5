//! The timers of tenants' rates, which let a tenant go on, or delete a log that limits nothing.

use super::database::{Name, Number, TxnResult};
use super::store::PgStore;
use super::txn::{Claim, LockSet, Tenant, Txn};
use crate::error::Result;
use crate::sys::time::Time;

/// The most tenants whose timers one transaction fires.
const TENANTS: u64 = 500;

impl PgStore {
    /// Fires some of the timers that fell due at `since` or later, and returns whether there may be
    /// more. A queue that is locked is left for the next round.
    pub(super) async fn fire_rate_timers(&self, since: Time) -> Result<bool> {
        let list = async |txn: &mut Txn<'_>| {
            txn.open(LockSet::default()).await?;
            let due = "SELECT DISTINCT owner FROM laneq.tenants WHERE due_at BETWEEN $1 AND $2";
            txn.rows(query!(due, since, txn.now)).await?.iter().map(|row| row.get(0)).collect()
        };
        let (queues, mut has_more): (Vec<i32>, _) =
            (self.retry_transaction(&[], list).await?, false);
        for queue in queues {
            let fire = async |txn: &mut Txn<'_>| fire_timers_of(queue, since, txn).await;
            has_more |= self.try_transaction(&[], &fire).await? == Some(true);
        }
        Ok(has_more)
    }
}

async fn fire_timers_of(queue: i32, since: Time, txn: &mut Txn<'_>) -> TxnResult<bool> {
    let mut locks = LockSet::default();
    locks.add_queue(queue);
    locks.claim = Claim { queue, has_limits: true, ..Claim::default() };
    txn.open(locks).await?;
    let due = query!(
        "SELECT name, saved FROM laneq.tenants WHERE owner = $1 AND due_at BETWEEN $2 AND $3
         ORDER BY due_at LIMIT $4",
        queue,
        since,
        txn.now,
        Number(TENANTS),
    );
    let due = txn.rows(due).await?;
    for row in &due {
        let (Name(name), tenant) = (row.get(0)?, Tenant::from_saved(row.get(1)?)?);
        txn.note_end_of_rate(queue, &name, &tenant)?;
        txn.save_tenant(queue, &name, tenant)?;
    }
    Ok(due.len() as u64 == TENANTS)
}
