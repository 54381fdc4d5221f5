//! The settings of tenants, and keeping those that are at a limit from taking turns.

use std::cmp::Reverse;

use super::turns::{Size, Tenant, Turn, Turns};
use crate::engine::Payload;
use crate::error::Result;
use crate::rules::tenant::{RateLog, SavedTenant, check_room_for_config};
use crate::sys::sizes::SLICE;
use crate::sys::time::Time;
use crate::types::content::Name;
use crate::types::tenant::{SHARED_TENANT, TenantConfig, TenantInfo};

impl<P: Payload> Turns<P> {
    pub(super) fn config_of(&self, name: &str) -> &TenantConfig {
        self.tenants.get(name).and_then(Tenant::own_config).unwrap_or(&self.defaults)
    }

    pub(super) fn has_limits(&self) -> bool {
        self.own_limits > 0 || self.defaults.has_limits()
    }

    pub(super) fn is_limited(&self, name: &str) -> bool {
        self.tenants.get(name).is_some_and(|tenant| tenant.is_limited)
    }

    pub(super) fn bytes_of(&self, name: &str) -> u64 {
        self.tenants.get(name).map_or(0, |tenant| tenant.size.bytes)
    }

    pub(super) fn set_defaults(&mut self, defaults: &TenantConfig, now: Time) {
        if self.defaults != *defaults {
            self.defaults = defaults.clone();
            self.tenant(SHARED_TENANT);
            let mut names = Vec::from_iter(self.tenants.keys().cloned());
            // The order in which tenants rejoin the ring must not depend on the table's seed.
            names.sort_unstable_by(|one, other| one.as_str().cmp(other.as_str()));
            for name in names {
                self.refresh(name.as_str(), now);
                // The store's copy of a log can have older parts, which a longer period would revive.
                let rare = self.tenants.get(&name).and_then(|tenant| tenant.rare.as_ref());
                if rare.is_some_and(|rare| rare.own_config.is_none() && !rare.rate_log.0.is_empty())
                {
                    self.unrecorded.push(name);
                }
            }
        }
    }

    pub(super) fn set_config(
        &mut self,
        name: &str,
        config: Option<TenantConfig>,
        now: Time,
    ) -> Result<()> {
        if config.is_some() && self.tenants.get(name).and_then(Tenant::own_config).is_none() {
            check_room_for_config(name, self.own_configs)?;
        }
        let counts = |config: &Option<TenantConfig>| {
            (usize::from(config.is_some()), config.iter().filter(|one| one.has_limits()).count())
        };
        let new = counts(&config);
        let own_config = &mut self.tenant(name).rare.get_or_insert_default().own_config;
        let old = counts(&std::mem::replace(own_config, config));
        (self.own_configs, self.own_limits) =
            (self.own_configs + new.0 - old.0, self.own_limits + new.1 - old.1);
        self.refresh(name, now);
        Ok(())
    }

    pub(super) fn restore(&mut self, name: &str, saved: SavedTenant, now: Time) -> Result<()> {
        self.tenant(name).rare.get_or_insert_default().rate_log = saved.rate_log;
        self.set_config(name, saved.own_config, now)
    }

    pub(super) fn save(&self, name: &str) -> SavedTenant {
        let rare = self.tenants.get(name).and_then(|tenant| tenant.rare.as_deref());
        rare.map_or_else(SavedTenant::default, |rare| SavedTenant {
            own_config: rare.own_config.clone(),
            rate_log: rare.rate_log.clone(),
        })
    }

    pub(super) fn allowance(&self, name: &str, now: Time) -> u64 {
        let rare = self.tenants.get(name).and_then(|tenant| tenant.rare.as_deref());
        let (in_flight, empty) = (rare.map_or(0, |rare| rare.in_flight), RateLog::default());
        self.config_of(name).allowance(in_flight, rare.map_or(&empty, |rare| &rare.rate_log), now)
    }

    /// Whether the tenant is below its `max_in_flight`.
    pub(super) fn has_slot(&self, name: &str, now: Time) -> bool {
        let rare = self.tenants.get(name).and_then(|tenant| tenant.rare.as_deref());
        let in_flight = rare.map_or(0, |rare| rare.in_flight);
        self.config_of(name).allowance(in_flight, &RateLog::default(), now) > 0
    }

    /// Adds `change` to the leases that a tenant has. Only new `deliveries` count against the rate.
    /// Returns whether that has let a receive take lanes that it could not.
    pub(super) fn count_leases(
        &mut self,
        name: &str,
        change: i64,
        deliveries: u64,
        now: Time,
    ) -> bool {
        let config = self.config_of(name).clone();
        let rare = self.tenant(name).rare.get_or_insert_default();
        rare.in_flight = rare.in_flight.saturating_add_signed(change);
        rare.rate_log.add(&config, deliveries, now);
        if deliveries > 0 && config.get_rate().is_some() {
            self.unrecorded.push(Name::new(name));
        }
        self.refresh(name, now)
    }

    /// Must follow any change to what a tenant is allowed. Returns as `count_leases` does.
    fn refresh(&mut self, name: &str, now: Time) -> bool {
        let (config, is_limited) = (self.config_of(name).clone(), self.allowance(name, now) == 0);
        let Some(tenant) = self.tenants.get_mut(name) else { return false };
        if let Some(rare) = &mut tenant.rare {
            let had_log = !rare.rate_log.0.is_empty();
            rare.rate_log.forget_old(&config, now);
            if had_log && rare.rate_log.0.is_empty() {
                self.unrecorded.push(Name::new(name));
            }
            let due = rare.rate_log.next_change(&config);
            if due < rare.timer {
                rare.timer = due;
                self.timers.push(Reverse((due, name.into())));
            }
        }
        let was_limited = std::mem::replace(&mut tenant.is_limited, is_limited);
        let (is_freed, lanes) = (was_limited && !is_limited, tenant.ready_lanes());
        if name == SHARED_TENANT {
            (self.shared_takes_turns, self.shared_is_limited) =
                (config != TenantConfig::new(), is_limited);
            return is_freed;
        } else if is_limited && !was_limited {
            self.available -= lanes;
        } else if is_freed && lanes > 0 {
            self.available += lanes;
            if !std::mem::replace(&mut tenant.is_in_ring, true) {
                self.ring.push_back(Turn::Tenant(Name::new(name)));
            }
        }
        self.forget_if_idle(name);
        is_freed && lanes > 0
    }

    pub(super) fn forget_timers(&mut self) {
        for Reverse((_, name)) in std::mem::take(&mut self.timers) {
            let rare = self.tenants.get_mut(&*name).and_then(|tenant| tenant.rare.as_mut());
            rare.into_iter().for_each(|rare| rare.timer = Time::NEVER);
        }
    }

    pub(super) fn next_timer(&self) -> Time {
        self.timers.peek().map_or(Time::NEVER, |Reverse((due, _))| *due)
    }

    /// Fires a slice of the timers that are due. Returns as `count_leases` does.
    pub(super) fn fire_timers(&mut self, now: Time) -> bool {
        let mut has_freed = false;
        for _ in 0..SLICE {
            let first = (self.next_timer() <= now).then(|| self.timers.pop());
            let Some(Reverse((due, name))) = first.flatten() else { break };
            let rare = self.tenants.get_mut(&*name).and_then(|tenant| tenant.rare.as_mut());
            if let Some(rare) = rare.filter(|rare| rare.timer == due) {
                rare.timer = Time::NEVER;
                has_freed |= self.refresh(&name, now);
            }
        }
        if self.timers.capacity() > 4 * self.timers.len() {
            self.timers.shrink_to(2 * self.timers.len());
        }
        has_freed
    }

    /// Has [`freed`](Self::freed) list the tenant when one of its messages next leaves.
    pub(super) fn note_refusal(&mut self, name: &str) {
        if let Some(tenant) = self.tenants.get_mut(name) {
            tenant.rare.get_or_insert_default().has_refused = true;
        }
    }

    /// The names of the tenants that have messages or settings, in no order. The shared tenant is
    /// among them only for its settings.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        let is_listed =
            |tenant: &Tenant<P>| tenant.size.messages > 0 || tenant.own_config().is_some();
        self.tenants
            .iter()
            .filter(move |(_, tenant)| is_listed(tenant))
            .map(|(name, _)| name.as_str())
    }

    /// All but what only the tenant's lanes know. `whole` is the size of the queue.
    pub(super) fn describe(&self, name: &str, whole: Size) -> TenantInfo {
        let tenant = self.tenants.get(name);
        let Size { messages, bytes } = match name {
            SHARED_TENANT => Size {
                messages: whole.messages.saturating_sub(self.named.messages),
                bytes: whole.bytes.saturating_sub(self.named.bytes),
            },
            _ => tenant.map(|tenant| tenant.size).unwrap_or_default(),
        };
        TenantInfo {
            name: name.to_owned(),
            config: self.config_of(name).clone(),
            has_own_config: tenant.and_then(Tenant::own_config).is_some(),
            depth: messages,
            backlog: bytes,
            limited: self.is_limited(name),
            ..TenantInfo::default()
        }
    }
}
