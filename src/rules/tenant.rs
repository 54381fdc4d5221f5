//! Which tenant a message belongs to, and what a tenant's limits allow.

use super::message::Carried;
use super::settings::Rules;
use crate::error::{Error, Limit, Result};
use crate::kinds::QueueKind;
use crate::limits::{self, quote};
use crate::sys::time::{Millis, Time};
use crate::types::tenant::{SHARED_TENANT, TenantConfig};

/// A rate's period is told apart in this many parts, so a log of any rate is short.
const PARTS: u64 = 16;

impl Rules {
    /// A quick test, which is false only for a message of the shared tenant.
    #[inline(always)]
    pub(crate) fn may_have_tenant(&self, payload: &impl Carried) -> bool {
        payload.options().is_some() || self.kind == QueueKind::Standard
    }

    #[inline(always)]
    pub(crate) fn tenant_of<'a>(&self, payload: &'a impl Carried, group: &'a str) -> &'a str {
        payload.tenant().unwrap_or(if self.kind == QueueKind::Standard {
            group
        } else {
            SHARED_TENANT
        })
    }
}

impl TenantConfig {
    /// Refuses a message of `weight` that does not fit beside what the tenant `holds`. This limit
    /// applies before those of [`Rules::admit`].
    #[inline]
    pub(crate) fn admit(&self, name: &str, weight: u32, holds: impl FnOnce() -> u64) -> Result<()> {
        match self.get_max_backlog_bytes() {
            Some(max) if holds() + u64::from(weight) > max => Err(no_room(name, weight, max)),
            _ => Ok(()),
        }
    }

    /// How many more messages the tenant may have leased at `now`.
    pub(crate) fn allowance(&self, in_flight: u64, log: &RateLog, now: Time) -> u64 {
        let slots = self.get_max_in_flight().map(|max| u64::from(max).saturating_sub(in_flight));
        let deliveries = self.get_rate().map(|(max, _)| {
            u64::from(max).saturating_sub(log.live(self, now).map(|part| part.count).sum())
        });
        slots.unwrap_or(u64::MAX).min(deliveries.unwrap_or(u64::MAX))
    }

    fn period(&self) -> Option<Millis> {
        self.get_rate().map(|(_, period)| Millis::rounded_up(period))
    }
}

#[cold]
fn no_room(tenant: &str, weight: u32, max: u64) -> Error {
    if u64::from(weight) <= max {
        return Error::Full { limit: Limit::TenantBacklog(tenant.into()), max, unit: "bytes" };
    }
    let remedy = format!(
        "tenant {} has room for at most {max}, so send less or raise its `max_backlog_bytes`",
        quote(tenant)
    );
    Error::invalid("message size", format!("{weight} bytes"), remedy)
}

/// Refuses settings for one more tenant, in a queue where `count` have their own.
pub(crate) fn check_room_for_config(name: &str, count: usize) -> Result<()> {
    if count < limits::TENANT_CONFIGS {
        return Ok(());
    }
    let remedy = format!(
        "at most {} tenants of a queue have their own settings, so remove some, or use \
         `QueueConfig::tenant_defaults`",
        limits::TENANT_CONFIGS
    );
    Err(Error::invalid("tenant", quote(name), remedy))
}

/// What a store keeps of a tenant, beside its messages. It keeps nothing for the default value.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct SavedTenant {
    pub(crate) own_config: Option<TenantConfig>,
    pub(crate) rate_log: RateLog,
}

/// A tenant's deliveries within the period of its rate, oldest first.
///
/// A token bucket would let twice the rate through in one period. Here, deliveries that are close
/// together count as if all came with the last, so the log errs only on the side of fewer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct RateLog(pub(crate) Vec<Deliveries>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Deliveries {
    pub(crate) first: Time,
    pub(crate) last: Time,
    pub(crate) count: u64,
}

impl RateLog {
    fn live(&self, config: &TenantConfig, now: Time) -> impl Iterator<Item = &Deliveries> {
        let period = config.period();
        self.0.iter().filter(move |part| period.is_some_and(|period| now < part.last.after(period)))
    }

    /// Does nothing for a tenant with no rate.
    pub(crate) fn add(&mut self, config: &TenantConfig, count: u64, now: Time) {
        let Some(period) = config.period().filter(|_| count > 0) else { return };
        self.forget_old(config, now);
        match self.0.last_mut() {
            Some(part) if now.micros_since(part.first) < period.micros() / PARTS => {
                (part.last, part.count) = (part.last.max(now), part.count + count);
            }
            _ => self.0.push(Deliveries { first: now, last: now, count }),
        }
    }

    pub(crate) fn forget_old(&mut self, config: &TenantConfig, now: Time) {
        self.0.drain(..self.0.len() - self.live(config, now).count());
    }

    /// When the oldest deliveries stop counting, or `NEVER` if there are none.
    pub(crate) fn next_change(&self, config: &TenantConfig) -> Time {
        self.0
            .first()
            .zip(config.period())
            .map_or(Time::NEVER, |(part, period)| part.last.after(period))
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn no_period_has_more_than_the_rate_and_little_of_it_is_lost() {
        let config = TenantConfig::new().rate(100, Duration::from_secs(1));
        let (mut log, mut random, mut times) =
            (RateLog::default(), fastrand::Rng::with_seed(1), vec![]);
        for millis in 0..100_000 {
            let now = Time::from_millis(millis);
            if random.u8(..5) == 0 && config.allowance(0, &log, now) > 0 {
                log.add(&config, 1, now);
                times.push(millis);
            }
            assert!(log.0.len() as u64 <= PARTS + 2);
        }
        assert!(times.windows(101).all(|run| run[100] - run[0] >= 1000));
        assert!(times.len() > 9300, "{}", times.len());
    }
}
