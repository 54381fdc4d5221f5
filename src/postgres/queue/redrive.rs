//! Moving dead letters back, some hundreds in each transaction.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::SharedQueue;
use crate::config::QueueKind;
use crate::error::{Error, Result};
use crate::moves::source_of;
use crate::postgres::database::{Attempt, Number};
use crate::postgres::work::{Arrival, Entry, LaneId, Needs, Removal, Route, Work, number_query};

/// The most that one transaction moves, except that it always tries one message.
const MESSAGES: u64 = 500;
const BYTES: u64 = 32 << 20;

/// The part of a redrive that one transaction is given.
struct Slice {
    queue: Arc<SharedQueue>,
    target: Option<String>,
    lanes: Vec<LaneId>,
    /// Messages that fail again and come back meanwhile are left for the next redrive.
    newest: u64,
    limit: u64,
}

#[derive(Default)]
struct Progress {
    moved: u64,
    remaining: u64,
    first_obstacle: Option<Error>,
    /// How many of the slice's groups need no more work.
    finished: usize,
}

impl SharedQueue {
    /// Groups go oldest first, each in order and only up to its first refusal.
    pub(crate) async fn redrive(
        self: &Arc<Self>,
        group: Option<String>,
        target: Option<String>,
        limit: u64,
    ) -> Result<u64> {
        if let Some(target) = &target {
            self.store.queue(target).await?;
        }
        self.check_alive()?;
        let (mut lanes, newest) = self.list_for_redrive(group).await?;
        let mut total = Progress::default();
        while !lanes.is_empty() && total.moved < limit {
            let limit = (limit - total.moved).min(MESSAGES);
            let first = lanes.iter().take(limit as usize).copied().collect();
            let slice =
                Slice { queue: self.clone(), target: target.clone(), lanes: first, newest, limit };
            let progress =
                self.store.write([self.number], async move |work| slice.apply(work).await).await?;
            lanes.drain(..progress.finished);
            total.moved += progress.moved;
            total.remaining += progress.remaining;
            total.first_obstacle = total.first_obstacle.or(progress.first_obstacle);
        }
        let Progress { moved, remaining, first_obstacle, .. } = total;
        let incomplete =
            |cause| Error::RedriveIncomplete { moved, remaining, cause: Box::new(cause) };
        first_obstacle.map(incomplete).map_or(Ok(moved), Err)
    }

    async fn list_for_redrive(
        self: &Arc<Self>,
        group: Option<String>,
    ) -> Result<(VecDeque<LaneId>, u64)> {
        let only = group.as_ref().filter(|_| self.kind == QueueKind::Fifo);
        let only = only.map(|group| self.checked_lane(group)).transpose()?;
        let list = self.read(async move |queue, work| {
            let newest: Vec<Number> = work.row(number_query(1)).await?.try_get(1)?;
            let newest = newest.first().map_or(0, |newest| newest.0);
            if let Some(only) = only {
                return Ok((VecDeque::from([only]), newest));
            }
            let lanes = query!(
                "SELECT owner, lane FROM laneq.groups
                 WHERE owner = $1 AND depth > 0 AND coalesce(name = $2, true) ORDER BY head",
                queue.number,
                group.clone().map(String::into_bytes),
            );
            Ok((work.rows(lanes).await?.iter().map(LaneId::read).collect::<Attempt<_>>()?, newest))
        });
        list.await
    }
}

impl Slice {
    async fn apply(&self, work: &mut Work<'_>) -> Attempt<Progress> {
        self.queue.open(work, Needs::lanes(self.lanes.clone())).await?;
        work.advance().await?;
        let (picked, finished) = self.pick(work).await?;
        let messages = Vec::from_iter(picked.iter().map(|(id, entry)| (*id, entry.sequence)));
        let contents = work.contents(&messages).await?;
        let (mut routes, mut found) = (Vec::new(), BTreeMap::new());
        for ((id, _), content) in picked.iter().zip(&contents) {
            let target = match self.target.as_deref().map_or_else(|| source_of(content), Ok) {
                Ok(name) => work.open_target((&self.queue, name), &mut found).await?,
                Err(no_target) => Err(no_target),
            };
            let group = &work.turn(*id)?.lane.size.name;
            routes.push(target.map(|target| Route::to(&target, group, None)));
        }
        work.require(routes.iter().flatten().filter_map(|route| route.lane))?;
        work.reserve_sequences(picked.len()).await?;

        let (mut progress, mut stuck) = (Progress { finished, ..Progress::default() }, None);
        for (((id, entry), route), content) in picked.into_iter().zip(routes).zip(contents) {
            if stuck == Some(id) {
                continue;
            }
            let group = work.turn(id)?.lane.size.name.clone();
            let content = content.with_dead_letter(None);
            let arrival = Arrival { group: &group, content: &content, past: None };
            let moved = match entry.lease.load().is_leased() {
                true => Err(Error::InFlight { group: group.clone() }),
                false => route.and_then(|route| work.place(route, arrival)),
            };
            if let Err(obstacle) = moved {
                progress.remaining += self.count_from(id, entry.sequence, work).await?;
                progress.first_obstacle.get_or_insert(obstacle);
                progress.finished += usize::from(self.lanes.get(finished) == Some(&id));
                stuck = Some(id);
            } else {
                work.mark(id);
                let mut turn = work.turn(id)?;
                turn.remove(&entry, Removal::Redriven);
                turn.lose_turn();
                progress.moved += 1;
            }
        }
        Ok(progress)
    }

    /// The messages to move, and for how many groups those are all that there are.
    async fn pick(&self, work: &mut Work<'_>) -> Attempt<(Vec<(LaneId, Entry)>, usize)> {
        let (mut wanted, mut left) = (Vec::new(), self.limit);
        for &id in &self.lanes {
            let count = work.turn(id)?.lane.size.depth.min(left);
            wanted.push((id, count));
            left -= count;
        }
        work.read_more(wanted).await?;
        let (mut picked, mut bytes) = (Vec::new(), 0);
        for (finished, &id) in self.lanes.iter().enumerate() {
            let lane = work.turn(id)?.lane;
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

    /// The messages of a group that this redrive would have moved, from `first` on.
    async fn count_from(&self, id: LaneId, first: u64, work: &mut Work<'_>) -> Attempt<u64> {
        let count = query!(
            "SELECT count(*) FROM laneq.messages
             WHERE owner = $1 AND lane = $2 AND sequence BETWEEN $3 AND $4",
            id.queue,
            id.key,
            Number(first),
            Number(self.newest),
        );
        Ok(work.row(count).await?.try_get::<_, Number>(0)?.0)
    }
}
