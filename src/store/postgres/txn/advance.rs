//! Applying the rules to the locked groups, and reading more of a group when they need it.

use super::{BoxFuture, LaneId, Txn};
use crate::kinds::HoldReason;
use crate::rules::backlog::{Head, PoisonAction};
use crate::store::postgres::database::{Abort, Number, TxnResult};

/// A transaction stops after it has read this many messages only to find them past their retention.
const MOST_EXPIRED: u64 = 10_000;
const LARGEST_READ: u64 = 1000;

impl Txn<'_> {
    /// Applies the rules to every locked group. Returns false if it stopped early, and left a group
    /// that is due at once.
    pub(crate) fn advance(&mut self) -> BoxFuture<'_, TxnResult<bool>> {
        Box::pin(async move {
            let (mut read, mut read_size) = (0, 1);
            loop {
                let mut ids = Vec::from_iter(self.lanes.iter().map(|(&id, lane)| (lane.mark, id)));
                ids.retain(|(_, id)| self.queues.contains_key(&id.queue));
                ids.sort_unstable();
                let (mut exhausted, mut dead_letters) = (Vec::new(), Vec::new());
                for (_, id) in ids {
                    let mut guard = self.guard_of(id)?;
                    match guard.advance() {
                        Head::Empty if guard.lane.unread > 0 => exhausted.push((id, read_size)),
                        Head::Poisoned(PoisonAction::DeadLetter) => dead_letters.push(id),
                        Head::Poisoned(PoisonAction::Hold) => {
                            guard.hold(HoldReason::Poison);
                            guard.advance();
                        }
                        _ => {}
                    }
                }
                if exhausted.is_empty() && dead_letters.is_empty() {
                    return Ok(true);
                }
                // The first read is for the new heads after acks, however many groups there are.
                let is_enough = read_size > 1 && read >= MOST_EXPIRED;
                read += if read_size > 1 { exhausted.len() as u64 * read_size } else { 0 };
                self.read_more(exhausted).await?;
                if is_enough {
                    return Ok(false);
                }
                self.dead_letter_heads(&dead_letters).await?;
                read_size = (read_size * 10).min(LARGEST_READ);
            }
        })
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
}
