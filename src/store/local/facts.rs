//! A fact store in this process, and the broker's list of them.

use std::sync::Arc;

use bytes::Bytes;

use super::disk::{self, FactRecorder};
use super::ledger::Ledger;
use super::registry::State;
use super::{LocalStore, Registry};
use crate::codec::Identity;
use crate::error::Result;
use crate::rules::claim::{ClaimChange, ClaimId, Pending, Standing};
use crate::rules::fingerprint::{Fingerprint, Secret};
use crate::sys::background;
use crate::sys::time::{Millis, Time};
use crate::sys::timeline::Timeline;
use crate::types::fact_config::FactConfig;
use crate::types::names::{check_fact_store_count, checked_fact_store_name, fact_store_not_found};
use crate::types::stats::FactStats;

#[derive(Clone)]
pub(crate) struct LocalFacts(pub(super) Arc<Ledger>);

impl LocalFacts {
    pub(crate) fn name(&self) -> &str {
        &self.0.name
    }

    pub(crate) fn timeline(&self) -> &Timeline {
        self.0.timeline()
    }

    pub(crate) fn secret(&self) -> Secret {
        self.0.secret()
    }

    async fn confirm<T>(&self, result: Result<T>) -> Result<T> {
        disk::confirm(self.0.recorder.as_ref().map(|recorder| &recorder.store), result).await
    }

    pub(crate) async fn claim(&self, key: Fingerprint, lock: Millis) -> Result<Standing> {
        let standing = self.0.claim(key, lock);
        let guard = self.0.guard_claim(key, &standing);
        let standing = self.confirm(standing).await?;
        guard.disarm();
        Ok(standing)
    }

    /// Makes `change`, if there is one. Returns the claim that is left, or else the one that ended.
    pub(crate) async fn change(
        &self,
        claim: ClaimId,
        change: Option<ClaimChange>,
    ) -> Result<Pending> {
        let changed = self.0.pin(claim.key, claim.token).map(|pinned| match &change {
            Some(change) => pinned.change(change),
            None => pinned.claim,
        });
        self.confirm(changed).await
    }

    pub(crate) async fn fact(&self, key: Fingerprint) -> Result<Option<(Time, Bytes)>> {
        self.confirm(self.0.fact(key)).await
    }

    pub(crate) async fn stats(&self) -> Result<FactStats> {
        self.0.stats()
    }

    pub(crate) async fn config(&self) -> Result<FactConfig> {
        self.0.config()
    }

    /// Applies what is set in a validated config, and returns the old one if that was different.
    pub(crate) async fn reconfigure(&self, given: &FactConfig) -> Result<Option<FactConfig>> {
        let (ledger, given) = (self.0.clone(), given.clone());
        let reconfigure = move || {
            let old = ledger.reconfigure(&given)?;
            ledger.sweep();
            Ok(old)
        };
        let old = background::run_if(self.0.is_large(), reconfigure).await?;
        self.confirm(Ok(old)).await
    }
}

impl LocalStore {
    /// `config` applies only if the fact store is new.
    pub(crate) async fn find_or_create_facts(
        &self,
        name: &str,
        config: &FactConfig,
    ) -> Result<LocalFacts> {
        self.registry.find_or_create_ledger(name, config).map(LocalFacts)
    }

    pub(crate) async fn fact_store(&self, name: &str) -> Result<LocalFacts> {
        let name = checked_fact_store_name(name)?;
        let ledger = self.registry.lock_open()?.ledgers.get(name).cloned();
        ledger.map(LocalFacts).ok_or_else(|| fact_store_not_found(name))
    }

    pub(crate) async fn list_fact_stores(&self) -> Result<Vec<LocalFacts>> {
        Ok(self.registry.lock_open()?.ledgers.values().cloned().map(LocalFacts).collect())
    }

    pub(crate) async fn delete_fact_store(&self, name: &str) -> Result<()> {
        let name = checked_fact_store_name(name)?;
        self.registry.check_writable()?;
        // The batch begins before the name is free, so that no crash finds two stores that have it.
        let atomic_batch = self.registry.store().map(|store| store.atomic_batch());
        let ledger = self.registry.lock_open()?.ledgers.remove(name);
        let ledger = ledger.ok_or_else(|| fact_store_not_found(name))?;
        let (is_large, contents) = (ledger.is_large(), ledger.delete());
        drop(atomic_batch);
        let free = move || {
            drop(contents);
            Ok(())
        };
        background::run_if(is_large, free).await?;
        self.confirm(Ok(())).await
    }
}

impl Registry {
    fn find_or_create_ledger(&self, name: &str, config: &FactConfig) -> Result<Arc<Ledger>> {
        let mut state = self.lock_open()?;
        if let Some(existing) = state.ledgers.get(checked_fact_store_name(name)?) {
            return Ok(existing.clone());
        }
        check_fact_store_count(name, state.ledgers.len())?;
        let config = &config.applied_to(&FactConfig::new());
        let (number, identity) = self.new_identity(&mut state, name)?;
        let recorder = self.store().map(|store| FactRecorder::new(store, number, identity.clone()));
        let ledger = self.add_ledger(&mut state, identity, config.clone(), recorder)?;
        // The lock is still held, so that this is the fact store's first record.
        if let Some(recorder) = &ledger.recorder {
            recorder.configured(config, ledger.now());
        }
        Ok(ledger)
    }

    /// Adds a fact store that was on disk. Returns `None` if its name is taken.
    pub(crate) fn restore_ledger(
        &self,
        identity: Identity,
        config: FactConfig,
        recorder: FactRecorder,
    ) -> Result<Option<Arc<Ledger>>> {
        let mut state = self.lock_open()?;
        let is_new = !state.ledgers.contains_key(&identity.name);
        is_new.then(|| self.add_ledger(&mut state, identity, config, Some(recorder))).transpose()
    }

    fn add_ledger(
        &self,
        state: &mut State,
        identity: Identity,
        config: FactConfig,
        recorder: Option<FactRecorder>,
    ) -> Result<Arc<Ledger>> {
        let (driver, tokens) = (self.driver(state)?, self.last_token.clone());
        let ledger =
            Ledger::new(identity, config, tokens, recorder, |ledger| driver.attach(ledger));
        state.ledgers.insert(ledger.name.clone(), ledger.clone());
        Ok(ledger)
    }
}
