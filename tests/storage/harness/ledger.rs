//! Steady traffic that remembers what it was told, and checks a reopened store against that.

use laneq::{Message, QueueConfig, Result};

use super::{Store, large, message};

/// So many wait behind the one that is acked.
const BACKLOG: usize = 2;

/// `A0` to `A{sent}` have been sent, and those below `acked` acked. `Z0` is older, and stays.
#[derive(Clone, Debug, Default)]
pub struct Ledger {
    has_begun: bool,
    sent: usize,
    acked: usize,
    in_doubt: Option<Change>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Change {
    Send,
    Ack,
}

fn numbered(number: usize) -> Message {
    [large, message][number % 2](&format!("A{number}"))
}

impl Ledger {
    /// Makes the queue and `Z0`. It can be repeated after a failure.
    pub fn begin(&mut self, store: &Store) -> Result<()> {
        let jobs = store.run(store.broker.create_queue("jobs", QueueConfig::fifo()))?;
        store.run(jobs.pause_group("Z"))?;
        store.run(jobs.send(large("Z0")))?;
        self.has_begun = true;
        Ok(())
    }

    /// Sends one message, or acks one.
    pub fn turn(&mut self, store: &Store) -> Result<()> {
        let jobs = store.run(store.broker.queue("jobs"))?;
        if self.sent - self.acked > BACKLOG {
            let delivery = store.run(jobs.try_receive())?.expect("group A is stuck");
            self.in_doubt = Some(Change::Ack);
            store.run(delivery.ack())?;
            self.acked += 1;
        } else {
            self.in_doubt = Some(Change::Send);
            store.run(jobs.send(numbered(self.sent)))?;
            self.sent += 1;
        }
        self.in_doubt = None;
        Ok(())
    }

    pub fn turns(&mut self, store: &Store, count: usize) -> Result<()> {
        (0..count).try_for_each(|_| self.turn(store))
    }

    fn names(&self) -> Vec<String> {
        let names = (self.acked..self.sent).map(|number| format!("A{number}"));
        ["Z0".to_owned()].into_iter().chain(names).collect()
    }

    /// Says what is wrong with `store`, if anything. What it sees is in doubt no longer.
    pub fn check(&mut self, store: &Store) -> Result<(), String> {
        if !self.has_begun {
            self.begin(store).map_err(|error| error.to_string())?;
        }
        let jobs = store.run(store.broker.queue("jobs")).map_err(|error| error.to_string())?;
        let found = store.names();
        match self.in_doubt.take().filter(|_| found != self.names()) {
            Some(Change::Send) => self.sent += 1,
            Some(Change::Ack) => self.acked += 1,
            None => {}
        }
        if found != self.names() {
            return Err(format!("it holds {found:?}, and should hold {:?}", self.names()));
        }
        let keys = store.ok(jobs.stats()).window_keys;
        if keys != self.sent as u64 + 1 {
            return Err(format!("it has {keys} keys for {} sends", self.sent + 1));
        }
        let retries = store.ok(jobs.send_batch((0..self.sent).map(numbered))).all_ok().unwrap();
        match retries.iter().position(|retry| !retry.is_duplicate()) {
            Some(number) => Err(format!("the key of A{number} is lost")),
            None => Ok(()),
        }
    }
}
