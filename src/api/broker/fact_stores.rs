//! A broker's fact stores, by name.

use super::Broker;
use crate::api::facts::FactStore;
#[cfg(doc)]
use crate::error::Error;
use crate::error::Result;
use crate::types::fact_config::FactConfig;

/// # Fact stores
///
/// Fact stores are named by the same rules as queues. A fact store and a queue can have the same
/// name.
impl Broker {
    /// Creates a fact store. If it exists, opens it, applies only the settings that were set in
    /// `config`, and logs any change.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] for the name, a setting or one store too many, and the [common
    /// errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the store may have been created or changed. The call is safe to
    /// repeat.
    pub async fn create_fact_store(
        &self,
        name: impl AsRef<str>,
        config: FactConfig,
    ) -> Result<FactStore> {
        config.validate()?;
        let name = name.as_ref();
        let facts = dispatch!(self.backend(), async |store| store.find_or_create_facts(name, &config)
            => |facts| FactStore::new(facts, self))?;
        if let Some(old) = dispatch!(&facts.backend, async |facts| facts.reconfigure(&config))? {
            let new = config.applied_to(&old);
            tracing::info!(target: "laneq", fact_store = ?name, ?old, ?new, "reconfigured");
        }
        Ok(facts)
    }

    /// Looks up a fact store, and changes nothing.
    ///
    /// # Errors
    ///
    /// [`Error::FactStoreNotFound`], [`Error::Invalid`] for the name, and the [common
    /// errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future changes nothing.
    pub async fn fact_store(&self, name: impl AsRef<str>) -> Result<FactStore> {
        dispatch!(self.backend(), async |store| store.fact_store(name.as_ref())
            => |facts| FactStore::new(facts, self))
    }

    /// Every fact store, in the order of their names.
    ///
    /// # Errors
    ///
    /// Only the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future changes nothing.
    pub async fn list_fact_stores(&self) -> Result<Vec<FactStore>> {
        dispatch!(self.backend(), async |store| store.list_fact_stores()
            => |all| all.into_iter().map(|facts| FactStore::new(facts, self)).collect())
    }

    /// Deletes a fact store, so that all its work can be done again. Its handles and claims get
    /// [`Error::FactStoreDeleted`].
    ///
    /// # Errors
    ///
    /// [`Error::FactStoreNotFound`], [`Error::Invalid`] for the name, and the [common
    /// errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the change happens wholly or not at all.
    pub async fn delete_fact_store(&self, name: impl AsRef<str>) -> Result<()> {
        dispatch!(self.backend(), async |store| store.delete_fact_store(name.as_ref()))
    }
}
