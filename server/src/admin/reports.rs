//! Reuses reports, since each reads every group of its queues.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use laneq::{Broker, Report};
use tokio::sync::Mutex;

/// A report is reused for this many times as long as it took to make. So all open consoles together
/// take about a tenth of one core.
const REUSE_FACTOR: u32 = 10;

#[derive(Default)]
pub(super) struct Reports {
    /// The latest report on each queue, and under `None` on the whole broker.
    latest: Mutex<HashMap<Option<String>, Arc<Slot>>>,
    changes: AtomicU64,
}

/// It stays locked while its report is made, so that other clients wait for that one.
type Slot = Mutex<Option<CachedReport>>;

struct CachedReport {
    report: Arc<Report>,
    began: Instant,
    took: Duration,
    changes: u64,
}

impl CachedReport {
    fn is_recent(&self) -> bool {
        self.began.elapsed() < REUSE_FACTOR * self.took
    }
}

impl Reports {
    /// Marks the cached report as out of date, so that a client sees its own change.
    pub(super) fn note_change(&self) {
        self.changes.fetch_add(1, SeqCst);
    }

    /// Returns a report that was begun after this call, or if it may be `recent`, shortly before.
    pub(super) async fn get(
        &self,
        broker: &Broker,
        queue: Option<&str>,
        recent: bool,
    ) -> laneq::Result<Arc<Report>> {
        let (asked, changes) = (Instant::now(), self.changes.load(SeqCst));
        let is_usable = |cached: &&CachedReport| {
            cached.began > asked || (recent && cached.changes >= changes && cached.is_recent())
        };
        let slot = self.slot(queue).await;
        let mut latest = slot.lock().await;
        if let Some(cached) = latest.as_ref().filter(is_usable) {
            return Ok(cached.report.clone());
        }
        let (began, changes) = (Instant::now(), self.changes.load(SeqCst));
        let report = Arc::new(match queue {
            Some(name) => broker.queue(name).await?.report().await?,
            None => broker.report().await?,
        });
        *latest =
            Some(CachedReport { report: report.clone(), began, took: began.elapsed(), changes });
        Ok(report)
    }

    async fn slot(&self, queue: Option<&str>) -> Arc<Slot> {
        let mut slots = self.latest.lock().await;
        slots.retain(|_, slot| {
            Arc::get_mut(slot)
                .is_none_or(|idle| idle.get_mut().as_ref().is_some_and(CachedReport::is_recent))
        });
        slots.entry(queue.map(str::to_owned)).or_default().clone()
    }
}
