//! An operator's tools for single groups.

use std::sync::Arc;

use super::SharedQueue;
use crate::error::{Error, Result};
use crate::rules::counters::Counter;
use crate::store::postgres::database::Attempt;
use crate::store::postgres::work::{Entry, LaneId, Needs, Turn, Work};
use crate::types::config::no_dead_letter_queue;
use crate::types::head_version::HeadVersion;
use crate::types::id::MessageId;

/// The most groups that one transaction resumes.
const GROUPS: usize = 1000;

impl SharedQueue {
    /// Runs `action` with the group locked and up to date.
    async fn repair<T: Send + 'static>(
        self: &Arc<Self>,
        group: &str,
        action: impl AsyncFn(LaneId, &str, &mut Work<'_>) -> Attempt<T> + Send + 'static,
    ) -> Result<T> {
        self.check_alive()?;
        let (queue, id, group) = (self.clone(), self.checked_lane(group)?, group.to_owned());
        let repair = self.store.write([self.number], async move |work| {
            queue.open(work, Needs::lanes([id])).await?;
            work.advance().await?;
            action(id, &group, work).await
        });
        repair.await
    }

    pub(crate) async fn pause_group(self: &Arc<Self>, group: &str) -> Result<()> {
        let pause = self.repair(group, async |id, group, work| {
            let lane = work.turn(id)?.lane;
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
        let resume = self.repair(group, async move |id, _, work| {
            let mut turn = work.turn(id)?;
            Ok(is_meant(&turn, only)
                && (std::mem::take(&mut turn.lane.backlog.paused) | turn.release_hold()))
        });
        resume.await
    }

    pub(crate) async fn resume_held(self: &Arc<Self>) -> Result<u64> {
        self.check_alive()?;
        let list = self.read(async |queue, work| {
            let held = "SELECT owner, lane FROM laneq.groups WHERE owner = $1 AND held";
            work.rows(query!(held, queue.number)).await?.iter().map(LaneId::read).collect()
        });
        let (held, mut resumed): (Vec<LaneId>, _) = (list.await?, 0);
        for ids in held.chunks(GROUPS) {
            let (queue, ids) = (self.clone(), ids.to_vec());
            let resume = self.store.write([self.number], async move |work| {
                queue.open(work, Needs::lanes(ids.clone())).await?;
                let release = |&id: &LaneId| Ok(u64::from(work.turn(id)?.release_hold()));
                ids.iter().map(release).sum::<Attempt<u64>>()
            });
            resumed += resume.await?;
        }
        Ok(resumed)
    }

    pub(crate) async fn revoke_leases(
        self: &Arc<Self>,
        group: &str,
        only: Option<HeadVersion>,
    ) -> Result<u64> {
        let revoke = self.repair(group, async move |id, _, work| {
            let mut turn = work.turn(id)?;
            Ok(if is_meant(&turn, only) { turn.revoke_leases() } else { 0 })
        });
        revoke.await
    }

    pub(crate) async fn dead_letter_head(
        self: &Arc<Self>,
        group: &str,
        only: Option<HeadVersion>,
    ) -> Result<MessageId> {
        let moved = self.repair(group, async move |id, group, work| {
            let turn = work.turn(id)?;
            turn.rules().dead_letter_queue().ok_or_else(no_dead_letter_queue)?;
            let head = head_of(&turn, group, only)?;
            head.lease.revoke();
            let moved = turn.id_of(&head);
            // A refusal holds the group, and that must be committed.
            Ok(work.dead_letter_heads(&[id]).await?.pop().unwrap_or(Ok(())).map(|()| moved))
        });
        moved.await?.map_err(|reason| Error::DeadLetterRefused { reason })
    }

    pub(crate) async fn purge_head(
        self: &Arc<Self>,
        group: &str,
        only: Option<HeadVersion>,
    ) -> Result<MessageId> {
        let purge = self.repair(group, async move |id, group, work| {
            let mut turn = work.turn(id)?;
            let head = head_of(&turn, group, only)?;
            turn.remove(&head, Counter::Purged);
            Ok(turn.id_of(&head))
        });
        purge.await
    }

    pub(crate) async fn purge_group(self: &Arc<Self>, group: &str) -> Result<u64> {
        let purge = self.repair(group, async |id, _, work| {
            // After any message that this transaction has sent there itself.
            work.exchange([]).await?;
            let delete = "DELETE FROM laneq.messages WHERE owner = $1 AND lane = $2";
            work.write(query!(delete, id.queue, id.key));
            Ok(work.turn(id)?.purge())
        });
        purge.await
    }
}

fn is_meant(turn: &Turn<'_>, only: Option<HeadVersion>) -> bool {
    let head = turn.lane.backlog.head();
    HeadVersion::allows(only, head.map(|head| head.head_version(turn.id_of(head))))
}

fn head_of(turn: &Turn<'_>, group: &str, only: Option<HeadVersion>) -> Result<Entry> {
    let head = turn.lane.backlog.head().filter(|_| is_meant(turn, only)).cloned();
    head.ok_or_else(|| Error::GroupNotFound { group: group.to_owned() })
}
