//! A tenant's settings, and what it is doing.

use std::time::Duration;

use crate::error::{Error, Result};
use crate::limits::{self, check_name, check_range};
use crate::sys::time::Millis;

/// A tenant's share of a queue, and its limits. By default it has a weight of 1 and no limit.
///
/// The queue enforces the limits, so they hold across workers and hosts. A tenant at a limit is
/// passed over: no receive, attempt or error is spent on it.
///
/// ```
/// # use std::time::Duration;
/// let config = laneq::TenantConfig::new()
///     .weight(4)
///     .max_in_flight(8)
///     .rate(100, Duration::from_secs(1));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct TenantConfig {
    weight: u32,
    max_in_flight: Option<u32>,
    rate: Option<(u32, Duration)>,
    max_backlog_bytes: Option<u64>,
}

impl TenantConfig {
    /// A weight of 1, and no limit.
    pub const fn new() -> Self {
        Self { weight: 1, max_in_flight: None, rate: None, max_backlog_bytes: None }
    }

    /// How many turns the tenant takes in each round of the tenants that have work ready. A turn is
    /// one group's head, or its leading run.
    pub fn weight(mut self, weight: u32) -> Self {
        self.weight = weight;
        self
    }

    /// The most of its messages that have a live lease at one time.
    ///
    /// At this limit, a standard queue refuses to extend a lease that has ended.
    pub fn max_in_flight(mut self, messages: impl Into<Option<u32>>) -> Self {
        self.max_in_flight = messages.into();
        self
    }

    /// At most `deliveries`, first or repeated, in any stretch of time as long as `period`.
    ///
    /// They may come all at once. To spread them, name a shorter period.
    pub fn rate(mut self, deliveries: u32, period: Duration) -> Self {
        self.rate = Some((deliveries, period));
        self
    }

    /// Undoes [`rate`](Self::rate).
    pub fn without_rate(mut self) -> Self {
        self.rate = None;
        self
    }

    /// The most that the tenant's messages hold, counted as for
    /// [the queue](crate::QueueConfig::max_backlog_bytes). Past it, only its own sends are refused.
    pub fn max_backlog_bytes(mut self, bytes: impl Into<Option<u64>>) -> Self {
        self.max_backlog_bytes = bytes.into();
        self
    }

    /// The value of [`weight`](Self::weight).
    pub fn get_weight(&self) -> u32 {
        self.weight
    }

    /// The value of [`max_in_flight`](Self::max_in_flight).
    pub fn get_max_in_flight(&self) -> Option<u32> {
        self.max_in_flight
    }

    /// The values of [`rate`](Self::rate).
    pub fn get_rate(&self) -> Option<(u32, Duration)> {
        self.rate
    }

    /// The value of [`max_backlog_bytes`](Self::max_backlog_bytes).
    pub fn get_max_backlog_bytes(&self) -> Option<u64> {
        self.max_backlog_bytes
    }

    pub(crate) fn has_limits(&self) -> bool {
        self.max_in_flight.is_some() || self.rate.is_some() || self.max_backlog_bytes.is_some()
    }

    pub(crate) fn validate(&self) -> Result<()> {
        check_range("weight", self.weight.into(), 1, limits::TENANT_WEIGHT.into())?;
        check_range("max_in_flight", self.max_in_flight.unwrap_or(1).into(), 1, u64::MAX)?;
        check_range("max_backlog_bytes", self.max_backlog_bytes.unwrap_or(1), 1, u64::MAX)?;
        if let Some((deliveries, period)) = self.rate {
            check_range("deliveries of the rate", deliveries.into(), 1, u64::MAX)?;
            if Millis::checked("period of the rate", period)? == Millis::ZERO {
                return Err(Error::invalid("period of the rate", "0s", "use 1ms or more"));
            }
        }
        Ok(())
    }
}

impl Default for TenantConfig {
    fn default() -> Self {
        Self::new()
    }
}

/// The tenant of the messages that name none.
pub(crate) const SHARED_TENANT: &str = "";

/// Checks the name of a tenant to read or to configure, which may be the shared one.
pub(crate) fn check_tenant(name: &str) -> Result<()> {
    if name == SHARED_TENANT { Ok(()) } else { check_name("tenant", name, limits::TENANT_BYTES) }
}

/// The state of one tenant.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TenantInfo {
    /// Its name. The messages that name no tenant share the one with an empty name.
    pub name: String,
    /// The settings that apply to it.
    pub config: TenantConfig,
    /// Whether those are its own, and not the [queue's
    /// defaults](crate::QueueConfig::tenant_defaults).
    pub has_own_config: bool,
    /// Its messages, in flight and scheduled included.
    pub depth: u64,
    /// What counts against its [`max_backlog_bytes`](TenantConfig::max_backlog_bytes).
    pub backlog: u64,
    /// Its messages with a live lease.
    pub in_flight: u64,
    /// The time since the oldest head of its groups was sent.
    pub oldest_age: Option<Duration>,
    /// Whether it is at its `max_in_flight` or its `rate`.
    pub limited: bool,
}

/// Which tenants to list. By default, the first 100.
#[derive(Clone, Debug)]
#[must_use]
pub struct TenantQuery {
    pub(crate) after: Option<String>,
    pub(crate) limit: usize,
}

impl TenantQuery {
    /// The first 100 tenants.
    pub fn new() -> Self {
        Self { after: None, limit: 100 }
    }

    /// Only tenants whose names sort after this one, for the next page.
    pub fn after(mut self, name: impl AsRef<str>) -> Self {
        self.after = Some(name.as_ref().to_owned());
        self
    }

    /// The most tenants to return: 1 or more.
    pub fn limit(mut self, limit: usize) -> Self {
        self.limit = limit;
        self
    }

    pub(crate) fn validate(&self) -> Result<()> {
        check_range("page limit", self.limit as u64, 1, u64::MAX)
    }
}

impl Default for TenantQuery {
    fn default() -> Self {
        Self::new()
    }
}
