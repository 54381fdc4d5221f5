//! `ReceiveRequestAttemptId`: a retried receive gets the same messages again.
//!
//! Each answer is a fact that lists its handles and their deadlines. A lease that no longer has that
//! deadline was deleted, changed or has expired. A fact cannot be changed, so the answers to one ID
//! are numbered, and the first ends them all when it expires.
//!
//! Requests with the same ID run one at a time, because a retry often arrives while its original
//! still waits.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use laneq::{ClaimOutcome, Error, FactStore, Queue};
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};

use super::receive::{Leased, ReceiveParams};
use super::settle::parse_handle;
use super::{Result, Service, epoch_millis, lock};

pub(super) const RETENTION: Duration = Duration::from_secs(5 * 60);
/// The most answers that are recorded for one ID, which is more than any SDK's retries. Further
/// receives with that ID are treated as if they had none.
const ANSWERS: usize = 16;
/// A lease begins when its commit ends, and a store does not record a shift of up to this much. So
/// after a restart a deadline can be that much earlier than the one that was answered.
const UNRECORDED_MILLIS: u64 = 100;

/// A mutex for each attempt ID that is in use.
#[derive(Default)]
pub(super) struct AttemptLocks(Mutex<HashMap<String, Weak<AsyncMutex<()>>>>);

impl AttemptLocks {
    fn mutex(&self, key: &str) -> Arc<AsyncMutex<()>> {
        let mut mutexes = lock(&self.0);
        mutexes.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
            // Unused entries are removed only when the map would grow, which takes constant time on
            // average.
            if mutexes.len() == mutexes.capacity() {
                mutexes.retain(|_, mutex| mutex.strong_count() > 0);
                let in_use = mutexes.len();
                mutexes.reserve(in_use);
            }
            let mutex = Arc::default();
            mutexes.insert(key.to_owned(), Arc::downgrade(&mutex));
            mutex
        })
    }
}

impl Service {
    /// Repeats the last answer to `id`, with its leases restarted, or else receives.
    pub(super) async fn receive_as_attempt(
        &self,
        queue: &Queue,
        id: &str,
        mut params: ReceiveParams<'_>,
    ) -> Result<Vec<Leased>> {
        let first_key = format!("Attempt {id} {}", queue.name());
        let asked_at = self.monotonic_time()?;
        let guard = self.attempt_locks.mutex(&first_key).lock_owned().await;
        let waited = self.monotonic_time()?.saturating_sub(asked_at);
        params.wait = params.wait.saturating_sub(waited);
        let Some(attempt) = Attempt::next(&self.recent, &first_key, guard).await? else {
            return self.receive(queue, params).await;
        };

        // A change of leases and its record must both happen even if the client hangs up, because
        // that client will retry.
        let attempt = Arc::new(attempt);
        if !attempt.last_answer.is_empty() {
            let messages = attempt.last_answer.lines().count();
            params.reservation.add_largest(messages, &queue.config().await?).await;
            let repeat = attempt.clone().repeat(queue.clone(), params.timeout);
            if let Some(leased) = self.uninterrupted(repeat).await? {
                return Ok(leased);
            }
            params.reservation.release();
        }
        let leased = self.receive(queue, params).await?;
        if leased.is_empty() {
            return Ok(leased);
        }
        self.uninterrupted(async move { Ok(attempt.record(leased).await) }).await
    }
}

struct Attempt {
    facts: FactStore,
    last_answer: String,
    key: String,
    _guard: OwnedMutexGuard<()>,
}

impl Attempt {
    /// Finds the last answer and the key for the next. Returns `None` if the ID has used all its
    /// answers.
    async fn next(
        facts: &FactStore,
        first_key: &str,
        guard: OwnedMutexGuard<()>,
    ) -> Result<Option<Self>> {
        let (mut key, mut last_answer, mut began) = (first_key.to_owned(), String::new(), None);
        for number in 1..=ANSWERS {
            let Some(fact) = facts.get(&key).await? else {
                return Ok(Some(Self { facts: facts.clone(), last_answer, key, _guard: guard }));
            };
            let began = *began.get_or_insert(epoch_millis(fact.completed_at));
            last_answer = String::from_utf8_lossy(&fact.result).into_owned();
            key = format!("{number} {began} {first_key}");
        }
        Ok(None)
    }

    /// Repeats the last answer. Returns `None` if any of its leases has changed or ended.
    async fn repeat(
        self: Arc<Self>,
        queue: Queue,
        timeout: Duration,
    ) -> Result<Option<Vec<Leased>>> {
        match self.restart_leases(&queue, timeout).await {
            Ok(Some(leased)) => Ok(Some(self.record(leased).await)),
            Ok(None) | Err(Error::LeaseLost { .. } | Error::Invalid { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    async fn restart_leases(
        &self,
        queue: &Queue,
        timeout: Duration,
    ) -> laneq::Result<Option<Vec<Leased>>> {
        let mut leased = Vec::new();
        for line in self.last_answer.lines() {
            let Some((text, answered)) = line.split_once(' ') else { return Ok(None) };
            let Ok(receipt) = parse_handle(text) else { return Ok(None) };
            let delivery = queue.find_delivery(&receipt).await?;
            let deadline = delivery.deadline().map_or(0, epoch_millis);
            if !answered.parse().is_ok_and(|answered| is_unchanged(answered, deadline)) {
                return Ok(None);
            }
            leased.push((delivery, receipt));
        }
        let deliveries = Vec::from_iter(leased.iter().map(|(delivery, _)| delivery));
        queue.extend_batch(deliveries, timeout).await?.all_ok()?;
        Ok(Some(leased))
    }

    /// Records an answer. A failure is only logged, because the messages are leased already and the
    /// client should get them.
    async fn record(&self, leased: Vec<Leased>) -> Vec<Leased> {
        let answer = String::from_iter(leased.iter().map(describe));
        let recorded = match self.facts.claim(&self.key, Duration::ZERO).await {
            Ok(ClaimOutcome::Claimed(claim)) => claim.complete(answer).await,
            // Unless the claim failed, another server has answered this attempt.
            other => other.map(drop),
        };
        if let Err(error) = recorded {
            tracing::warn!(%error, "a receive attempt could not be recorded");
        }
        leased
    }
}

fn describe((delivery, receipt): &Leased) -> String {
    format!("{receipt} {}\n", delivery.deadline().map_or(0, epoch_millis))
}

/// Whether a lease that now ends at `deadline` is still the one that was `answered`.
fn is_unchanged(answered: u64, deadline: u64) -> bool {
    answered.checked_sub(deadline).is_some_and(|earlier| earlier <= UNRECORDED_MILLIS)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_deadline_that_a_restart_has_brought_forward_is_no_change() {
        let verdicts = [899, 900, 999, 1000, 1001].map(|now| super::is_unchanged(1000, now));
        assert_eq!(verdicts, [false, true, true, true, false]);
    }
}
