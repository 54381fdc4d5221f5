//! An operator's tools for single groups.

use std::sync::Arc;

use super::PgQueue;
use crate::error::{Error, Result};
use crate::rules::counters::Counter;
use crate::store::postgres::counters::TenantSize;
use crate::store::postgres::database::{Name, Number, TxnResult};
use crate::store::postgres::txn::{Entry, LaneGuard, LaneId, LockSet, Txn};
use crate::types::config::no_dead_letter_queue;
use crate::types::head_version::HeadVersion;
use crate::types::id::MessageId;

/// The most groups that one transaction resumes.
const GROUPS: usize = 1000;

impl PgQueue {
    /// Runs `action` with the group locked and up to date.
    async fn repair<T: Send + 'static>(
        self: &Arc<Self>,
        group: &str,
        action: impl AsyncFn(LaneId, &str, &mut Txn<'_>) -> TxnResult<T> + Send + 'static,
    ) -> Result<T> {
        self.check_alive()?;
        let (queue, id, group) = (self.clone(), self.checked_lane(group)?, group.to_owned());
        let repair = self.store.transact([self.number], async move |txn| {
            queue.open(txn, LockSet::lanes([id])).await?;
            txn.advance().await?;
            action(id, &group, txn).await
        });
        repair.await
    }

    pub(crate) async fn pause_group(self: &Arc<Self>, group: &str) -> Result<()> {
        let pause = self.repair(group, async |id, group, txn| {
            let lane = txn.guard_of(id)?.lane;
            (lane.size.name, lane.backlog.paused) = (group.to_owned(), true);
            Ok(())
        });
        pause.await
    }

    pub(crate) async fn resume_group(
        self: &Arc<Self>,
        group: &str,
        only: Option<HeadVersion>,
    ) -> Result<bool> {
        let resume = self.repair(group, async move |id, _, txn| {
            let mut guard = txn.guard_of(id)?;
            Ok(head_matches(&guard, only)
                && (std::mem::take(&mut guard.lane.backlog.paused) | guard.release_hold()))
        });
        resume.await
    }

    pub(crate) async fn resume_held(self: &Arc<Self>) -> Result<u64> {
        self.check_alive()?;
        let list = self.transact_even_if_closed(async |queue, txn| {
            let held = "SELECT owner, lane FROM laneq.groups WHERE owner = $1 AND held";
            txn.rows(query!(held, queue.number)).await?.iter().map(LaneId::read).collect()
        });
        let (held, mut resumed): (Vec<LaneId>, _) = (list.await?, 0);
        for (done, ids) in (0..).step_by(GROUPS).zip(held.chunks(GROUPS)) {
            let (queue, ids) = (self.clone(), ids.to_vec());
            let resume = self.store.transact([self.number], async move |txn| {
                queue.open(txn, LockSet::lanes(ids.clone())).await?;
                let release = |&id: &LaneId| Ok(u64::from(txn.guard_of(id)?.release_hold()));
                ids.iter().map(release).sum::<TxnResult<u64>>()
            });
            resumed += resume.await.map_err(|cause| match resumed {
                0 => cause,
                _ => {
                    let remaining = (held.len() - done) as u64;
                    Error::ResumeIncomplete { resumed, remaining, cause: cause.into() }
                }
            })?;
        }
        Ok(resumed)
    }

    pub(crate) async fn retry_now(self: &Arc<Self>, group: &str) -> Result<bool> {
        self.repair(group, async |id, _, txn| Ok(txn.guard_of(id)?.retry_now())).await
    }

    pub(crate) async fn revoke_leases(
        self: &Arc<Self>,
        group: &str,
        only: Option<HeadVersion>,
    ) -> Result<u64> {
        let revoke = self.repair(group, async move |id, _, txn| {
            let mut guard = txn.guard_of(id)?;
            Ok(if head_matches(&guard, only) { guard.revoke_leases() } else { 0 })
        });
        revoke.await
    }

    pub(crate) async fn dead_letter_head(
        self: &Arc<Self>,
        group: &str,
        only: Option<HeadVersion>,
    ) -> Result<MessageId> {
        let moved = self.repair(group, async move |id, group, txn| {
            let guard = txn.guard_of(id)?;
            guard.rules().dead_letter_queue().ok_or_else(no_dead_letter_queue)?;
            let head = head_of(&guard, group, only)?;
            head.lease.revoke();
            let moved = guard.id_of(&head);
            // A refusal holds the group, and that must be committed.
            let outcome = txn.dead_letter(vec![(id, head)]).await?.pop();
            let outcome = outcome.ok_or_else(|| Error::impossible("a move had no outcome"))?;
            Ok(outcome.map(|()| moved))
        });
        moved.await?.map_err(|reason| Error::DeadLetterRefused { reason })
    }

    pub(crate) async fn purge_head(
        self: &Arc<Self>,
        group: &str,
        only: Option<HeadVersion>,
    ) -> Result<MessageId> {
        let purge = self.repair(group, async move |id, group, txn| {
            let mut guard = txn.guard_of(id)?;
            let head = head_of(&guard, group, only)?;
            guard.remove(&head, Counter::Purged);
            Ok(guard.id_of(&head))
        });
        purge.await
    }

    pub(crate) async fn purge_group(self: &Arc<Self>, group: &str) -> Result<u64> {
        let purge = self.repair(group, async |id, _, txn| {
            let delete = "WITH gone AS (DELETE FROM laneq.messages WHERE owner = $1 AND lane = $2
                                        RETURNING tenant, weight)
                          SELECT tenant, count(*), sum(weight)::int8 FROM gone
                          WHERE tenant IS NOT NULL GROUP BY tenant";
            for row in txn.rows(query!(delete, id.queue, id.key)).await? {
                let (Name(tenant), Number(count), Number(bytes)) =
                    (row.get(0)?, row.get(1)?, row.get(2)?);
                txn.changes.counts.add_to_tenant(
                    id.queue,
                    &tenant,
                    -TenantSize::of_messages(count, bytes),
                );
            }
            Ok(txn.guard_of(id)?.purge())
        });
        purge.await
    }
}

fn head_matches(guard: &LaneGuard<'_>, only: Option<HeadVersion>) -> bool {
    let head = guard.lane.backlog.head();
    HeadVersion::allows(only, head.map(|head| head.head_version(guard.id_of(head))))
}

fn head_of(guard: &LaneGuard<'_>, group: &str, only: Option<HeadVersion>) -> Result<Entry> {
    let head = guard.lane.backlog.head().filter(|_| head_matches(guard, only)).cloned();
    head.ok_or_else(|| Error::GroupNotFound { group: group.to_owned() })
}
