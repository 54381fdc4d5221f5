//! The settings of [`OwnedLanes`].

use std::fmt;
use std::time::Duration;

use super::{OwnedLanes, Slot};
use crate::api::lanes::LanesBuilder;
use crate::clock::Clock;
use crate::error::Result;
use crate::types::config::DedupScope;

/// Makes [`OwnedLanes`]. It has the settings of [`LanesBuilder`], except those of leases.
///
/// ```
/// let lanes = laneq::OwnedLanes::<String>::builder().group_capacity(32).build()?;
/// # Ok::<(), laneq::Error>(())
/// ```
#[must_use]
pub struct OwnedLanesBuilder<T>(LanesBuilder<Slot<T>>);

impl<T: Send + 'static> OwnedLanesBuilder<T> {
    pub(super) fn new() -> Self {
        Self(LanesBuilder::new().visibility_timeout(None))
    }

    /// See [`LanesBuilder::name`].
    pub fn name(self, name: impl Into<String>) -> Self {
        Self(self.0.name(name))
    }

    /// See [`LanesBuilder::clock`].
    pub fn clock(self, clock: impl Into<Clock>) -> Self {
        Self(self.0.clock(clock))
    }

    /// See [`LanesBuilder::capacity`]. A value counts until its guard is dropped.
    pub fn capacity(self, values: usize) -> Self {
        Self(self.0.capacity(values))
    }

    /// See [`LanesBuilder::group_capacity`].
    pub fn group_capacity(self, values: usize) -> Self {
        Self(self.0.group_capacity(values))
    }

    /// See [`LanesBuilder::dedup_window`].
    pub fn dedup_window(self, window: Duration) -> Self {
        Self(self.0.dedup_window(window))
    }

    /// See [`LanesBuilder::dedup_scope`].
    pub fn dedup_scope(self, scope: DedupScope) -> Self {
        Self(self.0.dedup_scope(scope))
    }

    /// See [`LanesBuilder::max_window_bytes`].
    pub fn max_window_bytes(self, bytes: u64) -> Self {
        Self(self.0.max_window_bytes(bytes))
    }

    /// Checks the settings, and starts the clock.
    ///
    /// # Errors
    ///
    /// As [`LanesBuilder::build`].
    pub fn build(self) -> Result<OwnedLanes<T>> {
        self.0.build().map(OwnedLanes)
    }
}

impl<T> fmt::Debug for OwnedLanesBuilder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OwnedLanesBuilder").field(&self.0).finish()
    }
}
