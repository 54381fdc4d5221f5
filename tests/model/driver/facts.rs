//! Fact stores, on both sides.

use std::collections::BTreeMap;
use std::time::Duration;

use laneq::{Broker, ClaimOutcome, Error, Fact, FactConfig, FactStats, Result};

use super::translate::{Ids, refusal, time};
use super::{Checked, Driver, Name, at_once, from_end};
use crate::reference::{Answer, Done, Found, Lock, Model, Step, Ticket, end_of};

/// A store cannot list its keys, so inspection asks for these.
pub const KEYS: [&str; 5] = ["k1", "k2", "k3", "k4", "é"];

/// All that inspection shows of one fact store.
#[derive(Debug, PartialEq)]
pub struct FactView {
    pub config: FactConfig,
    pub stats: FactStats,
    pub keys: Vec<KeyView>,
}

/// The fact of one of [`KEYS`], and the lock of each recent token that owns it.
pub type KeyView = (Option<Done>, Vec<(u64, Lock)>);

pub type FactViews = BTreeMap<String, FactView>;

pub async fn of_broker(broker: &Broker, ids: &Ids) -> Result<FactViews> {
    let mut views = FactViews::new();
    for store in broker.list_fact_stores().await? {
        let mut keys = Vec::new();
        for key in KEYS {
            let mut owners = Vec::new();
            for token in ids.recent_tokens(store.name(), key) {
                match store.find_claim(key, token).await {
                    Err(Error::ClaimLost { .. }) => {}
                    claim => owners.push((token, lock(&claim?))),
                }
            }
            keys.push((store.get(key).await?.map(done), owners));
        }
        // Last, because it sweeps, which would hide a lookup that finds what has expired.
        let (config, stats) = (store.config().await?, store.stats().await?);
        views.insert(store.name().to_owned(), FactView { config, stats, keys });
    }
    Ok(views)
}

pub fn of_model(model: &Model, ids: &Ids) -> Answer<FactViews> {
    let views = model.fact_stores()?.iter().map(|(name, store)| {
        let keys = KEYS.map(|key| {
            let owns = |token| Some((token, store.lock_of(key, token).ok()?));
            (store.fact(key), ids.recent_tokens(name, key).filter_map(owns).collect())
        });
        let (config, stats) = (store.config.clone(), store.stats(model.now()));
        (name.clone(), FactView { config, stats, keys: keys.into() })
    });
    Ok(views.collect())
}

pub fn done(fact: Fact) -> Done {
    Done { result: fact.result.into(), at: time(fact.completed_at) }
}

pub fn lock(claim: &laneq::Claim) -> Lock {
    Lock { until: time(claim.deadline()), in_doubt: claim.earlier_outcome_unknown() }
}

/// Every claim of a run, so that it can be used long after it was lost. A value goes with its
/// process, and leaves the ticket.
#[derive(Default)]
pub struct Claims(pub Vec<(Ticket, Option<laneq::Claim>)>);

impl Claims {
    pub fn get(&self, back: usize) -> Option<(Ticket, Option<laneq::Claim>)> {
        Some(self.0[from_end(&self.0, back)?].clone())
    }

    /// Takes in the answer to a claim whose ticket had no token yet.
    pub fn note(&mut self, ticket: &mut Ticket, outcome: ClaimOutcome, ids: &mut Ids) -> Found {
        match outcome {
            ClaimOutcome::Claimed(claim) => {
                ticket.token = claim.token();
                ids.learn_token(ticket);
                let found = Found::Claimed(lock(&claim));
                self.0.push((ticket.clone(), Some(claim)));
                found
            }
            ClaimOutcome::InProgress { until, .. } => Found::InProgress(time(until)),
            ClaimOutcome::Completed(fact) => Found::Completed(done(fact)),
        }
    }

    pub fn note_resumed(&mut self, ticket: &Ticket, claim: laneq::Claim) -> Lock {
        assert_eq!(claim.token(), ticket.token);
        let lock = lock(&claim);
        self.0.push((ticket.clone(), Some(claim)));
        lock
    }
}

pub async fn claim(broker: Broker, ticket: Ticket, lock: Duration) -> Result<ClaimOutcome> {
    broker.fact_store(ticket.store).await?.claim(ticket.key, lock).await
}

pub async fn resume(broker: Broker, ticket: Ticket) -> Result<laneq::Claim> {
    broker.fact_store(ticket.store).await?.find_claim(ticket.key, ticket.token).await
}

pub async fn get(broker: Broker, store: Name, key: String) -> Result<Option<Done>> {
    Ok(broker.fact_store(store).await?.get(key).await?.map(done))
}

pub async fn take(claim: laneq::Claim, step: Step) -> Result<()> {
    match step {
        Step::Extend(lock) => claim.extend(lock).await,
        Step::Complete(result) => claim.complete(result).await,
        Step::Release => claim.release().await,
        Step::Abandon => claim.abandon().await,
    }
}

impl Driver {
    pub(super) fn claim(&mut self, store: Name, key: &str, lock: Duration) -> Checked {
        let mut ticket = Ticket { store, key: key.to_owned(), token: 0 };
        let real = at_once(claim(self.broker.clone(), ticket.clone(), lock));
        let real = real.map(|outcome| self.claims.note(&mut ticket, outcome, &mut self.ids));
        real.iter().for_each(|found| self.reached.note_claim(found));
        self.check(real.map_err(refusal), |model| model.claim(&ticket, lock))
    }

    pub(super) fn find_claim(&mut self, back: usize) -> Checked {
        let Some((ticket, _)) = self.claims.get(back) else { return Ok(()) };
        let real = at_once(resume(self.broker.clone(), ticket.clone()));
        let real = real.map(|claim| self.claims.note_resumed(&ticket, claim));
        self.reached.note("resumed claim", real.is_ok());
        self.check(real.map_err(refusal), |model| model.find_claim(&ticket))
    }

    pub(super) fn use_claim(&mut self, back: usize, step: &Step) -> Checked {
        let Some((ticket, Some(claim))) = self.claims.get(back) else { return Ok(()) };
        let before = lock(&claim);
        let real = at_once(take(claim.clone(), step.clone()));
        let until = match (&real, step) {
            (Ok(()), Step::Extend(length)) => end_of(self.now(), *length),
            _ => before.until,
        };
        assert_eq!(lock(&claim), Lock { until, ..before }, "what a claim knows of itself");
        if real.is_ok() {
            self.reached.note_step(step, before, self.now());
        }
        self.check(real.map_err(refusal), |model| model.use_claim(&ticket, step))
    }

    pub(super) fn inspect_facts(&mut self) {
        let real = at_once(of_broker(&self.broker, &self.ids)).map_err(refusal);
        let ids = std::mem::take(&mut self.ids);
        self.compare(&real, |model| of_model(model, &ids));
        self.ids = ids;
    }
}
