//! Runs a worker's slots: starts them, has their leases extended, and shuts them down.

use std::future::pending;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::FutureExt;
use tokio::sync::{Mutex, watch};
use tokio::task::{JoinError, JoinSet};
use tokio::time::sleep;
use tracing::Instrument;

use super::hand::Hand;
use super::slot::Slot;
use super::{Phase, Plan, WorkerReport};
use crate::Result;

/// So that a lease that is revoked is noticed soon, however long it is.
const RENEWAL_PERIOD_MAX: Duration = Duration::from_secs(10);
/// The first and the longest wait between two looks at whether the queue is empty.
const EMPTY_WAITS: (Duration, Duration) = (Duration::from_millis(5), Duration::from_secs(1));

type Hands = Arc<[Arc<Mutex<Hand>>]>;

/// Dropping it drops every handler, and leaves the leases to run out.
pub(super) struct Supervisor {
    plan: Arc<Plan>,
    hands: Hands,
    phase: watch::Sender<Phase>,
    slots: JoinSet<Result<()>>,
    chores: JoinSet<()>,
}

impl Supervisor {
    pub(super) fn start(plan: Plan, concurrency: usize) -> Self {
        let (plan, (phase, first_phase)) = (Arc::new(plan), watch::channel(Phase::Running));
        let hands = Hands::from_iter((0..concurrency).map(|_| Arc::new(Mutex::new(Hand::new()))));
        let slots = hands.iter().cloned().map(|hand| {
            Slot { plan: plan.clone(), hand, phase: first_phase.clone() }.run().in_current_span()
        });
        let (slots, mut chores) = (JoinSet::from_iter(slots), JoinSet::new());
        chores.spawn(keep_renewing(plan.clone(), hands.clone()));
        Self { plan, hands, phase, slots, chores }
    }

    /// Goes on until `shutdown`, the first error, or the end of the queue.
    pub(super) async fn run(mut self, shutdown: impl Future<Output = ()>) -> Result<WorkerReport> {
        let mut outcome = Ok(());
        // No slot ends by itself unless all are about to, or something has failed.
        let first_end = async { outcome = self.slots.join_next().await.map_or(Ok(()), unwind) };
        first_end.or(shutdown).await;

        self.phase.send_replace(Phase::Stopping);
        for hand in self.hands.iter() {
            let (hand, plan) = (hand.clone(), self.plan.clone());
            self.chores.spawn(async move { hand.lock().await.release_prefetched(&plan).await });
        }
        let (phase, grace) = (self.phase.clone(), self.plan.grace);
        self.chores.spawn(async move {
            sleep(grace).await;
            phase.send_replace(Phase::Aborting);
        });
        while let Some(ended) = self.slots.join_next().await {
            outcome = outcome.and(unwind(ended));
        }
        let mut report = WorkerReport::default();
        for hand in self.hands.iter() {
            report += hand.lock().await.report.clone();
        }
        // So that no handle to the broker outlives the call, and keeps its directory locked.
        self.chores.shutdown().await;
        outcome.map(|()| report)
    }

    /// Ready once the queue has no messages outside held groups.
    pub(super) fn emptied(&self) -> impl Future<Output = ()> + use<> {
        let (queue, hands) = (self.plan.queue.clone(), self.hands.clone());
        let is_idle = |hand: &Arc<Mutex<Hand>>| hand.try_lock().is_ok_and(|h| h.running.is_none());
        async move {
            let mut wait = EMPTY_WAITS.0;
            loop {
                sleep(wait).await;
                if !hands.iter().all(is_idle) {
                    wait = EMPTY_WAITS.0;
                    continue;
                }
                wait = (wait * 2).min(EMPTY_WAITS.1);
                // The slots report any error.
                let (Ok(before), Ok(stats)) = (queue.totals().await, queue.stats().await) else {
                    return pending().await;
                };
                // Groups are read one by one, so a message that arrived meanwhile can be missed.
                let is_stuck = stats.messages() == 0 || stats.groups == stats.held_groups;
                if is_stuck && stats.totals.sent == before.sent {
                    return;
                }
            }
        }
    }
}

/// A handler's panic is caught, so this one is the gate's, and its owner should see it.
fn unwind(ended: Result<Result<()>, JoinError>) -> Result<()> {
    ended
        .unwrap_or_else(|error| error.try_into_panic().map_or(Ok(()), |panic| resume_unwind(panic)))
}

/// No job needs a timer of its own, so one that ends between two rounds costs nothing here.
async fn keep_renewing(plan: Arc<Plan>, hands: Hands) {
    let mut renewals = JoinSet::new();
    loop {
        sleep((plan.lease / 3).min(RENEWAL_PERIOD_MAX)).await;
        while renewals.try_join_next().is_some() {}
        for hand in hands.iter() {
            if !hand.try_lock().is_ok_and(|hand| hand.running.is_none()) {
                // Side by side, so that on disk they share a sync.
                let (hand, plan) = (hand.clone(), plan.clone());
                renewals.spawn(async move { hand.lock().await.renew(&plan).await });
            }
        }
    }
}
