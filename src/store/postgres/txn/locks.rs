//! The opening of a transaction: all its locks and reads, in one round trip.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio_postgres::Row;

use super::{BoxFuture, LaneId, Opened, Txn};
use crate::rules::counters::Counter;
use crate::rules::fingerprint::Fingerprint;
use crate::store::postgres::counters::Counts;
use crate::store::postgres::database::{Abort, Number, Query, TxnResult};
use crate::store::postgres::queue::{PgQueue, Version};
use crate::sys::time::Time;

#[derive(Default)]
pub(crate) struct LockSet {
    /// The queues to open, each with any settings that its lanes and keys were worked out from.
    queues: BTreeMap<i32, Option<Arc<Version>>>,
    /// These groups are locked whether they exist or not.
    pub(crate) lanes: BTreeSet<LaneId>,
    pub(crate) keys: BTreeSet<(i32, Fingerprint)>,
    pub(crate) sequences: u64,
    /// Up to this many ready groups of a queue, among those that nobody has locked.
    pub(crate) ready: Option<(i32, u64)>,
}

impl LockSet {
    pub(crate) fn lanes(lanes: impl IntoIterator<Item = LaneId>) -> Self {
        Self { lanes: lanes.into_iter().collect(), ..Self::default() }
    }

    pub(crate) fn add_queue(&mut self, number: i32) {
        self.queues.entry(number).or_default();
    }

    /// Returns the latest settings that this process knows. If they prove to be out of date, the
    /// transaction starts again.
    pub(crate) fn assume(&mut self, queue: &PgQueue) -> Arc<Version> {
        self.queues.entry(queue.number).or_default().get_or_insert_with(|| queue.version()).clone()
    }
}

impl Txn<'_> {
    /// Takes `locks`, which a transaction on groups must do first. Returns the ready groups that it
    /// locked.
    pub(crate) fn open(&mut self, mut locks: LockSet) -> BoxFuture<'_, TxnResult<Vec<LaneId>>> {
        Box::pin(async move {
            locks.lanes.extend(&self.learnt.lanes);
            locks.lanes.iter().for_each(|lane| _ = locks.queues.entry(lane.queue).or_default());
            let known = self.known_versions(locks.queues.keys().copied());
            let [guard, catalog, usage] = self.queue_queries(&known);
            let [lock, read] = lane_queries(&locks.lanes, self.conn.is_lent());
            let claim = locks.ready.map(|(queue, count)| {
                query!(
                    "SELECT * FROM laneq.groups WHERE owner = $1 AND ready
                 ORDER BY turn LIMIT $2 FOR UPDATE SKIP LOCKED",
                    queue,
                    Number(count),
                )
            });
            let (keys, numbers) = (key_query(&locks.keys), Some(number_query(locks.sequences)));
            let [_, _, lanes, ready, keys, catalog, usage, numbers] =
                self.exchange([guard, lock, read, claim, keys, catalog, usage, numbers]).await?;

            let server_time = self.take_numbers(&numbers)?;
            self.observe(server_time)?;
            self.take_queues(known, &catalog, &usage)?;
            self.take_in(&lanes)?;
            let ready = self.take_in(&ready)?;
            for (number, assumed) in locks.queues {
                if let (Some(assumed), Ok(opened)) = (assumed, self.queue(number))
                    && assumed.number != opened.version.number
                {
                    return Err(Abort::Again);
                }
            }
            self.take_keys(&keys).await?;
            Ok(ready)
        })
    }

    /// Opens more queues. One that does not exist stays unknown to [`queue`](Self::queue).
    pub(crate) async fn open_queues(
        &mut self,
        numbers: impl IntoIterator<Item = i32>,
    ) -> TxnResult<()> {
        let numbers = numbers.into_iter().filter(|number| !self.queues.contains_key(number));
        let known = self.known_versions(numbers);
        if !known.is_empty() {
            let queries = self.queue_queries(&known);
            let [_, catalog, usage] = self.exchange(queries).await?;
            self.take_queues(known, &catalog, &usage)?;
        }
        Ok(())
    }

    /// Starts the transaction again with `lanes` among its first locks, unless it has them all.
    pub(crate) fn require(&mut self, lanes: impl IntoIterator<Item = LaneId>) -> TxnResult<()> {
        let missing = Vec::from_iter(lanes.into_iter().filter(|id| !self.lanes.contains_key(id)));
        self.learnt.lanes.extend(&missing);
        if missing.is_empty() { Ok(()) } else { Err(Abort::Again) }
    }

    /// Takes `count` sequence numbers, in place of any that are left.
    pub(crate) async fn reserve_sequences(&mut self, count: usize) -> TxnResult<()> {
        let numbers = self.rows(number_query(count as u64)).await?;
        self.take_numbers(&numbers).map(drop)
    }

    /// The queries that keep `owners` from changing, and read what counts against their limits.
    pub(crate) fn guard(&self, owners: Vec<i32>) -> (Query, Query) {
        let guard = query!(
            "SELECT pg_advisory_xact_lock_shared($1, owner) FROM unnest($2::int4[]) owner",
            self.store.schema.lock,
            owners.clone(),
        );
        (guard, Counts::of_usage(owners))
    }

    pub(crate) fn take_usage(&mut self, rows: &[Row]) -> TxnResult<()> {
        self.usage.read(rows)
    }

    fn known_versions(&self, numbers: impl Iterator<Item = i32>) -> BTreeMap<i32, Option<Opened>> {
        let handles = self.store.queues.lock();
        let known =
            |handle: &Arc<PgQueue>| Opened { handle: handle.clone(), version: handle.version() };
        numbers.map(|number| (number, handles.get(&number).map(known))).collect()
    }

    fn queue_queries(&self, known: &BTreeMap<i32, Option<Opened>>) -> [Option<Query>; 3] {
        if known.is_empty() {
            return [None, None, None];
        }
        let (guard, usage) = self.guard(known.keys().copied().collect());
        let catalog = query_rows!(
            "SELECT number, version, CASE WHEN version <> known THEN settings END
             FROM unnest($1::int4[], $2::int8[]) queue (number, known)
             JOIN laneq.catalog USING (number)",
            known.iter(),
            |queue| [*queue.0, queue.1.as_ref().map_or(0, |known| known.version.number)],
        );
        [guard, catalog, usage].map(Some)
    }

    fn take_queues(
        &mut self,
        mut known: BTreeMap<i32, Option<Opened>>,
        catalog: &[Row],
        usage: &[Row],
    ) -> TxnResult<()> {
        for row in catalog {
            let (number, version): (i32, i64) = (row.try_get(0)?, row.try_get(1)?);
            let opened = match known.remove(&number).flatten() {
                Some(known) if known.version.number == version => known,
                _ => self
                    .store
                    .adopt_queue(row)
                    .map(|(handle, version)| Opened { handle, version })?,
            };
            self.queues.insert(number, opened);
        }
        if !self.conn.is_lent() {
            known.into_keys().for_each(|deleted| self.store.forget_queue(deleted));
        }
        self.take_usage(usage)
    }

    /// Returns the database's time.
    fn take_numbers(&mut self, rows: &[Row]) -> TxnResult<Time> {
        let row = rows.first().ok_or_else(|| Abort::unreadable("numbers"))?;
        self.sequences = row.try_get::<_, Vec<Number>>(1)?.iter().map(|number| number.0).collect();
        Ok(row.try_get(0)?)
    }

    async fn take_keys(&mut self, rows: &[Row]) -> TxnResult<()> {
        let mut expired = Vec::new();
        for row in rows {
            let key: (i32, Fingerprint) = (row.try_get(0)?, row.try_get(1)?);
            if self.now < row.try_get::<_, Time>(3)? {
                self.keys.insert(key, row.try_get::<_, Number>(2)?.0);
            } else {
                expired.push(key);
            }
        }
        if expired.is_empty() {
            return Ok(());
        }
        // These expired keys have not been swept yet, and would conflict with the new ones.
        let delete = query_rows!(
            "DELETE FROM laneq.keys USING unnest($1::int4[], $2::uuid[]) old (queue, hash)
             WHERE owner = queue AND key = hash AND expires_at <= $3 RETURNING owner",
            expired.iter(),
            |key| [key.0, key.1],
            self.now,
        );
        for row in self.rows(delete).await? {
            self.changes.counts.subtract(row.try_get(0)?, Counter::Keys, 1);
        }
        Ok(())
    }
}

/// The first query locks each row, or makes an empty one. The second reads the rows, because only a
/// later statement is sure to see their latest state.
fn lane_queries(lanes: &BTreeSet<LaneId>, is_lent: bool) -> [Option<Query>; 2] {
    macro_rules! read {
        () => {
            "SELECT groups.* FROM unnest($1::int4[], $2::uuid[]) wanted (owner, lane)
             JOIN laneq.groups USING (owner, lane)"
        };
    }
    [
        "INSERT INTO laneq.groups (owner, lane) SELECT * FROM unnest($1::int4[], $2::uuid[])
         ON CONFLICT (owner, lane) DO UPDATE SET depth = 0 WHERE false",
        // A user's old snapshot can show a row that has since been deleted. Locking that fails.
        if is_lent { concat!(read!(), " FOR UPDATE OF groups") } else { read!() },
    ]
    .map(|sql| (!lanes.is_empty()).then(|| query_rows!(sql, lanes.iter(), |id| [id.queue, id.key])))
}

fn key_query(keys: &BTreeSet<(i32, Fingerprint)>) -> Option<Query> {
    (!keys.is_empty()).then(|| {
        query_rows!(
            "SELECT owner, key, sequence, expires_at
             FROM unnest($1::int4[], $2::uuid[]) wanted (owner, key)
             JOIN laneq.keys USING (owner, key)",
            keys.iter(),
            |key| [key.0, key.1],
        )
    })
}

/// The query for the server's time and `count` rising numbers.
pub(crate) fn number_query(count: u64) -> Query {
    query!(
        "SELECT (extract(epoch FROM clock_timestamp()) * 1e6)::int8,
                ARRAY (SELECT nextval('laneq.numbers') FROM generate_series(1, $1::int8))",
        Number(count),
    )
}
