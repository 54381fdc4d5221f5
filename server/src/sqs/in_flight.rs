//! SQS's limit on the messages that a standard queue has in flight.

use laneq::Queue;

use super::{Code, Result};

const LIMIT: u64 = 120_000;

/// Returns how many more messages can be received, which is at least 1.
pub(super) async fn room(queue: &Queue) -> Result<u64> {
    match LIMIT.saturating_sub(queue.counts().await?.in_flight) {
        0 => Err(Code::OverLimit.fault(format!(
            "The queue has {LIMIT} messages in flight. Delete some, or let their visibility timeout end."
        ))),
        room => Ok(room),
    }
}
