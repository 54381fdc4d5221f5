//! The settings of [`Lanes`].

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use super::{Inner, Lanes};
use crate::clock::Clock;
use crate::engine::{Engine, Parts};
#[cfg(doc)]
use crate::error::Error;
use crate::error::Result;
use crate::limits::{self, check_name, check_range};
use crate::rules::settings::Unit;
use crate::sys::seed::queue_seed;
use crate::types::config::{DedupScope, QueueConfig};
use crate::types::content::OVERHEAD_BYTES;

/// Makes [`Lanes`]. Settings that [`QueueConfig`] also has mean the same, with the same defaults.
///
/// ```
/// let lanes = laneq::Lanes::<String>::builder().capacity(10_000).build()?;
/// # Ok::<(), laneq::Error>(())
/// ```
#[must_use]
pub struct LanesBuilder<T> {
    name: String,
    /// The backlog limits of this config count values, and not bytes.
    config: QueueConfig,
    clock: Clock,
    values: PhantomData<fn() -> T>,
}

impl<T: Send + Sync + 'static> LanesBuilder<T> {
    pub(super) fn new() -> Self {
        let config = QueueConfig::fifo();
        let capacity =
            config.get_max_backlog_bytes().div_ceil((OVERHEAD_BYTES + size_of::<T>()) as u64);
        let config = config.max_backlog_bytes(capacity);
        Self { name: "lanes".to_owned(), config, clock: Clock::system(), values: PhantomData }
    }

    fn configure(self, change: impl FnOnce(QueueConfig) -> QueueConfig) -> Self {
        Self { config: change(self.config), ..self }
    }

    /// The name of the lanes in log events. Default: `lanes`.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// The source of time. Default: the system's, on which all lanes share one timer thread.
    pub fn clock(self, clock: impl Into<Clock>) -> Self {
        Self { clock: clock.into(), ..self }
    }

    /// The most values in all groups, in flight included. Default: as many as fit in 1 GiB, not
    /// counting what they own on the heap.
    pub fn capacity(self, values: usize) -> Self {
        self.configure(|config| config.max_backlog_bytes(values as u64))
    }

    /// The most values in one group. Default: half of the capacity.
    pub fn group_capacity(self, values: usize) -> Self {
        self.configure(|config| config.max_group_bytes(values as u64))
    }

    /// See [`QueueConfig::visibility_timeout`].
    pub fn visibility_timeout(self, timeout: impl Into<Option<Duration>>) -> Self {
        self.configure(|config| config.visibility_timeout(timeout))
    }

    /// See [`QueueConfig::dedup_window`].
    pub fn dedup_window(self, window: Duration) -> Self {
        self.configure(|config| config.dedup_window(window))
    }

    /// See [`QueueConfig::dedup_scope`].
    pub fn dedup_scope(self, scope: DedupScope) -> Self {
        self.configure(|config| config.dedup_scope(scope))
    }

    /// See [`QueueConfig::max_window_bytes`].
    pub fn max_window_bytes(self, bytes: u64) -> Self {
        self.configure(|config| config.max_window_bytes(bytes))
    }

    /// See [`QueueConfig::hold_after`].
    pub fn hold_after(self, attempts: u32) -> Self {
        self.configure(|config| config.hold_after(attempts))
    }

    /// Checks the settings, and starts the clock.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] for a setting, and [`Error::System`] if the operating system refuses a
    /// thread or random bytes.
    pub fn build(self) -> Result<Lanes<T>> {
        let Self { name, config, clock, .. } = self;
        check_name("name", &name, limits::QUEUE_NAME_BYTES)?;
        check_range("capacity", config.get_max_backlog_bytes(), 1, u64::MAX)?;
        check_range("group_capacity", config.get_max_group_bytes(), 1, u64::MAX)?;
        config.validate()?;
        let seed = queue_seed(None, 0)?;
        let parts = Parts {
            name: name.into(),
            config,
            unit: Unit::Messages,
            seed,
            dead_letters: None,
            recorder: None,
        };
        let driver = clock.start_shared()?;
        let engine = Engine::new(parts, |engine| driver.0.attach(engine));
        Ok(Lanes(Arc::new(Inner { engine, _driver: driver })))
    }
}

impl<T> fmt::Debug for LanesBuilder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LanesBuilder").field("name", &self.name).finish_non_exhaustive()
    }
}
