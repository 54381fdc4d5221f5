//! The process that gets killed. It has no recovery code: every start is the same.

use std::path::PathBuf;
use std::time::Duration;

use laneq::{Broker, FactConfig, Queue, QueueConfig, ReplayQuery, Worker};
use tokio::task::JoinSet;

use crate::book::Book;
use crate::events::Event;
use crate::feed::{CASH, DESKS, Desk};
use crate::producer::{PRODUCERS, Producer};
use crate::{Result, consumer};

/// The window and the lease are far shorter than the defaults, so that a short run outlasts them.
pub const WINDOW: Duration = Duration::from_millis(100);
pub const LEASE: Duration = Duration::from_millis(300);
const HISTORY: Duration = Duration::from_secs(3 * 24 * 60 * 60);

pub struct Service {
    broker: Broker,
    directory: PathBuf,
    seed: u64,
    uses_facts: bool,
}

impl Service {
    pub async fn open(directory: PathBuf, seed: u64, uses_facts: bool) -> Result<Self> {
        let broker = Broker::open(directory.join("store")).await?;
        Ok(Self { broker, directory, seed, uses_facts })
    }

    /// Sends the feed to every desk, and returns once all of it is booked.
    pub async fn trade(self) -> Result<()> {
        let config = QueueConfig::fifo()
            .dedup_window(WINDOW)
            .visibility_timeout(LEASE)
            .keep_history(HISTORY);
        let (mut queues, mut workers) = (Vec::new(), JoinSet::new());
        for desk in DESKS {
            let queue = self.broker.create_queue(desk.name, config.clone()).await?;
            workers.spawn(self.worker(&queue, desk).await?.run_until_drained());
            queues.push(queue);
        }

        let producers = (0..PRODUCERS)
            .map(|number| Producer::new(number, &self.broker, &queues, &self.directory))
            .map(|producer| producer.run(self.seed));
        for finished in JoinSet::from_iter(producers).join_all().await {
            finished?;
        }
        for queue in queues {
            queue.close().await?;
        }
        for drained in workers.join_all().await {
            drained?;
        }
        self.close().await
    }

    /// Fills an empty cash book from the history of its queue.
    ///
    /// The history has all that was acked, and so the late repeats too, which the worker skipped.
    /// The old facts would skip everything, so the replay gets a queue and a fact store of its own.
    pub async fn rebuild_cash(self) -> Result<()> {
        let config = QueueConfig::fifo().visibility_timeout(LEASE);
        let again = self.broker.create_queue("cash-again", config).await?;
        let cash = self.broker.queue(CASH.name).await?;
        Event::Replayed.report_times(cash.replay_into(ReplayQuery::new(), &again).await?);

        let report = self.worker(&again, CASH).await?.run_until_empty().await?;
        Event::SkippedInReplay.report_times(report.skipped);
        self.close().await
    }

    async fn worker(&self, queue: &Queue, desk: Desk) -> Result<Worker> {
        let book = Book::open(&self.directory, desk.name, self.seed)?;
        let worker = consumer::worker(queue.clone(), desk, book);
        if !self.uses_facts {
            return Ok(worker);
        }
        // One store for each queue: that one desk has booked a trade says nothing of the others.
        let facts = self.broker.create_fact_store(queue.name(), FactConfig::new()).await?;
        Event::ClaimLeftOpen.report_times(facts.stats().await?.unfinished);
        Ok(worker.facts(facts))
    }

    async fn close(self) -> Result<()> {
        self.broker.close().await?;
        Ok(())
    }
}
