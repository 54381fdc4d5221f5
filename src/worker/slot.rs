//! One of a worker's tasks: it receives, runs the handler, settles, and goes again.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio::task::yield_now;
use tokio::time::Instant;

use super::held::HeldLeases;
use super::plan::Plan;
use super::shutdown::ShutdownWatch;
use super::{Handler, Phase};
use crate::{Error, Result};

/// The longest run of jobs between two yields. The cooperative budget counts calls and not time, so
/// alone it would let 128 slow handlers go by before any timer or signal is seen.
const TIME_SLICE: Duration = Duration::from_millis(1);

pub(super) struct Slot {
    pub(super) plan: Arc<Plan>,
    pub(super) held: Arc<Mutex<HeldLeases>>,
    pub(super) phase: watch::Receiver<Phase>,
    pub(super) shutdown: Arc<ShutdownWatch>,
}

impl Slot {
    /// Ends when the worker stops, or the queue is drained.
    pub(super) async fn run(self) -> Result<()> {
        let Err(end) = match &self.plan.handler {
            Handler::Single(handler) => self.run_singly(handler).await,
            Handler::Batch(handler) => Box::pin(self.run_batches(handler)).await,
        };
        self.held.lock().await.release_waiting(&self.plan).await;
        if matches!(end, Error::Drained) { Ok(()) } else { Err(end) }
    }

    pub(super) fn is_stopping(&self) -> bool {
        // This receiver never marks a value as seen, so any change means that `Running` is over.
        self.phase.has_changed().unwrap_or(true)
    }

    pub(super) async fn reached(&self, phase: Phase) {
        // The wait fails only if the worker was dropped, which is past every phase.
        _ = self.phase.clone().wait_for(|&now| now >= phase).await;
    }

    /// Starts an attempt with up to `count` of the waiting jobs, and returns when its time is up.
    /// If they must not start, every waiting job is given back.
    pub(super) async fn start(&self, held: &mut HeldLeases, count: usize) -> Option<Instant> {
        let (count, now) = (count.min(held.waiting.len()), Instant::now());
        // Waiting leases can expire during a slow ack.
        let are_live = held.waiting.range_mut(..count).all(|lease| lease.is_live(&self.plan, now));
        if count == 0 || !are_live || self.is_stopping() {
            held.release_waiting(&self.plan).await;
            return None;
        }
        held.running.extend(held.waiting.drain(..count));
        Some(*held.stop_at.insert(now + self.plan.time_limit))
    }
}

/// A slot's turn on its thread.
pub(super) struct TimeSlice {
    pub(super) ends_at: Instant,
}

impl TimeSlice {
    pub(super) fn begin() -> Self {
        Self { ends_at: Instant::now() + TIME_SLICE }
    }

    pub(super) async fn yield_if_over(&mut self) {
        if Instant::now() >= self.ends_at {
            yield_now().await;
            *self = Self::begin();
        }
    }
}
