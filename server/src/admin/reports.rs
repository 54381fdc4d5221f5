//! Makes one report at a time, since each reads every group.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use laneq::{Broker, Report};
use tokio::sync::Mutex;

use crate::background::off_thread;

/// A report is reused for this many times as long as it took to make. So all open consoles together
/// take about a tenth of one core.
const REUSE_FACTOR: u32 = 10;

#[derive(Default)]
pub(super) struct Reports {
    latest: Arc<Mutex<Option<CachedReport>>>,
    changes: AtomicU64,
}

struct CachedReport {
    report: Arc<Report>,
    began: Instant,
    took: Duration,
    changes: u64,
}

impl Reports {
    /// Marks the cached report as out of date, so that a client sees its own change.
    pub(super) fn note_change(&self) {
        self.changes.fetch_add(1, SeqCst);
    }

    /// Returns a report that was begun after this call.
    pub(super) async fn fresh(&self, broker: &Broker) -> laneq::Result<Arc<Report>> {
        let asked = Instant::now();
        self.get(broker, |cached| cached.began > asked).await
    }

    pub(super) async fn recent(&self, broker: &Broker) -> laneq::Result<Arc<Report>> {
        let changes = self.changes.load(SeqCst);
        self.get(broker, |cached| {
            cached.changes >= changes && cached.began.elapsed() < REUSE_FACTOR * cached.took
        })
        .await
    }

    async fn get(
        &self,
        broker: &Broker,
        is_usable: impl FnOnce(&CachedReport) -> bool,
    ) -> laneq::Result<Arc<Report>> {
        // The guard moves to the thread that makes the report, so that a second report cannot begin
        // if this client hangs up.
        let mut latest = self.latest.clone().lock_owned().await;
        if let Some(cached) = latest.as_ref().filter(|cached| is_usable(cached)) {
            return Ok(cached.report.clone());
        }
        let (broker, changes) = (broker.clone(), self.changes.load(SeqCst));
        off_thread(async move {
            let began = Instant::now();
            let report = Arc::new(broker.report().await?);
            *latest = Some(CachedReport {
                report: report.clone(),
                began,
                took: began.elapsed(),
                changes,
            });
            Ok(report)
        })
        .await
    }
}
