//! The settings of a fact store.

use std::time::Duration;

use crate::error::{Error, Result};
use crate::limits::check_range;
use crate::time::Span;

/// The settings of a [`FactStore`](crate::FactStore). They are checked when they are applied.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct FactConfig {
    retention: Duration,
    max_bytes: u64,
}

impl FactConfig {
    /// Remembers for 7 days, in up to 1 GiB.
    pub fn new() -> Self {
        Self { retention: Duration::from_secs(7 * 24 * 60 * 60), max_bytes: 1 << 30 }
    }

    /// How long a fact is remembered after its completion, and an unfinished claim after its lock
    /// has ended. Default: 7 days.
    ///
    /// A change applies to what is remembered already, and revives nothing.
    pub fn retention(mut self, retention: Duration) -> Self {
        self.retention = retention;
        self
    }

    /// The store's memory. Default: 1 GiB, which is 26 million facts without results.
    ///
    /// A fact counts as 40 bytes, a result as its length and 64 more, and a claim as 160. At the
    /// limit new keys are refused. No fact is evicted, and no completion is refused for room.
    pub fn max_bytes(mut self, bytes: u64) -> Self {
        self.max_bytes = bytes;
        self
    }

    /// The value of [`retention`](Self::retention).
    pub fn get_retention(&self) -> Duration {
        self.retention
    }

    /// The value of [`max_bytes`](Self::max_bytes).
    pub fn get_max_bytes(&self) -> u64 {
        self.max_bytes
    }

    pub(crate) fn validate(&self) -> Result<()> {
        if Span::checked("retention", self.retention)? == Span::ZERO {
            return Err(Error::invalid("retention", "0s", "use 1ms or more"));
        }
        check_range("max_bytes", self.max_bytes, super::page::CLAIM_BYTES, u64::MAX)
    }

    pub(crate) fn span(&self) -> Span {
        Span::rounded_up(self.retention)
    }
}

impl Default for FactConfig {
    fn default() -> Self {
        Self::new()
    }
}
