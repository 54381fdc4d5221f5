//! Applying the rules to the locked groups, and reading more of a group when they need it.

use std::collections::BTreeSet;
use std::mem::take;

use super::{BoxFuture, Entry, LaneId, Txn, sent_entry};
use crate::kinds::HoldReason;
use crate::rules::backlog::{Head, PoisonAction};
use crate::store::postgres::database::{Abort, Number, Query, Row, TxnResult};

/// A transaction stops after it has read this many messages only to find that their time has come.
const MOST_DUE: u64 = 10_000;
/// A step that moves or joins messages takes several round trips, so it counts as this many more.
const STEP: u64 = 100;
const LARGEST_READ: u64 = 1000;

/// What the rules need before they can go on.
#[derive(Default)]
struct Needs {
    /// These groups have run out of the messages that were read.
    exhausted: Vec<LaneId>,
    poisoned: Vec<LaneId>,
    /// These have expired messages for the dead-letter queue.
    expired: Vec<LaneId>,
    /// These have messages whose own rows are due.
    due: Vec<LaneId>,
}

impl Txn<'_> {
    /// Applies the rules to every locked group. Returns false if it stopped early, and left a group
    /// that is due at once.
    pub(crate) fn advance(&mut self) -> BoxFuture<'_, TxnResult<bool>> {
        Box::pin(async move {
            let (mut work, mut read_size) = (0, 1);
            loop {
                let Needs { exhausted, poisoned, expired, due } = self.advance_in_memory()?;
                if [&exhausted, &poisoned, &expired, &due].iter().all(|ids| ids.is_empty()) {
                    return Ok(true);
                }
                self.read_more(exhausted.iter().map(|&id| (id, read_size)).collect()).await?;
                if work >= MOST_DUE {
                    return Ok(false);
                }
                // The first read is for the new heads after acks, however many groups there are.
                work += if read_size > 1 { exhausted.len() as u64 * read_size } else { 0 };
                work += if expired.is_empty() && due.is_empty() { 0 } else { STEP };
                let letters = self.take_dead_letters(&poisoned, &expired)?;
                self.dead_letter(letters).await?;
                work += self.apply_deadlines(&due).await?;
                if !exhausted.is_empty() {
                    read_size = (read_size * 10).min(LARGEST_READ);
                }
            }
        })
    }

    fn advance_in_memory(&mut self) -> TxnResult<Needs> {
        let mut ids = Vec::from_iter(self.lanes.iter().map(|(&id, lane)| (lane.mark, id)));
        ids.retain(|(_, id)| self.queues.contains_key(&id.queue));
        ids.sort_unstable();
        let mut needs = Needs::default();
        for (_, id) in ids {
            let mut guard = self.guard_of(id)?;
            match guard.advance() {
                Head::Empty if guard.lane.unread > 0 => needs.exhausted.push(id),
                Head::Poisoned(PoisonAction::DeadLetter) => needs.poisoned.push(id),
                Head::Poisoned(PoisonAction::Hold) => {
                    guard.hold(HoldReason::Poison);
                    guard.advance();
                }
                // The guard notes what has expired, and the deadline stands for `Head::Due`.
                _ => {}
            }
            needs.expired.extend((!guard.lane.expired.is_empty()).then_some(id));
            needs.due.extend((guard.lane.deadline <= guard.now).then_some(id));
        }
        Ok(needs)
    }

    /// Returns the heads of the `poisoned` groups, and what has expired in the `expired` ones.
    fn take_dead_letters(
        &mut self,
        poisoned: &[LaneId],
        expired: &[LaneId],
    ) -> TxnResult<Vec<(LaneId, Entry)>> {
        let mut letters = Vec::new();
        for &id in poisoned {
            let lane = self.guard_of(id)?.lane;
            let head = lane.backlog.head().ok_or_else(|| Abort::unreadable("groups"))?;
            lane.expired.remove(&head.sequence);
            letters.push((id, head.clone()));
        }
        for &id in expired {
            let lane = self.guard_of(id)?.lane;
            let sequences = take(&mut lane.expired);
            for entry in lane.entries().filter(|entry| sequences.contains(&entry.sequence)) {
                // The end of its retention takes even a message that is in flight.
                entry.lease.revoke();
                letters.push((id, entry.clone()));
            }
        }
        Ok(letters)
    }

    /// Reads on until each group has that many messages in memory, or all that it has.
    pub(crate) fn read_more(&mut self, wanted: Vec<(LaneId, u64)>) -> BoxFuture<'_, TxnResult<()>> {
        Box::pin(async move {
            let lacking = wanted.into_iter().filter_map(|(id, count)| {
                let lane = self.lanes.get(&id)?;
                let count = count.saturating_sub(lane.size.depth - lane.unread).min(lane.unread);
                (count > 0).then_some((id, lane.last_read, count))
            });
            let lacking = Vec::from_iter(lacking);
            if lacking.is_empty() {
                return Ok(());
            }
            let read = query_rows!(
                "SELECT ARRAY (
                 SELECT entry FROM laneq.messages
                 WHERE owner = queue AND lane = key AND sequence > last_read
                 ORDER BY sequence LIMIT count)
             FROM unnest($1::int4[], $2::uuid[], $3::int8[], $4::int8[])
                 wanted (queue, key, last_read, count)",
                lacking.iter(),
                |lane| [lane.0.queue, lane.0.key, Number(lane.1), Number(lane.2)],
            );
            for (row, (id, _, count)) in self.rows(read).await?.iter().zip(lacking) {
                let (entries, lane): (Vec<&[u8]>, _) = (row.get(0)?, self.guard_of(id)?.lane);
                let is_whole = entries.len() as u64 == count
                    && entries.into_iter().all(|mut entry| lane.extend_front(&mut entry).is_some());
                if !is_whole {
                    return Err(Abort::unreadable("messages"));
                }
            }
            Ok(())
        })
    }

    /// Takes the rows of [`read_tails`].
    pub(super) fn take_tails(&mut self, rows: &[Row]) -> TxnResult<()> {
        for row in rows {
            let tail = row.get::<Option<_>>("entry")?.map(sent_entry).transpose()?;
            self.guard_of(LaneId::read(row)?)?.lane.tail = tail;
        }
        Ok(())
    }
}

/// Reads the last message of each group, for a message that may supersede it.
pub(super) fn read_tails(ids: &BTreeSet<LaneId>) -> Option<Query> {
    (!ids.is_empty()).then(|| {
        query_rows!(
            "SELECT queue AS owner, key AS lane, (
                 SELECT entry FROM laneq.messages WHERE owner = queue AND lane = key AND sequence > 0
                 ORDER BY sequence DESC LIMIT 1)
             FROM unnest($1::int4[], $2::uuid[]) wanted (queue, key)",
            ids.iter(),
            |id| [id.queue, id.key],
        )
    })
}
