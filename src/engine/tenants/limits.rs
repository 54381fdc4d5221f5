//! The settings of tenants, and keeping those that are at a limit from taking turns.

use std::cmp::Reverse;

use super::table::Id;
use super::turns::{SHARED, Size, Tenant, Turns};
use crate::engine::Payload;
use crate::error::Result;
use crate::rules::tenant::{RateLog, SavedTenant, check_room_for_config};
use crate::sys::sizes::SLICE;
use crate::sys::time::Time;
use crate::types::content::Name;
use crate::types::tenant::{SHARED_TENANT, TenantConfig, TenantInfo};

impl<P: Payload> Turns<P> {
    fn get(&self, name: &str) -> Option<&Tenant<P>> {
        self.tenants.find(name).map(|id| &self.tenants[id])
    }

    pub(super) fn config_of(&self, id: Id) -> &TenantConfig {
        self.tenants[id].own_config().unwrap_or(&self.defaults)
    }

    pub(super) fn has_limits(&self) -> bool {
        self.own_limits > 0 || self.defaults.has_limits()
    }

    pub(super) fn is_limited(&self, name: &str) -> bool {
        self.get(name).is_some_and(|tenant| tenant.is_limited)
    }

    pub(super) fn set_defaults(&mut self, defaults: &TenantConfig, now: Time) {
        self.defaults = defaults.clone();
        self.id_of(SHARED_TENANT);
        self.tenants.ids().into_iter().for_each(|id| _ = self.apply_limits(id, now));
        self.tidy();
    }

    pub(super) fn set_config(
        &mut self,
        name: &str,
        config: Option<TenantConfig>,
        now: Time,
    ) -> Result<()> {
        if config.is_some() && self.get(name).and_then(Tenant::own_config).is_none() {
            check_room_for_config(name, self.own_configs)?;
        }
        let counts = |config: &Option<TenantConfig>| {
            (usize::from(config.is_some()), config.iter().filter(|one| one.has_limits()).count())
        };
        let (id, new) = (self.id_of(name), counts(&config));
        let old = counts(&std::mem::replace(&mut self.tenants[id].rare().own_config, config));
        (self.own_configs, self.own_limits) =
            (self.own_configs + new.0 - old.0, self.own_limits + new.1 - old.1);
        self.refresh(id, now);
        Ok(())
    }

    pub(super) fn restore(&mut self, name: &str, saved: SavedTenant, now: Time) -> Result<()> {
        let id = self.id_of(name);
        self.tenants[id].rare().rate_log = saved.rate_log;
        self.set_config(name, saved.own_config, now)
    }

    pub(super) fn save(&self, name: &str) -> SavedTenant {
        let rare = self.get(name).and_then(|tenant| tenant.rare.as_deref());
        rare.map_or_else(SavedTenant::default, |rare| SavedTenant {
            own_config: rare.own_config.clone(),
            rate_log: rare.rate_log.clone(),
        })
    }

    pub(super) fn allowance(&self, id: Id, now: Time) -> u64 {
        match &self.tenants[id].rare {
            Some(rare) => self.config_of(id).allowance(rare.in_flight, &rare.rate_log, now),
            None => self.config_of(id).allowance(0, &RateLog::default(), now),
        }
    }

    /// Adds `change` to the leases that a tenant has. Only new `deliveries` count against the rate.
    /// Returns as [`refresh`](Self::refresh) does.
    pub(super) fn count_leases(&mut self, id: Id, change: i64, deliveries: u64, now: Time) -> bool {
        let rare = self.tenants[id].rare();
        let config = rare.own_config.as_ref().unwrap_or(&self.defaults);
        rare.in_flight = rare.in_flight.saturating_add_signed(change);
        rare.rate_log.add(config, deliveries, now);
        if deliveries > 0 && config.get_rate().is_some() {
            self.unrecorded.push(Name::new(self.tenants.name(id)));
        }
        self.refresh(id, now)
    }

    /// Must follow any change to what a tenant is allowed. Returns whether that has let a receive
    /// take lanes that it could not.
    fn refresh(&mut self, id: Id, now: Time) -> bool {
        let has_freed = self.apply_limits(id, now);
        self.forget_if_idle(id);
        has_freed
    }

    fn apply_limits(&mut self, id: Id, now: Time) -> bool {
        self.follow_rate_log(id, now);
        let is_limited = self.allowance(id, now) == 0;
        let was_limited = std::mem::replace(&mut self.tenants[id].is_limited, is_limited);
        let (is_freed, lanes) = (was_limited && !is_limited, self.tenants[id].ready_lanes());
        if id == SHARED {
            self.shared_takes_turns = *self.config_of(id) != TenantConfig::new();
            self.shared_is_limited = is_limited;
            return is_freed;
        } else if is_limited && !was_limited {
            self.available -= lanes;
        } else if is_freed && lanes > 0 {
            self.available += lanes;
            self.join_ring(id, || false);
        }
        is_freed && lanes > 0
    }

    /// Drops the deliveries that no longer count, and sets a timer for the next that will not.
    fn follow_rate_log(&mut self, id: Id, now: Time) {
        let Some(rare) =
            self.tenants[id].rare.as_deref_mut().filter(|rare| !rare.rate_log.0.is_empty())
        else {
            return;
        };
        let config = rare.own_config.as_ref().unwrap_or(&self.defaults);
        rare.rate_log.forget_old(config, now);
        let due = rare.rate_log.next_change(config);
        if due == Time::NEVER {
            self.unrecorded.push(Name::new(self.tenants.name(id)));
        } else if due < rare.timer {
            rare.timer = due;
            self.timers.push(Reverse((due, self.tenants.name(id).into())));
        }
    }

    pub(super) fn forget_timers(&mut self) {
        for Reverse((_, name)) in std::mem::take(&mut self.timers) {
            self.tenants
                .find(&name)
                .into_iter()
                .for_each(|id| self.tenants[id].rare().timer = Time::NEVER);
        }
    }

    pub(super) fn next_timer(&self) -> Time {
        self.timers.peek().map_or(Time::NEVER, |Reverse((due, _))| *due)
    }

    /// Fires a slice of the timers that are due. Returns as [`refresh`](Self::refresh) does.
    pub(super) fn fire_timers(&mut self, now: Time) -> bool {
        let mut has_freed = false;
        for _ in 0..SLICE {
            let first = (self.next_timer() <= now).then(|| self.timers.pop());
            let Some(Reverse((due, name))) = first.flatten() else { break };
            if let Some(id) =
                self.tenants.find(&name).filter(|&id| self.tenants[id].rare().timer == due)
            {
                self.tenants[id].rare().timer = Time::NEVER;
                has_freed |= self.refresh(id, now);
            }
        }
        if self.timers.capacity() > 4 * self.timers.len() {
            self.timers.shrink_to(2 * self.timers.len());
        }
        has_freed
    }

    /// The names of the tenants that have messages or settings, in no order. The shared tenant is
    /// among them only for its settings.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        let is_listed =
            |tenant: &Tenant<P>| tenant.size.messages > 0 || tenant.own_config().is_some();
        self.tenants.slots().filter(move |(_, tenant)| is_listed(tenant)).map(|(name, _)| name)
    }

    /// All but what only the tenant's lanes know. `whole` is the size of the queue.
    pub(super) fn describe(&self, name: &str, whole: Size) -> TenantInfo {
        let (tenant, own_config) = (self.get(name), self.get(name).and_then(Tenant::own_config));
        let Size { messages, bytes } = match name {
            SHARED_TENANT => Size {
                messages: whole.messages.saturating_sub(self.named.messages),
                bytes: whole.bytes.saturating_sub(self.named.bytes),
            },
            _ => tenant.map(|tenant| tenant.size).unwrap_or_default(),
        };
        TenantInfo {
            name: name.to_owned(),
            config: own_config.unwrap_or(&self.defaults).clone(),
            has_own_config: own_config.is_some(),
            depth: messages,
            backlog: bytes,
            limited: self.is_limited(name),
            ..TenantInfo::default()
        }
    }
}
