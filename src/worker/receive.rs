//! How a slot gets its messages: past the gate, through outages, and not after a shutdown.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use futures_lite::FutureExt;
use tokio::time::sleep;

use super::plan::Plan;
use super::slot::Slot;
use super::{Permit, Phase};
use crate::{Delivery, Error, Result};

/// The wait between two receives while the database is out of reach.
const OUTAGE_DELAY: Duration = Duration::from_secs(1);

impl Slot {
    /// Waits for messages, and returns them with the gate's permit. Returns `Drained` if the queue
    /// is drained, and also if the worker stops.
    pub(super) async fn receive(&self) -> Result<(Vec<Delivery>, Option<Permit>)> {
        loop {
            match self.unless_stopped(self.lease()).await {
                Err(cause) if cause.is_outage() => {
                    tracing::warn!(target: "laneq", %cause, "a worker waits for its database");
                    sleep(OUTAGE_DELAY).or(self.reached(Phase::Stopping)).await;
                }
                received => return received,
            }
        }
    }

    /// Drops `call` and returns `Drained` once the worker stops.
    pub(super) async fn unless_stopped<T>(
        &self,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.shutdown.caught_up().await;
        // `has_stopped` is checked first on every poll, or a message that came with the shutdown
        // would start. It is cheaper than `stopped`, which only has to wake the task.
        let has_stopped = poll_fn(|_| {
            if self.is_stopping() { Poll::Ready(Err(Error::Drained)) } else { Poll::Pending }
        });
        let stopped = async {
            self.reached(Phase::Stopping).await;
            Err(Error::Drained)
        };
        has_stopped.or(pin!(call)).or(stopped).await
    }

    async fn lease(&self) -> Result<(Vec<Delivery>, Option<Permit>)> {
        let Plan { queue, options, gate, receive_max, .. } = &*self.plan;
        let Some(gate) = gate else {
            return Ok((queue.receive_batch_with(*receive_max, options.clone()).await?, None));
        };
        // One slot passes the gate at a time, or each would take a permit for the same message.
        let mut gate = gate.lock().await;
        loop {
            queue.ready().await?;
            let permit = async { Ok(gate().await) }.or(self.drained()).await?;
            let at_once = options.clone().wait(Duration::ZERO);
            let deliveries = queue.receive_batch_with(*receive_max, at_once).await?;
            if !deliveries.is_empty() {
                return Ok((deliveries, Some(permit)));
            }
        }
    }

    async fn drained<T>(&self) -> Result<T> {
        self.plan.queue.drained().await.and(Err(Error::Drained))
    }
}
