//! A broker and its clock, made afresh for each case.

use std::cell::RefCell;
use std::time::{Duration, SystemTime};

use laneq::{Broker, ManualClock, Queue, QueueConfig, Stats};

use super::checks::Outcome;
use super::stores::{Step, Store};
use super::waiting::Waiting;

/// Real time, which only a case that hangs ever uses up.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Fixture {
    store: Box<dyn Store>,
    clock: ManualClock,
    broker: RefCell<Option<Broker>>,
}

/// Runs one case, and then checks that every queue can account for every message.
///
/// It is not generic, or the runtime would be compiled once for every case.
pub fn run(store: Box<dyn Store>, case: fn(&Fixture) -> Step<'_, Outcome>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let fixture = Fixture { store, clock: ManualClock::new(), broker: RefCell::default() };
        fixture.open().await;
        tokio::select! {
            // The timeout first, or its wake-up would stand in for one that the queue lost.
            biased;
            () = tokio::time::sleep(PATIENCE) => panic!("the case hangs"),
            outcome = case(&fixture) => outcome.unwrap_or_else(|failure| panic!("{failure}")),
        }
        for (name, stats) in fixture.broker().close().await.unwrap().queues {
            check_accounts(&name, &stats);
        }
    });
}

fn check_accounts(name: &str, stats: &Stats) {
    let totals = &stats.totals;
    let moved = totals.dead_lettered + totals.redriven;
    let left = totals.acked + moved + totals.purged + totals.expired_by_retention;
    assert_eq!(
        totals.recovered + totals.sent,
        left + stats.messages(),
        "{name} lost count of messages: {stats:#?}"
    );
    assert_eq!(stats.backlog == 0, stats.messages() == 0, "{name} lost count of bytes: {stats:#?}");
}

impl Fixture {
    async fn open(&self) {
        let broker = self.store.open(Broker::builder().clock(&self.clock)).await;
        self.broker.replace(Some(broker));
    }

    /// Cuts the power, and returns the queue `jobs` of the broker that starts afterwards.
    pub async fn reopen(&self) -> laneq::Result<Queue> {
        self.store.crash(self.broker.take().unwrap()).await;
        self.open().await;
        self.broker().queue("jobs").await
    }

    pub fn broker(&self) -> Broker {
        self.broker.borrow().clone().unwrap()
    }

    /// Creates the queue `jobs`.
    pub async fn queue(&self, config: QueueConfig) -> laneq::Result<Queue> {
        self.broker().create_queue("jobs", config).await
    }

    /// Creates `jobs`, and `dead`, to which `jobs` moves a message after `attempts` failures.
    pub async fn with_dead_letters(&self, attempts: u32) -> laneq::Result<(Queue, Queue)> {
        let dead = self.broker().create_queue("dead", QueueConfig::fifo()).await?;
        Ok((self.queue(QueueConfig::fifo().dead_letter_after(attempts, "dead")).await?, dead))
    }

    pub fn now(&self) -> SystemTime {
        self.clock.now()
    }

    /// Moves the clock on, and lets the store act on what became due.
    pub async fn advance(&self, by: Duration) {
        self.clock.advance(by);
        self.store.quiesce().await;
    }

    /// Starts a call that must wait, and fails if it does not.
    pub async fn waiting<'a, T>(&'a self, call: impl Future<Output = T> + 'a) -> Waiting<'a, T> {
        let mut waiting = Waiting::new(&*self.store, call);
        assert!(waiting.still_waits().await, "the call returned without waiting");
        waiting
    }
}
