//! The settings of a fact store.

use std::time::Duration;

use super::config::WINDOW_BYTES_PER_KEY;
use crate::error::{Error, Result};
use crate::limits::check_range;
use crate::sys::time::Millis;

pub(crate) const FACT_BYTES: u64 = WINDOW_BYTES_PER_KEY;

pub(crate) const CLAIM_BYTES: u64 = 160;

pub(crate) fn result_bytes(result: &[u8]) -> u64 {
    if result.is_empty() { 0 } else { 64 + result.len() as u64 }
}

/// The settings of a [`FactStore`](crate::FactStore). They are checked when they are applied.
///
/// As in a [`QueueConfig`](crate::QueueConfig), only those that were set apply to a store that
/// exists, and equality compares the values alone.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct FactConfig {
    retention: Option<Duration>,
    max_bytes: Option<u64>,
}

impl FactConfig {
    /// The defaults: facts are remembered for 7 days, in up to 1 GiB.
    pub fn new() -> Self {
        Self::default()
    }

    /// How long a fact is remembered after its completion, and an unfinished claim after its lock
    /// has ended. Default: 7 days.
    ///
    /// A change applies to what is remembered already, and revives nothing.
    pub fn retention(mut self, retention: Duration) -> Self {
        self.retention = Some(retention);
        self
    }

    /// The most memory that the store uses. Default: 1 GiB, which is 26 million facts without
    /// results.
    ///
    /// A fact counts as 40 bytes, a result as its length and 64 more, and a claim as 160. At the
    /// limit new keys are refused. No fact is evicted, and no completion is refused for room.
    pub fn max_bytes(mut self, bytes: u64) -> Self {
        self.max_bytes = Some(bytes);
        self
    }

    /// The value of [`retention`](Self::retention).
    pub fn get_retention(&self) -> Duration {
        self.retention.unwrap_or(Duration::from_secs(7 * 24 * 60 * 60))
    }

    /// The value of [`max_bytes`](Self::max_bytes).
    pub fn get_max_bytes(&self) -> u64 {
        self.max_bytes.unwrap_or(1 << 30)
    }

    /// Returns `stored`, overridden by every setting that the caller set in this config. Every
    /// setting of the result counts as set.
    pub(crate) fn applied_to(&self, stored: &Self) -> Self {
        Self::new()
            .retention(self.retention.unwrap_or(stored.get_retention()))
            .max_bytes(self.max_bytes.unwrap_or(stored.get_max_bytes()))
    }

    pub(crate) fn validate(&self) -> Result<()> {
        if Millis::checked("retention", self.get_retention())? == Millis::ZERO {
            return Err(Error::invalid("retention", "0s", "use 1ms or more"));
        }
        check_range("max_bytes", self.get_max_bytes(), CLAIM_BYTES, u64::MAX)
    }

    pub(crate) fn span(&self) -> Millis {
        Millis::rounded_up(self.get_retention())
    }
}

impl PartialEq for FactConfig {
    fn eq(&self, other: &Self) -> bool {
        let values = |config: &Self| (config.get_retention(), config.get_max_bytes());
        values(self) == values(other)
    }
}

impl Eq for FactConfig {}
