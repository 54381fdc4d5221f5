//! SQS's limit on the messages that a standard queue has in flight.
//!
//! Counting them visits every message. So the totals give an estimate, which is too high by the
//! leases that ended in other ways, and only a queue that seems to be at the limit is counted.

use std::collections::HashMap;
use std::time::Duration;

use laneq::{Queue, Totals};
use tokio::sync::Mutex;

use super::{Code, Result, off_thread};

const LIMIT: u64 = 120_000;
const RECOUNT_AFTER: Duration = Duration::from_secs(1);

/// The last count of each queue that has needed one.
#[derive(Default)]
pub(super) struct InFlight(Mutex<HashMap<String, Count>>);

struct Count {
    at: Duration,
    in_flight: u64,
    totals: Totals,
}

impl Count {
    fn estimate(&self, now: &Totals) -> u64 {
        let ended = |totals: &Totals| totals.acked + totals.leases_expired;
        let added = self.in_flight + now.received + ended(&self.totals);
        added.saturating_sub(self.totals.received + ended(now))
    }
}

impl InFlight {
    /// Returns how many more messages can be received, which is at least 1 and may be an
    /// underestimate.
    pub(super) async fn room(&self, queue: &Queue) -> Result<u64> {
        let totals = queue.totals().await?;
        let at_most = (totals.recovered + totals.received).saturating_sub(totals.acked);
        if at_most < LIMIT {
            return Ok(LIMIT - at_most);
        }
        let (mut counts, now) = (self.0.lock().await, queue.broker().monotonic_time()?);
        let estimate = counts.get(queue.name()).and_then(|last| {
            let (estimate, is_recent) = (last.estimate(&totals), now < last.at + RECOUNT_AFTER);
            (estimate < LIMIT || (is_recent && last.in_flight >= LIMIT)).then_some(estimate)
        });
        let in_flight = match estimate {
            Some(estimate) => estimate,
            None => {
                let counted = queue.clone();
                let stats = off_thread(async move { counted.stats().await }).await?;
                let count = Count { at: now, in_flight: stats.in_flight, totals: stats.totals };
                counts.insert(queue.name().to_owned(), count);
                stats.in_flight
            }
        };
        if in_flight < LIMIT {
            return Ok(LIMIT - in_flight);
        }
        Err(Code::OverLimit.fault(format!(
            "The queue has {LIMIT} messages in flight. Delete some, or let their visibility timeout end."
        )))
    }

    /// Drops a queue's count, which a purge or a deletion has made wrong.
    pub(super) async fn forget(&self, queue: &str) {
        self.0.lock().await.remove(queue);
    }
}
