//! A broker and its clock, made afresh for each case.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use laneq::{FactConfig, ManualClock, QueueConfig};

use super::Call;
use super::checks::{Outcome, check_accounts};
use super::handles::{Broker, FactStore, Queue, Transaction};
use super::runs::Runs;
use super::stores::{Crash, Store};
use super::waiting::Waiting;

/// Real time, which only a case that hangs ever uses up.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Fixture {
    pub(super) runs: Arc<Runs>,
    clock: ManualClock,
    keeps_leases: Cell<bool>,
}

/// Runs one case, and then checks that every queue can account for every message.
///
/// It is not generic, or the runtime would be compiled once for every case.
pub fn run(store: Box<dyn Store>, case: fn(&Fixture) -> Call<'_, Outcome>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let (clock, reopens) = (ManualClock::new(), store.reopens_between_steps());
        let runs = Runs::new(store, &clock);
        let fixture = Fixture { runs, clock, keeps_leases: Cell::new(false) };
        tokio::select! {
            // The timeout first, or its wake-up would stand in for one that the queue lost.
            biased;
            () = tokio::time::sleep(PATIENCE) => panic!("the case hangs"),
            outcome = case(&fixture) => outcome.unwrap_or_else(|failure| panic!("{failure}")),
        }
        assert_eq!(fixture.runs.state().reopenings > 0, reopens, "whether the broker was reopened");
        for (name, stats) in fixture.broker().close().await.unwrap().queues {
            check_accounts(&name, &stats);
        }
    });
}

impl Fixture {
    /// Cuts the power, and starts a new broker. The case's handles then lead to that one.
    pub fn cut_power(&self) {
        self.runs.crash(Crash::PowerCut, self.keeps_leases.get());
    }

    /// As `cut_power`, but only the process dies.
    pub fn kill_process(&self) {
        self.runs.crash(Crash::Kill, self.keeps_leases.get());
    }

    /// Whether the brokers that start after a crash keep the leases. At first they do not.
    pub fn keep_leases(&self, keep: bool) {
        self.keeps_leases.set(keep);
    }

    pub fn broker(&self) -> Broker {
        Broker(self.runs.clone())
    }

    /// Creates the queue `jobs`.
    pub fn queue(&self, config: QueueConfig) -> Call<'_, laneq::Result<Queue>> {
        Box::pin(async move { self.broker().create_queue("jobs", config).await })
    }

    /// Creates `jobs`, and `dead`, to which `jobs` moves a message after `attempts` failures.
    pub fn with_dead_letters(&self, attempts: u32) -> Call<'_, laneq::Result<(Queue, Queue)>> {
        Box::pin(async move {
            let dead = self.broker().create_queue("dead", QueueConfig::fifo()).await?;
            Ok((self.queue(QueueConfig::fifo().dead_letter_after(attempts, "dead")).await?, dead))
        })
    }

    /// Creates the fact store `work`.
    pub fn facts(&self, config: FactConfig) -> Call<'_, laneq::Result<FactStore>> {
        Box::pin(async move { self.broker().create_fact_store("work", config).await })
    }

    pub fn transaction<'a>(&self) -> Transaction<'a> {
        Transaction::new(self.broker())
    }

    pub fn now(&self) -> SystemTime {
        self.clock.now()
    }

    /// Moves the clock on, and lets the store act on what became due.
    pub fn advance(&self, by: Duration) -> Call<'_, ()> {
        Box::pin(async move {
            let _step = self.runs.step();
            self.clock.advance(by);
            self.runs.quiesce().await;
        })
    }

    /// Sets the wall clock, with no time passing.
    pub fn set_clock(&self, time: SystemTime) {
        self.clock.set(time);
    }

    /// Starts a call that must wait, and fails if it does not.
    pub async fn waiting<'a, T>(&'a self, call: impl Future<Output = T> + 'a) -> Waiting<'a, T> {
        let mut waiting = Waiting::new(&self.runs, call);
        assert!(waiting.still_waits().await, "the call returned without waiting");
        waiting
    }
}
