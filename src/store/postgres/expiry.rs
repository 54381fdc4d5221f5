//! Keys, history and facts: rows that go when their time is up.

use super::database::{Number, TxnResult};
use super::txn::Txn;
use crate::rules::counters::Counter;
use crate::sys::time::{Millis, Time};

/// The most rows that one sweep removes from one table.
const SWEEP_ROWS: u64 = 5000;

/// A table with the columns `owner` and `expires_at`.
pub(super) struct Expiring {
    sweep: &'static str,
    cut: &'static str,
    shift: &'static str,
    /// The counters of the table's rows and of their bytes, where it has them.
    counters: [Option<Counter>; 2],
    /// The time that `expires_at` is compared with.
    now: fn(&Txn<'_>) -> Time,
}

macro_rules! expiring {
    ($table:literal, $bytes:literal, $counters:expr) => {
        Expiring {
            sweep: expiring!(@delete $table, $bytes, concat!(
                "ctid = ANY (ARRAY (SELECT ctid FROM ", $table, " WHERE expires_at BETWEEN $3 AND $1
                 ORDER BY expires_at LIMIT $2 FOR UPDATE SKIP LOCKED))"
            )),
            cut: expiring!(@delete $table, $bytes, "owner = $1 AND expires_at <= $2"),
            shift: concat!("UPDATE ", $table, " SET expires_at = expires_at + $2 WHERE owner = $1"),
            counters: $counters,
            now: |txn| txn.now,
        }
    };
    (@delete $table:literal, $bytes:literal, $condition:expr) => {
        concat!(
            "WITH gone AS (DELETE FROM ", $table, " WHERE ", $condition,
            " RETURNING owner, ", $bytes, " AS bytes)
             SELECT owner, count(*), sum(bytes)::int8 FROM gone GROUP BY owner"
        )
    };
}

pub(super) const KEYS: Expiring = expiring!("laneq.keys", "0", [Some(Counter::Keys), None]);
pub(super) const HISTORY: Expiring = Expiring {
    now: |txn| txn.open_time(),
    ..expiring!("laneq.history", "bytes", [Some(Counter::History), Some(Counter::HistoryBytes)])
};
pub(super) const FACTS: Expiring = expiring!("laneq.facts", "bytes", [None, Some(Counter::Bytes)]);

impl Expiring {
    /// Removes some of what has expired `since`, whoever owns it, and says whether there may be more.
    pub(super) async fn sweep(&self, txn: &mut Txn<'_>, since: Time) -> TxnResult<bool> {
        let now = (self.now)(txn);
        let since = since.shifted(now.offset_from(txn.now));
        let sweep = query!(self.sweep, now, Number(SWEEP_ROWS), since);
        Ok(self.remove(txn, sweep).await? == SWEEP_ROWS)
    }

    /// Removes every row of `owner`. The caller must hold its exclusive lock.
    pub(super) async fn clear(&self, txn: &mut Txn<'_>, owner: i32) -> TxnResult<()> {
        self.remove(txn, query!(self.cut, owner, Time::NEVER)).await.map(drop)
    }

    /// Changes the lifetime of the rows of `owner` from `old` to `new`, and revives none that has
    /// expired. The caller must hold the exclusive lock of `owner`.
    pub(super) async fn retime(
        &self,
        txn: &mut Txn<'_>,
        owner: i32,
        old: Millis,
        new: Millis,
    ) -> TxnResult<()> {
        if new == Millis::ZERO && old != new {
            return self.clear(txn, owner).await;
        }
        let shift = (new.millis().cast_signed() - old.millis().cast_signed()) * 1000;
        if shift != 0 {
            let last_to_go = (self.now)(txn).shifted(-shift.min(0));
            self.remove(txn, query!(self.cut, owner, last_to_go)).await?;
            txn.write(query!(self.shift, owner, shift));
        }
        Ok(())
    }

    async fn remove(&self, txn: &mut Txn<'_>, delete: super::database::Query) -> TxnResult<u64> {
        let mut removed = 0;
        for row in txn.rows(delete).await? {
            let (owner, Number(rows), Number(bytes)) = (row.get(0)?, row.get(1)?, row.get(2)?);
            for (counter, amount) in self.counters.into_iter().zip([rows, bytes]) {
                if let Some(counter) = counter {
                    txn.changes.counts.subtract(owner, counter, amount);
                }
            }
            if self.counters[0] == Some(Counter::Keys) {
                txn.changes.effects.note_capacity(owner);
            }
            removed += rows;
        }
        Ok(removed)
    }
}
