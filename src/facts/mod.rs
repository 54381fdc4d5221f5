//! The fact store: a record of work done, by the user's idempotency key.

mod claim;
mod config;
mod ledger;
mod page;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::claim::check_result;
pub use self::claim::{Claim, ClaimOutcome, Fact};
pub use self::config::FactConfig;
pub(crate) use self::ledger::Ledger;
use self::ledger::Standing;
pub(crate) use self::page::{Expired, Pending};
use crate::broker::Broker;
use crate::error::Result;
use crate::time::Span;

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
#[derive(Clone)]
pub struct FactStore {
    ledger: Arc<Ledger>,
    pub(crate) broker: Broker,
}

impl FactStore {
    pub(crate) fn new(ledger: Arc<Ledger>, broker: Broker) -> Self {
        Self { ledger, broker }
    }

    /// The store's name.
    pub fn name(&self) -> &str {
        &self.ledger.name
    }

    /// Locks `key` for `lock`, unless its work is done or somebody else has it locked.
    ///
    /// A key is any UTF-8 up to [`FACT_KEY_BYTES`](crate::limits::FACT_KEY_BYTES). At the store's
    /// limit, a new key is refused with [`Error::Full`](crate::Error::Full). Dropping the future
    /// releases a key that it has locked.
    pub async fn claim(&self, key: impl AsRef<str>, lock: Duration) -> Result<ClaimOutcome> {
        let key = self.ledger.fingerprint(key.as_ref())?;
        let standing = self.ledger.claim(key, Span::checked("lock", lock)?);
        let unseen = self.ledger.unseen(key, &standing);
        let standing = self.confirm(standing).await?;
        unseen.hand_over();
        Ok(match standing {
            Standing::Claimed(claim) => ClaimOutcome::Claimed(Claim::new(self, key, claim)),
            Standing::InProgress(until) => ClaimOutcome::InProgress { until: until.to_system() },
            Standing::Completed(time, result) => ClaimOutcome::Completed(Fact::new(time, result)),
        })
    }

    /// The claim with this [`token`](Claim::token) again, for an owner that could not keep the
    /// value. It fails with [`Error::ClaimLost`](crate::Error::ClaimLost) if that is not the owner's.
    pub async fn resume_claim(&self, key: impl AsRef<str>, token: u64) -> Result<Claim> {
        let key = self.ledger.fingerprint(key.as_ref())?;
        let claim = self.ledger.pin(key, token).map(|pinned| pinned.claim);
        Ok(Claim::new(self, key, self.confirm(claim).await?))
    }

    /// The fact, if the key's work is done. It claims nothing.
    pub async fn get(&self, key: impl AsRef<str>) -> Result<Option<Fact>> {
        let found = self.ledger.fact(self.ledger.fingerprint(key.as_ref())?);
        Ok(self.confirm(found).await?.map(|(time, result)| Fact::new(time, result)))
    }

    /// What the store holds.
    pub async fn stats(&self) -> Result<FactStats> {
        self.ledger.stats()
    }

    /// The current settings. [`Broker::create_fact_store`] changes them.
    pub async fn config(&self) -> Result<FactConfig> {
        self.ledger.config()
    }

    async fn confirm<T>(&self, result: Result<T>) -> Result<T> {
        self.broker.confirm(result).await
    }
}

impl fmt::Debug for FactStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FactStore").field("name", &self.name()).finish()
    }
}

/// What a [`FactStore`] holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FactStats {
    /// Keys whose work is done.
    pub completed: u64,
    /// Keys that are locked.
    pub in_progress: u64,
    /// Keys whose lock has ended with the outcome unknown.
    pub unfinished: u64,
    /// What counts against [`FactConfig::max_bytes`].
    pub bytes: u64,
}
