//! `ReceiveRequestAttemptId`: a retried receive gets the same messages again.
//!
//! Each answer is a fact that lists its handles and their deadlines. A lease that no longer has that
//! deadline was deleted, changed or has expired. A fact cannot be changed, so the answers to one ID
//! are numbered, and the first ends them all when it expires.

use std::sync::Arc;
use std::time::Duration;

use laneq::{ClaimOutcome, Delivery, Error, Queue};

use super::handle::Handle;
use super::receive::Leased;
use super::{Result, Service, epoch_millis};

pub(super) const MEMORY: Duration = Duration::from_secs(5 * 60);
/// Above any SDK's retries. A client that gives one ID to all its receives gets plain ones after it.
const ANSWERS: usize = 16;

pub(super) struct Attempt<'a> {
    service: &'a Arc<Service>,
    queue: &'a Queue,
    first_key: String,
}

impl<'a> Attempt<'a> {
    pub(super) fn new(service: &'a Arc<Service>, queue: &'a Queue, id: &str) -> Self {
        Self { service, queue, first_key: format!("Attempt {id} {}", queue.name()) }
    }

    /// Repeats the last answer, with its leases restarted, or else awaits `receive`.
    pub(super) async fn repeat_or(
        self,
        receive: impl Future<Output = Result<Vec<Leased>>>,
        timeout: Duration,
    ) -> Result<Vec<Leased>> {
        let Some((free_key, last)) = self.last_answer().await? else { return receive.await };
        let leased = match self.repeat(&last, timeout).await {
            Ok(leased) if !leased.is_empty() => leased,
            Ok(_) | Err(Error::LeaseLost { .. } | Error::Invalid { .. }) => receive.await?,
            Err(error) => return Err(error.into()),
        };
        if !leased.is_empty() {
            self.record(free_key, &leased).await;
        }
        Ok(leased)
    }

    /// With the key for the next. `None` if there is no room for one.
    async fn last_answer(&self) -> Result<Option<(String, String)>> {
        let (mut key, mut last, mut began) = (self.first_key.clone(), String::new(), None);
        for number in 1..=ANSWERS {
            let Some(fact) = self.service.recent.get(&key).await? else {
                return Ok(Some((key, last)));
            };
            let began = *began.get_or_insert(epoch_millis(fact.completed_at));
            last = String::from_utf8_lossy(&fact.result).into_owned();
            key = format!("{number} {began} {}", self.first_key);
        }
        Ok(None)
    }

    /// Empty if anything has changed.
    async fn repeat(&self, answer: &str, timeout: Duration) -> laneq::Result<Vec<Leased>> {
        let mut leased = Vec::new();
        for line in answer.lines() {
            let text = line.split(' ').next().unwrap_or_default();
            let Ok(handle) = text.parse::<Handle>() else { return Ok(Vec::new()) };
            let delivery = self.queue.resume_delivery(&handle.receipt).await?;
            if describe(&delivery, text).trim_end() != line {
                return Ok(Vec::new());
            }
            leased.push((delivery, text.to_owned()));
        }
        let deliveries = Vec::from_iter(leased.iter().map(|(delivery, _)| delivery));
        self.queue.extend_batch(deliveries, timeout).await?.all_ok()?;
        Ok(leased)
    }

    /// On a task of its own, since a client that hangs up now is the one that will retry.
    async fn record(&self, key: String, leased: &[Leased]) {
        let answer =
            String::from_iter(leased.iter().map(|(delivery, handle)| describe(delivery, handle)));
        let facts = self.service.recent.clone();
        let recording = self.service.tasks.spawn(async move {
            match facts.claim(key, Duration::ZERO).await? {
                ClaimOutcome::Claimed(claim) => claim.complete(answer).await,
                _answered_at_the_same_time => Ok(()),
            }
        });
        // The messages are leased, so the client is better off with them than with an error.
        if let Ok(Err(error)) = recording.await {
            tracing::warn!(%error, "a receive attempt could not be recorded");
        }
    }
}

fn describe(delivery: &Delivery, handle: &str) -> String {
    format!("{handle} {}\n", delivery.deadline().map_or(0, epoch_millis))
}
