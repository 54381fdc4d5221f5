//! The stand-in for a broker.

use std::sync::Arc;
use std::time::SystemTime;

use laneq::{CloseReport, QueueConfig, Report, Result};

use super::Queue;
use crate::harness::Call;
use crate::harness::runs::{Runs, Step};

pub struct Broker(pub(in crate::harness) Arc<Runs>);

impl Broker {
    pub(super) fn step(&self) -> (Step, laneq::Broker) {
        (self.0.step(), self.0.state().broker.clone())
    }

    fn adopt(&self, first: laneq::Queue) -> Queue {
        let mut state = self.0.state();
        let slot = state.queues.entry(first.name().to_owned()).or_default().clone();
        Queue { runs: self.0.clone(), slot, first, run: state.run }
    }

    pub fn create_queue(
        &self,
        name: impl AsRef<str>,
        config: QueueConfig,
    ) -> Call<'_, Result<Queue>> {
        self.create_named(name.as_ref().to_owned(), config)
    }

    fn create_named(&self, name: String, config: QueueConfig) -> Call<'_, Result<Queue>> {
        Box::pin(async move {
            let (_step, broker) = self.step();
            Ok(self.adopt(broker.create_queue(name, config).await?))
        })
    }

    pub fn queue<'a>(&'a self, name: &'a str) -> Call<'a, Result<Queue>> {
        Box::pin(async move {
            let (_step, broker) = self.step();
            Ok(self.adopt(broker.queue(name).await?))
        })
    }

    pub fn list_queues(&self) -> Call<'_, Result<Vec<Queue>>> {
        Box::pin(async move {
            let (_step, broker) = self.step();
            Ok(broker.list_queues().await?.into_iter().map(|queue| self.adopt(queue)).collect())
        })
    }

    pub fn delete_queue<'a>(&'a self, name: &'a str) -> Call<'a, Result<()>> {
        Box::pin(async move {
            let (_step, broker) = self.step();
            broker.delete_queue(name).await?;
            self.0.state().queues.remove(name);
            Ok(())
        })
    }

    /// It is no step, because a reopening would forget the times and the recent trouble.
    pub fn report(&self) -> Call<'_, Result<Report>> {
        Box::pin(async move {
            self.0.quiesce().await;
            let broker = self.0.state().broker.clone();
            broker.report().await
        })
    }

    pub fn now(&self) -> Result<SystemTime> {
        self.step().1.now()
    }

    pub fn sync(&self) -> Call<'_, Result<()>> {
        Box::pin(async move {
            let (_step, broker) = self.step();
            broker.sync().await
        })
    }

    pub fn close(&self) -> Call<'_, Result<CloseReport>> {
        Box::pin(async move {
            let (_step, broker) = self.step();
            self.0.state().closed = true;
            let mut report = broker.close().await?;
            for (name, stats) in &mut report.queues {
                let slot = self.0.state().queues[name].clone();
                stats.totals = slot.lock().unwrap().with_earlier(stats.totals.clone());
            }
            Ok(report)
        })
    }
}
