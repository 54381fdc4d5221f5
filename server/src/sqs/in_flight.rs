//! SQS's limit on the messages that a standard queue has in flight.

use std::collections::HashMap;
use std::sync::Mutex;

use laneq::Queue;

use super::{Code, Result, lock};

const LIMIT: u64 = 120_000;
/// On a shared broker a count is a transaction. So once a queue is found to be under half of the
/// limit, this many more messages may be asked for before it is counted again.
const UNCOUNTED: u64 = 1000;

/// How many more messages each queue may be asked for without a count.
#[derive(Default)]
pub(super) struct InFlight(Mutex<HashMap<String, u64>>);

impl InFlight {
    /// Returns how many of `wanted` messages can be received, which is at least 1.
    pub(super) async fn room(&self, queue: &Queue, wanted: u64) -> Result<u64> {
        let is_shared = queue.broker().is_shared();
        if is_shared && self.spend(queue.name(), wanted) {
            return Ok(wanted);
        }
        let room = LIMIT.saturating_sub(queue.counts().await?.in_flight);
        if is_shared && room > LIMIT / 2 {
            lock(&self.0).insert(queue.name().to_owned(), UNCOUNTED);
        }
        match room {
            0 => Err(Code::OverLimit.fault(format!(
                "The queue has {LIMIT} messages in flight. Delete some, or let their visibility timeout end."
            ))),
            room => Ok(room.min(wanted)),
        }
    }

    fn spend(&self, queue: &str, wanted: u64) -> bool {
        let mut all = lock(&self.0);
        all.get_mut(queue).filter(|left| **left >= wanted).map(|left| *left -= wanted).is_some()
    }

    pub(super) fn forget(&self, queue: &str) {
        lock(&self.0).remove(queue);
    }
}
