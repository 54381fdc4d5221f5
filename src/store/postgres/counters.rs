//! Counters that many transactions change at once. Each adds a row of its own, so none waits for
//! another. A counter with a negative number is a watermark, which keeps a maximum and not a sum.

use std::collections::BTreeMap;

use super::database::{Fields, Param, Query, TxnResult};
use crate::rules::counters::{Counter, Tally, Watermark, Watermarks};
use crate::types::histogram::{Histogram, bucket_of};
use crate::types::stats::Totals;

/// The number of the handling time's first bucket.
const FIRST_BUCKET: i16 = 100;

/// The counters that limits apply to, in the order of their columns.
const USAGE: [Counter; 3] = [Counter::Bytes, Counter::Keys, Counter::HistoryBytes];

fn number_of_mark(mark: usize) -> i16 {
    -1 - mark as i16
}

/// Values of counters, or changes to them, by owner.
#[derive(Default)]
pub(super) struct Counts(BTreeMap<(i32, i16), i64>);

impl Counts {
    /// Takes in what the routine `usage_of` has found.
    pub(super) fn read_usage(&mut self, records: Vec<Fields<'_>>) -> TxnResult<()> {
        for mut record in records {
            let owner = record.take()?;
            for counter in USAGE {
                let amount: Option<i64> = record.take()?;
                self.0.insert((owner, counter as i16), amount.unwrap_or(0));
            }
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
            "UPDATE laneq.counters
             SET amounts = ARRAY (SELECT CASE WHEN counter = ANY ($2) THEN 0 ELSE amount END
                                  FROM unnest(counters, amounts) change (counter, amount))
             WHERE owner = $1 AND counters && $2",
            owner,
            watermarks
        )
    }

    /// Drops the changes that cancel out, and returns the owners of the rest.
    pub(super) fn changed_owners(&mut self) -> Vec<i32> {
        self.0.retain(|_, amount| *amount != 0);
        let mut owners = Vec::from_iter(self.0.keys().map(|&(owner, _)| owner));
        owners.dedup();
        owners
    }

    /// The last parameters of the routine `write`.
    pub(super) fn into_params(mut self) -> impl Iterator<Item = Param> {
        let (owners, mut end) = (self.changed_owners(), 0);
        let params = columns!(owners.iter().copied(), |owner| [
            owner,
            {
                end += self.0.range((owner, i16::MIN)..=(owner, i16::MAX)).count() as i32;
                end
            },
            self.get(owner, USAGE[0]),
            self.get(owner, USAGE[1]),
            self.get(owner, USAGE[2]),
        ]);
        params.into_iter().chain(columns!(self.0.iter(), |count| [count.0.1, *count.1]))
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
