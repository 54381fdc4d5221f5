//! Gathers a batch: one that is not full waits until its oldest message is as old as the linger.
//!
//! The wait counts from the send, not from the receive. Otherwise a backlog in a few groups, whose
//! heads can never fill a batch, would be worked off at one batch for each linger.

use std::time::{Duration, SystemTime};

use tokio::sync::Mutex;

use super::Permit;
use super::slot::Slot;
use crate::{Delivery, Queue, Result};

pub(super) struct Linger {
    length: Duration,
    /// The queue's delay, during which no message could have joined a batch.
    delay: Duration,
    /// One slot gathers heads at a time, or each would get a part of the same stream.
    turn: Mutex<()>,
}

impl Linger {
    pub(super) fn new(length: Duration, delay: Duration) -> Self {
        Self { length, delay, turn: Mutex::new(()) }
    }

    /// How much longer a message may wait for others, on the broker's clock.
    fn time_left(&self, queue: &Queue, sent_at: Option<SystemTime>) -> Option<Duration> {
        // A message from before a step of the wall clock may seem to come from the future, and must
        // not wait for that.
        let age = queue.broker().now().ok()?.duration_since(sent_at?);
        let age = age.unwrap_or_else(|ahead| ahead.duration());
        self.length.checked_sub(age.saturating_sub(self.delay)).filter(|left| !left.is_zero())
    }
}

impl Slot {
    /// Makes the next batch the slot's waiting jobs, and returns the gate's permit. There may be
    /// none, and then the caller gathers again.
    pub(super) async fn gather(&self) -> Result<Option<Permit>> {
        match &self.plan.linger {
            Some(linger) if self.plan.takes_runs => self.gather_run(linger).await,
            Some(linger) => self.gather_heads(linger).await,
            None => {
                let (deliveries, permit) = self.receive().await?;
                self.held.lock().await.add(&self.plan, deliveries);
                Ok(permit)
            }
        }
    }

    /// A group yields nothing while its head is leased, so a short run lingers in the queue. It is
    /// given back for the time that it has left, and whoever receives it then gets what has come.
    async fn gather_run(&self, linger: &Linger) -> Result<Option<Permit>> {
        let (run, permit) = self.receive().await?;
        let is_short = run.len() < self.plan.receive_max;
        let left = is_short.then(|| linger.time_left(&self.plan.queue, oldest(&run))).flatten();
        let mut held = self.held.lock().await;
        held.add(&self.plan, run);
        if let Some(left) = left {
            held.release_waiting_for(&self.plan, left).await;
        }
        Ok(permit)
    }

    async fn gather_heads(&self, linger: &Linger) -> Result<Option<Permit>> {
        let (plan, _turn) = (&*self.plan, linger.turn.lock().await);
        let (mut heads, permit) = self.receive().await?;
        let (mut room, mut sent_at) = (plan.receive_max, None);
        while !heads.is_empty() {
            room -= heads.len();
            sent_at = sent_at.into_iter().chain(oldest(&heads)).min();
            self.held.lock().await.add(plan, heads);
            let left = (room > 0).then(|| linger.time_left(&plan.queue, sent_at)).flatten();
            let Some(left) = left else { break };
            let more = plan.queue.receive_batch_with(room, plan.options.clone().wait(left));
            heads = match self.unless_stopped(more).await {
                Err(cause) if cause.is_outage() => break,
                received => received?,
            };
        }
        Ok(permit)
    }
}

fn oldest(deliveries: &[Delivery]) -> Option<SystemTime> {
    deliveries.iter().map(|delivery| delivery.sent_at()).min()
}
