//! A sample of the oldest messages of a dead-letter queue.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use crate::api::queue::Queue;
use crate::error::Result;
use crate::types::group::MessageState;
use crate::types::query::PeekQuery;
use crate::types::stats::Stats;

/// A peek reads bodies, so it takes fewer messages where they are large.
const SAMPLE_BYTES: u64 = 4 << 20;
const SAMPLE: (u64, u64) = (10, 1000);

#[derive(Clone, Debug, Default)]
pub(super) struct DeadLetters {
    /// How many messages were looked at.
    pub(super) sampled: u64,
    /// The sampled dead letters that nobody has received from this queue.
    pub(super) untouched: u64,
    /// The time since the oldest untouched dead letter was moved.
    pub(super) untouched_age: Duration,
    /// The reasons of the untouched dead letters, the commonest first.
    pub(super) reasons: Vec<(Option<String>, u64)>,
    /// The time since the oldest message arrived. A message's own age would not do, because on a
    /// standard queue that counts from the original send.
    pub(super) oldest_age: Option<Duration>,
}

impl DeadLetters {
    pub(super) async fn sample(queue: &Queue, stats: &Stats, now: SystemTime) -> Result<Self> {
        let Some(mean_bytes) = stats.backlog.checked_div(stats.messages()) else {
            return Ok(Self::default());
        };
        let limit = (SAMPLE_BYTES / mean_bytes.max(1)).clamp(SAMPLE.0, SAMPLE.1);
        let mut query = PeekQuery::new().limit(limit as usize);
        // A report must not wait for a disk that has stalled.
        query.needs_bodies = false;
        let messages = queue.peek(query).await?;
        let mut sample = Self { sampled: messages.len() as u64, ..Self::default() };
        let mut reasons = BTreeMap::new();
        // A scheduled message has not arrived yet, so it has no age.
        for message in messages.iter().filter(|one| one.state() != MessageState::Scheduled) {
            let letter = message.dead_letter();
            let arrived_at = letter.map_or(message.sent_at(), |letter| letter.moved_at);
            let age = now.duration_since(arrived_at).unwrap_or_default();
            sample.oldest_age = sample.oldest_age.max(Some(age));
            if let Some(letter) = letter.filter(|l| l.receive_count == message.receive_count()) {
                sample.untouched += 1;
                sample.untouched_age = sample.untouched_age.max(age);
                *reasons.entry(letter.reason.clone()).or_insert(0) += 1;
            }
        }
        sample.reasons = reasons.into_iter().collect();
        sample.reasons.sort_by_key(|&(_, count)| Reverse(count));
        Ok(sample)
    }
}
