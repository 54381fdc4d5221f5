//! Counters that many connections change at once. Each connection adds to rows of its own. A
//! counter with a negative number is a watermark, which keeps a maximum and not a sum.

use std::collections::BTreeMap;

use tokio_postgres::Row;

use super::database::{Query, TxnResult};
use crate::rules::counters::{Counter, Tally, Watermark, Watermarks};
use crate::types::histogram::{Histogram, bucket_of};
use crate::types::stats::Totals;

/// The number of the handling time's first bucket.
const FIRST_BUCKET: i16 = 100;

fn number_of_mark(mark: usize) -> i16 {
    -1 - mark as i16
}

/// Values of counters, or changes to them, by owner.
#[derive(Default)]
pub(super) struct Counts(BTreeMap<(i32, i16), i64>);

impl Counts {
    /// Reads the counters of `owners` that limits apply to.
    pub(super) fn of_usage(owners: Vec<i32>) -> Query {
        query!(
            "SELECT owner, counter, sum(amount)::int8 FROM laneq.counters
             WHERE owner = ANY ($1) AND counter BETWEEN 0 AND $2 GROUP BY owner, counter",
            owners,
            Counter::HistoryBytes as i16,
        )
    }

    /// Takes in the rows of [`of_usage`](Self::of_usage).
    pub(super) fn read(&mut self, rows: &[Row]) -> TxnResult<()> {
        for row in rows {
            self.0.insert((row.try_get(0)?, row.try_get(1)?), row.try_get(2)?);
        }
        Ok(())
    }

    pub(super) fn of(owner: i32, counters: Vec<i16>, amounts: Vec<i64>) -> Self {
        Self(counters.into_iter().map(|counter| (owner, counter)).zip(amounts).collect())
    }

    pub(super) fn get(&self, owner: i32, counter: Counter) -> i64 {
        self.0.get(&(owner, counter as i16)).copied().unwrap_or(0)
    }

    pub(super) fn add(&mut self, owner: i32, counter: Counter, amount: u64) {
        *self.0.entry((owner, counter as i16)).or_default() += amount.cast_signed();
    }

    pub(super) fn subtract(&mut self, owner: i32, counter: Counter, amount: u64) {
        *self.0.entry((owner, counter as i16)).or_default() -= amount.cast_signed();
    }

    pub(super) fn handling_time(&self, owner: i32) -> Histogram {
        Histogram {
            counts: std::array::from_fn(|bucket| self.at(owner, FIRST_BUCKET + bucket as i16)),
            total_micros: self.value(owner, Counter::HandlingMicros),
        }
    }

    pub(super) fn tally(&mut self, owner: i32) -> impl Tally {
        OwnerCounts { counts: self, owner }
    }

    pub(super) fn watermarks(&self, owner: i32) -> Watermarks {
        Watermarks(std::array::from_fn(|mark| self.at(owner, number_of_mark(mark))))
    }

    pub(super) fn clear_watermarks(owner: i32) -> Query {
        let watermarks = Watermark::OF_LEASES.map(|mark| number_of_mark(mark as usize)).to_vec();
        query!(
            "DELETE FROM laneq.counters WHERE owner = $1 AND counter = ANY ($2)",
            owner,
            watermarks
        )
    }

    /// Adds these changes to the rows of the connection that runs it.
    pub(super) fn write(mut self) -> Option<Query> {
        self.0.retain(|_, amount| *amount != 0);
        (!self.0.is_empty()).then(|| {
            query_rows!(
                "INSERT INTO laneq.counters AS old (owner, counter, amount, backend)
                 SELECT *, pg_backend_pid() FROM unnest($1::int4[], $2::int2[], $3::int8[])
                 ON CONFLICT (owner, counter, backend)
                 DO UPDATE SET amount = CASE WHEN old.counter < 0
                     THEN greatest(old.amount, excluded.amount) ELSE old.amount + excluded.amount END",
                self.0.iter(),
                |count| [count.0.0, count.0.1, *count.1],
            )
        })
    }

    /// Moves the rows of connections that have ended into those of the one that runs it.
    pub(super) fn fold() -> Query {
        query!(
            "WITH ended AS (
                 DELETE FROM laneq.counters WHERE ctid = ANY (ARRAY (
                     SELECT ctid FROM laneq.counters
                     WHERE backend <> ALL (ARRAY (SELECT pid FROM pg_stat_activity))
                     LIMIT 10000 FOR UPDATE SKIP LOCKED))
                 RETURNING owner, counter, amount)
             INSERT INTO laneq.counters AS old (owner, counter, amount, backend)
             SELECT owner, counter, CASE WHEN counter < 0 THEN max(amount) ELSE sum(amount) END,
                    pg_backend_pid()
             FROM ended JOIN laneq.catalog ON number = owner GROUP BY owner, counter
             ON CONFLICT (owner, counter, backend)
             DO UPDATE SET amount = CASE WHEN old.counter < 0
                 THEN greatest(old.amount, excluded.amount) ELSE old.amount + excluded.amount END"
        )
    }

    pub(super) fn value(&self, owner: i32, counter: Counter) -> u64 {
        self.at(owner, counter as i16)
    }

    fn at(&self, owner: i32, number: i16) -> u64 {
        self.0.get(&(owner, number)).map_or(0, |&amount| amount.max(0).cast_unsigned())
    }

    pub(super) fn totals(&self, owner: i32) -> Totals {
        Totals::from_counters(|counter| self.value(owner, counter))
    }
}

struct OwnerCounts<'a> {
    counts: &'a mut Counts,
    owner: i32,
}

impl OwnerCounts<'_> {
    fn amount(&mut self, number: i16) -> &mut i64 {
        self.counts.0.entry((self.owner, number)).or_default()
    }
}

impl Tally for OwnerCounts<'_> {
    fn count(&mut self, counter: Counter) {
        self.counts.add(self.owner, counter, 1);
    }

    fn time_handling(&mut self, micros: u64) {
        self.counts.add(self.owner, Counter::HandlingMicros, micros);
        *self.amount(FIRST_BUCKET + bucket_of(micros) as i16) += 1;
    }

    fn raise(&mut self, mark: Watermark, micros: u64) {
        let highest = self.amount(number_of_mark(mark as usize));
        *highest = micros.cast_signed().max(*highest);
    }
}
