//! All that a report needs to know of a queue.

use std::sync::Arc;

use super::PgQueue;
use crate::error::Result;
use crate::kinds::QueueKind;
use crate::rules::backlog::GroupCounts;
use crate::rules::snapshot::{Deepest, NoisyGroups, QueueSnapshot, STUCK_GROUPS};
use crate::store::postgres::database::{Number, TxnResult};
use crate::store::postgres::txn::{Lane, Txn};
use crate::sys::time::Time;
use crate::types::group::GroupInfo;
use crate::types::stats::Stats;

impl PgQueue {
    pub(crate) async fn snapshot(self: &Arc<Self>) -> Result<QueueSnapshot> {
        let read = self.transact_even_if_closed(async |queue, txn| {
            let (stats, counts) = queue.stats_and_counts(txn).await?;
            let mut snapshot = QueueSnapshot {
                handling_time: counts.handling_time(queue.number),
                watermarks: counts.watermarks(queue.number),
                noisy_groups: queue.noisy_groups(&stats, txn).await?,
                stats,
                ..QueueSnapshot::default()
            };
            if snapshot.stats.groups > 0 {
                snapshot.stuck = queue.most_stuck(STUCK_GROUPS, false, txn).await?;
                queue.find_extremes(&mut snapshot, txn).await?;
            }
            Ok(snapshot)
        });
        read.await
    }

    /// Lists groups in the order of `Backlog::stuck_rank`. A later message can be in flight while
    /// the head is not, so the query reads the head's lease state from its entry, which begins
    /// `front`. As `put_entry` writes it, byte 20 says whether a dead letter's 20 bytes of origin
    /// follow, and the state comes after those and a 2-byte length. State 2 is `Leased`.
    pub(super) async fn most_stuck(
        &self,
        limit: usize,
        omits_ready: bool,
        txn: &mut Txn<'_>,
    ) -> TxnResult<Vec<GroupInfo>> {
        let rows = txn.rows(query!(
            concat!("SELECT", packed_group!(), "FROM laneq.groups WHERE owner = $1 AND NOT (ready AND $2)
             ORDER BY CASE WHEN held THEN 0 WHEN paused THEN 1 WHEN head_failed THEN 2
                           WHEN ready THEN 5 WHEN in_flight = 0 THEN 4
                           WHEN get_byte(front, 23 + 20 * get_byte(front, 20)) = 2 THEN 3 ELSE 4 END,
                      head_sent_at, lane
             LIMIT $3"),
            self.number,
            omits_ready,
            Number(limit as u64),
        ));
        self.describe_all(&rows.await?, txn)
    }

    /// Finds the deepest group and the longest wait. No column says when a head became ready, so
    /// the wait is the longest among the groups with the oldest heads.
    async fn find_extremes(
        &self,
        snapshot: &mut QueueSnapshot,
        txn: &mut Txn<'_>,
    ) -> TxnResult<()> {
        let deepest = concat!(
            "SELECT",
            packed_group!(),
            "FROM laneq.groups WHERE owner = $1 ORDER BY depth DESC LIMIT 1"
        );
        let oldest = concat!("SELECT packed, visible_at FROM (SELECT owner, lane, head,", packed_group!(), "FROM laneq.groups
                  WHERE owner = $1 AND (ready OR (in_flight > 0 AND depth > in_flight AND NOT paused))
                  ORDER BY head_sent_at LIMIT 100) oldest
            JOIN laneq.messages USING (owner, lane) WHERE sequence = head");
        let oldest = (!snapshot.stats.paused).then(|| query!(oldest, self.number));
        let [deepest, oldest] = txn.exchange([Some(query!(deepest, self.number)), oldest]).await?;
        if let Some((_, Lane { size, .. })) = deepest.first().map(Lane::read).transpose()? {
            snapshot.deepest =
                Some(Deepest { name: size.name, depth: size.depth, weight: size.weight });
        }
        let rules = &txn.queue(self.number)?.version.rules;
        for row in &oldest {
            let (_, Lane { backlog, size, .. }) = Lane::read(row)?;
            let counts = GroupCounts { depth: size.depth, ..backlog.counts(rules, txn.now) };
            let delayed_until = row.get::<Option<Time>>("visible_at")?.unwrap_or_default();
            let wait = backlog.head_has_waited(rules, counts, delayed_until, txn.now);
            snapshot.longest_wait = snapshot.longest_wait.max(wait);
        }
        Ok(())
    }

    async fn noisy_groups(
        &self,
        whole: &Stats,
        txn: &mut Txn<'_>,
    ) -> TxnResult<Option<NoisyGroups>> {
        let least = NoisyGroups::least_in_flight(whole);
        if self.kind != QueueKind::Standard {
            return Ok(None);
        } else if whole.in_flight < least {
            return Ok(Some(NoisyGroups { noisy_groups: 0, quiet: whole.clone() }));
        }
        let row = txn.row(query!(
            "WITH noisy AS (SELECT name FROM laneq.groups
                            WHERE owner = $1 AND in_flight > 0 AND name <> ''
                            GROUP BY name HAVING sum(in_flight)::int8 >= $2)
             SELECT (SELECT count(*) FROM noisy), coalesce(sum(depth - in_flight - delayed), 0)::int8,
                    coalesce(sum(in_flight), 0)::int8, coalesce(sum(delayed), 0)::int8,
                    min(head_sent_at)
             FROM laneq.groups WHERE owner = $1 AND name NOT IN (SELECT name FROM noisy)",
            self.number,
            Number(least),
        ));
        let row = row.await?;
        let count = |column: usize| row.get(column).map(|Number(count)| count);
        let quiet = Stats {
            visible: count(1)?,
            in_flight: count(2)?,
            delayed: count(3)?,
            oldest_age: row.get::<Option<Time>>(4)?.map(|sent_at| txn.now.since(sent_at)),
            ..Stats::default()
        };
        Ok(Some(NoisyGroups { noisy_groups: count(0)?, quiet }))
    }
}
