//! Moving dead letters back, some hundreds in each transaction.

use std::collections::VecDeque;
use std::sync::Arc;

use hashbrown::HashMap;

use super::PgQueue;
use crate::error::Result;
use crate::kinds::QueueKind;
use crate::rules::counters::Counter;
use crate::rules::moves::{RedriveProgress, check_movable, source_of};
use crate::store::postgres::database::{Number, TxnResult};
use crate::store::postgres::txn::{Arrival, Entry, LaneId, LockSet, Target, Txn};
use crate::types::query::Redrive;

/// The most that one transaction moves, except that it always tries one message.
const MESSAGES: u64 = 500;
const BYTES: u64 = 32 << 20;

/// The part of a redrive that one transaction is given.
struct Slice {
    queue: Arc<PgQueue>,
    target: Option<String>,
    lanes: Vec<LaneId>,
    /// Messages that fail again and come back meanwhile are left for the next redrive.
    newest: u64,
    limit: u64,
}

impl PgQueue {
    /// Groups go oldest first, each in order and only up to its first refusal.
    pub(crate) async fn redrive(self: &Arc<Self>, redrive: Redrive) -> Result<u64> {
        let Redrive { group, target, limit: most } = redrive;
        if let Some(target) = &target {
            self.store.queue(target).await?;
        }
        self.check_alive()?;
        let (mut lanes, listed, newest) = self.list_for_redrive(group).await?;
        let mut total = RedriveProgress::default();
        while !lanes.is_empty() && total.moved < most {
            let limit = (most - total.moved).min(MESSAGES);
            let first = lanes.iter().take(limit as usize).copied().collect();
            let slice =
                Slice { queue: self.clone(), target: target.clone(), lanes: first, newest, limit };
            let applied =
                self.store.transact([self.number], async move |txn| slice.apply(txn).await);
            let (progress, finished) = match applied.await {
                Ok(applied) => applied,
                Err(cause) if total.moved == 0 => return Err(cause),
                Err(cause) => {
                    total.interrupt(listed.min(most), cause);
                    break;
                }
            };
            lanes.drain(..finished);
            total.add(progress);
        }
        total.finish()
    }

    /// Returns the groups, the number of their messages, and a number above all of those messages'.
    async fn list_for_redrive(
        self: &Arc<Self>,
        group: Option<String>,
    ) -> Result<(VecDeque<LaneId>, u64, u64)> {
        let only = group.as_ref().filter(|_| self.kind == QueueKind::Fifo);
        let only = only.map(|group| self.checked_lane(group)).transpose()?;
        let list = self.transact_even_if_closed(async move |queue, txn| {
            let newest = txn.reserve_sequences(1).await?;
            let lanes = query!(
                "SELECT owner, lane, depth FROM laneq.groups
                 WHERE owner = $1 AND depth > 0 AND coalesce(name = $2, true)
                   AND ($3 IS NULL OR lane = $3) ORDER BY head",
                queue.number,
                group.clone().map(String::into_bytes),
                only.map(|id| id.key),
            );
            let rows = txn.rows(lanes).await?;
            let depths = rows.iter().map(|row| Ok(row.get::<Number>("depth")?.0));
            let listed = depths.sum::<TxnResult<u64>>()?;
            Ok((rows.iter().map(LaneId::read).collect::<TxnResult<_>>()?, listed, newest))
        });
        list.await
    }
}

impl Slice {
    /// Moves the slice's messages. Returns the progress, and how many of the groups are finished.
    async fn apply(&self, txn: &mut Txn<'_>) -> TxnResult<(RedriveProgress, usize)> {
        self.queue.open(txn, LockSet::lanes(self.lanes.clone())).await?;
        txn.advance().await?;
        let (picked, mut finished) = self.pick(txn).await?;
        let contents = txn.contents(&picked).await?;
        let (mut routes, mut found) = (Vec::new(), HashMap::new());
        for ((id, _), content) in picked.iter().zip(&contents) {
            let target = match self.target.as_deref().map_or_else(|| source_of(content), Ok) {
                Ok(name) => txn.open_target(&self.queue, name, &mut found).await?,
                Err(no_target) => Err(no_target),
            };
            let group = &txn.guard_of(*id)?.lane.size.name;
            routes.push(target.map(|target| Target::to(&target, group, None)));
        }
        txn.prepare_moves(&picked, &routes).await?;

        let (mut progress, mut stuck) = (RedriveProgress::default(), None);
        let partly_picked = self.lanes.get(finished);
        for (((id, entry), route), content) in picked.into_iter().zip(routes).zip(contents) {
            if stuck == Some(id) {
                continue;
            }
            let group = txn.guard_of(id)?.lane.size.name.clone();
            let content = content.with_dead_letter(None);
            let arrival = Arrival { group: &group, content: &content, origin: None };
            let route = check_movable(entry.lease.load(), &group).and(route);
            let moved = route.and_then(|route| txn.enqueue(route, arrival));
            if let Err(obstacle) = moved {
                progress.stop_group(self.count_from(id, entry.sequence, txn).await?, obstacle);
                finished += usize::from(partly_picked == Some(&id));
                stuck = Some(id);
            } else {
                txn.mark(id);
                let mut guard = txn.guard_of(id)?;
                guard.remove(&entry, Counter::Redriven);
                guard.requeue_at_back();
                progress.moved += 1;
            }
        }
        Ok((progress, finished))
    }

    /// Returns the messages to move, and how many of the first groups have no others to move.
    async fn pick(&self, txn: &mut Txn<'_>) -> TxnResult<(Vec<(LaneId, Entry)>, usize)> {
        let (mut wanted, mut left) = (Vec::new(), self.limit);
        for &id in &self.lanes {
            let count = txn.guard_of(id)?.lane.size.depth.min(left);
            wanted.push((id, count));
            left -= count;
        }
        txn.read_more(wanted).await?;
        let (mut picked, mut bytes) = (Vec::new(), 0);
        for (finished, &id) in self.lanes.iter().enumerate() {
            let lane = txn.guard_of(id)?.lane;
            let mut seen = 0;
            for entry in lane.entries() {
                if entry.sequence > self.newest {
                    seen = lane.size.depth;
                    break;
                }
                if picked.len() as u64 == self.limit || bytes >= BYTES {
                    break;
                }
                picked.push((id, entry.clone()));
                (seen, bytes) = (seen + 1, bytes + u64::from(entry.weight));
            }
            if seen < lane.size.depth {
                return Ok((picked, finished));
            }
        }
        Ok((picked, self.lanes.len()))
    }

    /// Counts the messages of a group that this redrive would have moved, from `first` on.
    async fn count_from(&self, id: LaneId, first: u64, txn: &mut Txn<'_>) -> TxnResult<u64> {
        let count = query!(
            "SELECT count(*) FROM laneq.messages
             WHERE owner = $1 AND lane = $2 AND sequence BETWEEN $3 AND $4",
            id.queue,
            id.key,
            Number(first),
            Number(self.newest),
        );
        Ok(txn.row(count).await?.get::<Number>(0)?.0)
    }
}
