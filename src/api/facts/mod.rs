//! The fact store: a record of work done, by the user's idempotency key.

mod claim;

use std::fmt;
use std::time::{Duration, SystemTime};

pub use self::claim::{Claim, ClaimOutcome, Fact};
use super::broker::Broker;
#[cfg(doc)]
use crate::error::Error;
use crate::error::Result;
use crate::limits::{self, check_name};
use crate::rules::claim::{ClaimId, Standing};
use crate::rules::fingerprint::Fingerprint;
use crate::store::AnyFacts;
use crate::sys::time::{Millis, Time};
use crate::types::fact_config::FactConfig;
use crate::types::stats::FactStats;

/// A record of which work has been done, so that it is done once however often it is asked for.
///
/// It needs no queue. Clones share it, and keep its broker alive. Keys are kept as 128-bit keyed
/// hashes, so they cannot be listed, and a long one costs no more than a short one.
///
/// ```
/// # use std::time::Duration;
/// use laneq::{Broker, ClaimOutcome, FactConfig};
///
/// # laneq::blocking::wait(async {
/// let charges = Broker::memory().create_fact_store("charges", FactConfig::new()).await?;
/// for _retry in 0..2 {
///     let receipt = match charges.claim("order-91", Duration::from_secs(30)).await? {
///         ClaimOutcome::Claimed(claim) => {
///             // Charge the card here.
///             claim.complete("receipt 7").await?;
///             "receipt 7".into()
///         }
///         ClaimOutcome::InProgress { .. } => continue,
///         ClaimOutcome::Completed(fact) => fact.result,
///     };
///     assert_eq!(receipt, "receipt 7");
/// }
/// # Ok::<(), laneq::Error>(()) }).unwrap();
/// ```
///
/// On disk every answer is stored before it is given, so no crash forgets that an attempt began,
/// except a power cut under [`sync_every`](crate::BrokerBuilder::sync_every).
/// Opening a store ends the claims of the last run with their outcomes unknown, unless it
/// [keeps leases](crate::BrokerBuilder::keep_leases).
///
/// # Errors
///
/// Beside the errors that it names, a call on a fact store or a [`Claim`] can fail with
/// [`Error::FactStoreDeleted`], or with one of the [broker's common errors](Broker#errors).
#[derive(Clone)]
pub struct FactStore {
    pub(crate) backend: AnyFacts,
    pub(crate) broker: Broker,
}

impl FactStore {
    pub(crate) fn new(backend: impl Into<AnyFacts>, broker: &Broker) -> Self {
        Self { backend: backend.into(), broker: broker.clone() }
    }

    fn to_wall(&self, time: Time) -> SystemTime {
        dispatch!(&self.backend, |facts| facts.timeline()).to_wall(time)
    }

    fn fingerprint(&self, key: &str) -> Result<Fingerprint> {
        check_name("fact key", key, limits::FACT_KEY_BYTES)?;
        let secret = dispatch!(&self.backend, |facts| facts.secret());
        Ok(secret.fingerprint(key.as_bytes()))
    }

    /// The broker that holds the fact store.
    pub fn broker(&self) -> &Broker {
        &self.broker
    }

    /// The store's name.
    pub fn name(&self) -> &str {
        dispatch!(&self.backend, |facts| facts.name())
    }

    /// Locks `key` for `lock`, unless its work is done or somebody else has it locked.
    ///
    /// A key is any UTF-8 up to [`FACT_KEY_BYTES`](crate::limits::FACT_KEY_BYTES).
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] for the key or the lock, [`Error::Full`] for a new key at the store's
    /// limit or on a full disk, and the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future releases a key that it has locked.
    pub async fn claim(&self, key: impl AsRef<str>, lock: Duration) -> Result<ClaimOutcome> {
        let (key, lock) = (self.fingerprint(key.as_ref())?, Millis::checked("lock", lock)?);
        let standing = dispatch!(&self.backend, async |facts| facts.claim(key, lock))?;
        Ok(match standing {
            Standing::Claimed(claim) => ClaimOutcome::Claimed(Claim::new(self, key, claim)),
            Standing::InProgress(until) => ClaimOutcome::InProgress { until: self.to_wall(until) },
            Standing::Completed(time, result) => {
                ClaimOutcome::Completed(Fact::new(self, time, result))
            }
        })
    }

    /// Looks up the claim with this [`token`](Claim::token), for an owner that could not keep the
    /// value.
    ///
    /// # Errors
    ///
    /// [`Error::ClaimLost`] if the token is not that of the key's owner, [`Error::Invalid`] for the
    /// key, and the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future changes nothing.
    pub async fn find_claim(&self, key: impl AsRef<str>, token: u64) -> Result<Claim> {
        let key = self.fingerprint(key.as_ref())?;
        let claim =
            dispatch!(&self.backend, async |facts| facts.change(ClaimId { key, token }, None));
        Ok(Claim::new(self, key, claim?))
    }

    /// The fact, if the key's work is done. It claims nothing.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] for the key, and the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future changes nothing.
    pub async fn get(&self, key: impl AsRef<str>) -> Result<Option<Fact>> {
        let key = self.fingerprint(key.as_ref())?;
        let found = dispatch!(&self.backend, async |facts| facts.fact(key));
        Ok(found?.map(|(time, result)| Fact::new(self, time, result)))
    }

    /// What the store holds.
    ///
    /// # Errors
    ///
    /// Only the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future changes nothing.
    pub async fn stats(&self) -> Result<FactStats> {
        dispatch!(&self.backend, async |facts| facts.stats())
    }

    /// The current settings. [`Broker::create_fact_store`] changes them.
    ///
    /// # Errors
    ///
    /// Only the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future changes nothing.
    pub async fn config(&self) -> Result<FactConfig> {
        dispatch!(&self.backend, async |facts| facts.config())
    }
}

impl fmt::Debug for FactStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FactStore").field("name", &self.name()).finish()
    }
}
