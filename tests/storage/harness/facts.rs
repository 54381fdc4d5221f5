//! Short forms for the fact store `work`, and for histories.

use laneq::{Claim, ClaimOutcome, FactConfig, FactStore, ReplayQuery, Replayed};

use super::messages::name_in;
use super::{Store, secs};

impl Store {
    #[track_caller]
    pub fn create_work(&self, config: FactConfig) -> FactStore {
        self.ok(self.broker.create_fact_store("work", config))
    }

    #[track_caller]
    pub fn work(&self) -> FactStore {
        self.ok(self.broker.fact_store("work"))
    }

    /// Locks a key, which must be free, for an hour.
    #[track_caller]
    pub fn claim(&self, key: &str) -> Claim {
        match self.ok(self.work().claim(key, secs(3600))) {
            ClaimOutcome::Claimed(claim) => claim,
            other => panic!("{key} is not free: {other:?}"),
        }
    }

    #[track_caller]
    pub fn complete(&self, key: &str, result: &str) {
        self.ok(self.claim(key).complete(result.to_owned()));
    }

    /// `None` unless the key's work is done.
    #[track_caller]
    pub fn result(&self, key: &str) -> Option<String> {
        let fact = self.ok(self.work().get(key))?;
        Some(String::from_utf8(fact.result.into()).unwrap())
    }

    #[track_caller]
    pub fn replay(&self, queue: &str) -> Vec<Replayed> {
        let mut replay = self.ok(self.queue(queue).replay(ReplayQuery::new()));
        Vec::from_iter(std::iter::from_fn(|| self.run(replay.next())).map(Result::unwrap))
    }

    /// The names in a queue's history.
    #[track_caller]
    pub fn history_of(&self, queue: &str) -> Vec<String> {
        self.replay(queue).iter().map(|message| name_in(message.body())).collect()
    }
}
