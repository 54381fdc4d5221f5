//! The right to do a piece of work, and what a claim can find instead.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use crossbeam_utils::atomic::AtomicCell;

use super::FactStore;
#[cfg(doc)]
use crate::error::Error;
use crate::error::Result;
use crate::rules::claim::{ClaimChange, ClaimId, Pending, check_result};
use crate::rules::fingerprint::Fingerprint;
use crate::sys::time::{Millis, Time};

/// What [`FactStore::claim`] found. There will never be a fourth case.
#[derive(Debug)]
#[must_use = "a claim that is dropped keeps its key locked until it expires"]
pub enum ClaimOutcome {
    /// The work is yours to do.
    Claimed(Claim),
    /// Another claim has the key locked.
    #[non_exhaustive]
    InProgress {
        /// When that lock ends, unless it is extended.
        until: SystemTime,
    },
    /// The work has been done.
    Completed(Fact),
}

/// The record that a piece of work was done.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fact {
    /// The result that the work was completed with, which may be empty.
    pub result: Bytes,
    /// When the work was completed, to the millisecond.
    pub completed_at: SystemTime,
}

impl Fact {
    pub(super) fn new(store: &FactStore, completed_at: Time, result: Bytes) -> Self {
        Self { result, completed_at: store.to_wall(completed_at) }
    }
}

/// The ownership of a key. Clones share it.
///
/// Once its lock has expired, another claim can take the key over. Until one does, this is still
/// the owner, so work that finishes late is recorded and not repeated. From then on, every call
/// fails with [`Error::ClaimLost`] and changes nothing. Dropping it leaves the lock to expire.
///
/// ```
/// # use std::time::Duration;
/// # use laneq::{Broker, ClaimOutcome, FactConfig};
/// # laneq::blocking::wait(async {
/// # let charges = Broker::memory().create_fact_store("charges", FactConfig::new()).await?;
/// if let ClaimOutcome::Claimed(claim) = charges.claim("order-91", Duration::from_secs(30)).await? {
///     // Charge the card here.
///     claim.complete("receipt 7").await?;
/// }
/// # Ok::<(), laneq::Error>(()) }).unwrap();
/// ```
#[derive(Clone)]
#[must_use = "complete or release it, or its key stays locked until it expires"]
pub struct Claim(Arc<Shared>);

struct Shared {
    store: FactStore,
    key: Fingerprint,
    token: u64,
    in_doubt: bool,
    until: AtomicCell<Time>,
}

impl Claim {
    pub(super) fn new(store: &FactStore, key: Fingerprint, claim: Pending) -> Self {
        let Pending { token, until, in_doubt, .. } = claim;
        Self(Arc::new(Shared { store: store.clone(), key, token, in_doubt, until: until.into() }))
    }

    /// A fencing token: higher than that of every earlier claim in this broker, and on disk, in
    /// its earlier runs. Give it to the system that the work changes, so that it can refuse a
    /// former owner that is still running.
    pub fn token(&self) -> u64 {
        self.0.token
    }

    /// Whether an earlier owner abandoned the key or let its lock expire, so that the work may have
    /// been done in whole or in part. Check before doing it again.
    pub fn earlier_outcome_unknown(&self) -> bool {
        self.0.in_doubt
    }

    /// When the lock ends.
    pub fn deadline(&self) -> SystemTime {
        self.0.store.to_wall(self.0.until.load())
    }

    /// Makes the lock end `lock` from now.
    ///
    /// # Errors
    ///
    /// [`Error::ClaimLost`] if the claim no longer owns its key, [`Error::Invalid`] for the lock,
    /// and the [common errors](FactStore#errors).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the change happens wholly or not at all.
    /// [`deadline`](Self::deadline) may then not show it.
    pub async fn extend(&self, lock: Duration) -> Result<()> {
        let lock = Millis::checked("lock", lock)?;
        self.change(ClaimChange::Extend(lock)).await.map(|left| self.0.until.store(left.until))
    }

    /// Records that the work is done. Later claims get `result`, which may be empty.
    ///
    /// # Errors
    ///
    /// [`Error::ClaimLost`] if the claim no longer owns its key, [`Error::Invalid`] for a result
    /// over the [limit](crate::limits::FACT_RESULT_BYTES), and the [common
    /// errors](FactStore#errors).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the change happens wholly or not at all.
    pub async fn complete(&self, result: impl Into<Bytes>) -> Result<()> {
        let result = result.into();
        check_result(&result)?;
        self.change(ClaimChange::Complete(result)).await.map(drop)
    }

    /// Frees the key, because this attempt did not do the work. If the outcome of an earlier
    /// attempt was unknown, the next owner is told so.
    ///
    /// # Errors
    ///
    /// [`Error::ClaimLost`] if the claim no longer owns its key, and the [common
    /// errors](FactStore#errors).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the change happens wholly or not at all.
    pub async fn release(&self) -> Result<()> {
        self.change(ClaimChange::Release).await.map(drop)
    }

    /// Frees the key, and tells the next owner that the outcome of this attempt is unknown.
    ///
    /// # Errors
    ///
    /// [`Error::ClaimLost`] if the claim no longer owns its key, and the [common
    /// errors](FactStore#errors).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the change happens wholly or not at all.
    pub async fn abandon(&self) -> Result<()> {
        self.change(ClaimChange::Abandon).await.map(drop)
    }

    /// Applies `change`. Returns the claim as it now stands or, if the change ended it, as it last
    /// stood.
    async fn change(&self, change: ClaimChange) -> Result<Pending> {
        dispatch!(&self.store().backend, async |facts| facts.change(self.id(), Some(change)))
    }

    pub(crate) fn id(&self) -> ClaimId {
        ClaimId { key: self.0.key, token: self.0.token }
    }

    pub(crate) fn store(&self) -> &FactStore {
        &self.0.store
    }
}

impl fmt::Debug for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Claim")
            .field("token", &self.token())
            .field("earlier_outcome_unknown", &self.earlier_outcome_unknown())
            .finish_non_exhaustive()
    }
}
