//! Lengths of time, counted in buckets.

use std::time::Duration;

const MILLI: u64 = 1000;
const SECOND: u64 = 1000 * MILLI;
const MINUTE: u64 = 60 * SECOND;

/// The buckets' upper bounds in microseconds, closest around the usual visibility timeouts.
/// PostgreSQL stores a count under its place in this list, so a change needs a migration.
#[rustfmt::skip]
const BOUNDS: [u64; 29] = [
    100, 250, 500,
    MILLI, 2500, 5 * MILLI, 10 * MILLI, 25 * MILLI, 50 * MILLI, 100 * MILLI, 250 * MILLI, 500 * MILLI,
    SECOND, 2500 * MILLI, 5 * SECOND, 10 * SECOND, 20 * SECOND, 30 * SECOND, 45 * SECOND,
    MINUTE, 90 * SECOND, 2 * MINUTE, 3 * MINUTE, 5 * MINUTE, 10 * MINUTE, 15 * MINUTE, 30 * MINUTE,
    60 * MINUTE, 12 * 60 * MINUTE,
];

/// The number of buckets. The last bucket has no upper bound.
pub(crate) const BUCKETS: usize = BOUNDS.len() + 1;

#[inline]
pub(crate) fn bucket_of(micros: u64) -> usize {
    BOUNDS.iter().position(|&bound| micros <= bound).unwrap_or(BOUNDS.len())
}

/// How long something took, each time that it happened. The buckets run from 0.1 ms to 12 hours.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Histogram {
    pub(crate) counts: [u64; BUCKETS],
    pub(crate) total_micros: u64,
}

impl Histogram {
    pub(crate) fn record(&mut self, time: Duration) {
        let micros = u64::try_from(time.as_micros()).unwrap_or(u64::MAX);
        self.counts[bucket_of(micros)] += 1;
        self.total_micros = self.total_micros.saturating_add(micros);
    }

    /// How many times were measured.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// The sum of all the measured times.
    pub fn sum(&self) -> Duration {
        Duration::from_micros(self.total_micros)
    }

    /// The mean of the measured times, or `None` if there are none.
    pub fn mean(&self) -> Option<Duration> {
        self.total_micros.checked_div(self.count()).map(Duration::from_micros)
    }

    /// A time that at least `share` of the measurements did not exceed, where `share` is a fraction
    /// such as 0.99. It errs on the long side, by up to one bucket. It is `None` if nothing was
    /// measured.
    pub fn quantile(&self, share: f64) -> Option<Duration> {
        let count = Some(self.count()).filter(|&count| count > 0)?;
        let wanted = ((share * count as f64).ceil() as u64).clamp(1, count);
        let bucket = self.buckets().find(|&(_, within)| within >= wanted);
        Some(bucket.map_or(self.sum(), |(bound, _)| bound.min(self.sum())))
    }

    /// Each bound in rising order, with how many times did not exceed it.
    pub fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> {
        BOUNDS.iter().zip(&self.counts).scan(0, |within, (&bound, &count)| {
            *within += count;
            Some((Duration::from_micros(bound), *within))
        })
    }
}
