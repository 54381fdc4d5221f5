//! A broker's fact stores, by name.

use std::sync::Arc;

use super::registry::State;
use super::{Broker, Registry};
use crate::background;
use crate::durable::{FactRecorder, Identity};
use crate::error::Result;
use crate::facts::{FactConfig, FactStore, Ledger};
use crate::names::{check_fact_store_count, checked_fact_store_name, fact_store_not_found};

/// # Fact stores
///
/// Their names follow the rules of queue names, and are apart from them.
impl Broker {
    /// Creates a fact store. If it exists, opens it, applies only the settings that were set in
    /// `config`, and logs any change.
    pub async fn create_fact_store(
        &self,
        name: impl AsRef<str>,
        config: FactConfig,
    ) -> Result<FactStore> {
        config.validate()?;
        let name = name.as_ref();
        let log_change = |old: FactConfig| {
            let new = config.applied_to(&old);
            tracing::info!(target: "laneq", fact_store = ?name, ?old, ?new, "reconfigured");
        };
        let registry = in_process!(self.home(), |store| async {
            let facts = store.find_or_create_facts(name, &config).await?;
            facts.reconfigure(&config).await?.map(log_change);
            Ok(FactStore::shared(facts, self))
        });
        let ledger = registry.find_or_create_ledger(name, &config)?;
        let (changed, given) = (ledger.clone(), config.clone());
        let reconfigure = move || changed.reconfigure(&given).inspect(|_| changed.sweep());
        background::run_if(ledger.is_large(), reconfigure).await?.map(log_change);
        self.confirm(Ok(FactStore::new(ledger, self.clone()))).await
    }

    /// Looks up a fact store, and changes nothing.
    pub async fn fact_store(&self, name: impl AsRef<str>) -> Result<FactStore> {
        let name = checked_fact_store_name(name.as_ref())?;
        let registry = in_process!(self.home(), |store| async {
            Ok(FactStore::shared(store.fact_store(name).await?, self))
        });
        let ledger = registry.lock_open()?.ledgers.get(name).cloned();
        Ok(FactStore::new(ledger.ok_or_else(|| fact_store_not_found(name))?, self.clone()))
    }

    /// Every fact store, in the order of their names.
    pub async fn list_fact_stores(&self) -> Result<Vec<FactStore>> {
        let registry = in_process!(self.home(), |store| async {
            let all = store.list_fact_stores().await?.into_iter();
            Ok(all.map(|facts| FactStore::shared(facts, self)).collect())
        });
        let ledgers = registry.lock_open()?.ledgers.clone();
        Ok(ledgers.into_values().map(|ledger| FactStore::new(ledger, self.clone())).collect())
    }

    /// Deletes a fact store, so that all its work can be done again. Its handles and claims get
    /// [`Error::FactStoreDeleted`](crate::Error::FactStoreDeleted).
    pub async fn delete_fact_store(&self, name: impl AsRef<str>) -> Result<()> {
        let name = checked_fact_store_name(name.as_ref())?;
        let registry = in_process!(self.home(), |store| store.delete_fact_store(name));
        registry.check_writable()?;
        // From before the name is free, so that no crash finds two stores that have it.
        let together = registry.store().map(|store| store.together());
        let ledger = registry.lock_open()?.ledgers.remove(name);
        let ledger = ledger.ok_or_else(|| fact_store_not_found(name))?;
        let (is_large, contents) = (ledger.is_large(), ledger.delete());
        drop(together);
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
        let ledger = self.add_ledger(&mut state, (identity, config.clone()), recorder)?;
        // With the lock held, so that nothing of the store is recorded before it.
        ledger.recorder.as_ref().inspect(|recorder| recorder.configured(config, ledger.now()));
        Ok(ledger)
    }

    /// Adds a fact store that was on disk. `None` if there is one of that name.
    pub(crate) fn restore_ledger(
        &self,
        saved: (Identity, FactConfig),
        recorder: FactRecorder,
    ) -> Option<Arc<Ledger>> {
        let mut state = self.lock_open().ok()?;
        let is_new = !state.ledgers.contains_key(&saved.0.name);
        is_new.then(|| self.add_ledger(&mut state, saved, Some(recorder)).ok())?
    }

    fn add_ledger(
        &self,
        state: &mut State,
        saved: (Identity, FactConfig),
        recorder: Option<FactRecorder>,
    ) -> Result<Arc<Ledger>> {
        let (driver, tokens) = (self.driver(state)?, self.last_token.clone());
        let ledger = Ledger::new(saved, tokens, recorder, |ledger| driver.attach(ledger));
        state.ledgers.insert(ledger.name.clone(), ledger.clone());
        Ok(ledger)
    }
}
