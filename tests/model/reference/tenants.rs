//! Tenants: their settings, their limits, and what inspection shows of them.

use std::collections::{BTreeMap, BTreeSet};

use laneq::{Limit, TenantConfig, TenantInfo, limits};

use super::group::{Group, Stored};
use super::queue::{GroupKey, Queue};
use super::turns::Turns;
use super::{
    Answer, Letter, Model, QueueNo, Refusal, Time, check_duration, end_of, require, round_up,
};

/// Deliveries within a sixteenth of a rate's period, which all count as if they came with the last.
#[derive(Clone, Debug, PartialEq)]
pub struct Burst {
    first: Time,
    last: Time,
    count: usize,
}

/// The bursts that still count against each tenant's rate.
pub type Bursts = BTreeMap<String, Vec<Burst>>;

pub fn check_tenant_config(config: &TenantConfig) -> Answer<()> {
    require((1..=limits::TENANT_WEIGHT).contains(&config.get_weight()), "weight")?;
    require(config.get_max_in_flight() != Some(0), "max_in_flight")?;
    require(config.get_max_backlog_bytes() != Some(0), "max_backlog_bytes")?;
    let Some((deliveries, period)) = config.get_rate() else { return Ok(()) };
    require(deliveries > 0, "deliveries of the rate")?;
    check_duration(period, "period of the rate")?;
    require(!period.is_zero(), "period of the rate")
}

impl Model {
    pub fn set_tenant(
        &mut self,
        queue: QueueNo,
        name: &str,
        config: &Option<TenantConfig>,
    ) -> Answer<()> {
        require(name.len() <= limits::TENANT_BYTES, "tenant")?;
        config.iter().try_for_each(check_tenant_config)?;
        let queue = self.alive(queue)?;
        let old = match config {
            Some(config) => queue.tenants.insert(name.to_owned(), config.clone()),
            None => queue.tenants.remove(name),
        };
        queue.applied.note("tenant back on the defaults", old.is_some() && config.is_none());
        queue.turns = Turns::default();
        Ok(())
    }

    pub fn tenant(&self, queue: QueueNo, name: &str) -> Answer<TenantInfo> {
        require(name.len() <= limits::TENANT_BYTES, "tenant")?;
        Ok(self.readable(queue)?.describe_tenant(name, self.now))
    }
}

impl Queue {
    pub(super) fn tenant_of<'a>(&self, letter: &'a Letter) -> &'a str {
        let group = letter.group.as_deref().filter(|_| !self.is_fifo());
        letter.tenant.as_deref().or(group).unwrap_or_default()
    }

    pub(super) fn tenant_config(&self, tenant: &str) -> &TenantConfig {
        self.tenants.get(tenant).unwrap_or(self.config.get_tenant_defaults())
    }

    fn messages_of(&self, tenant: &str) -> impl Iterator<Item = &Stored> {
        self.with_scheduled().filter(move |message| self.tenant_of(&message.seen.letter) == tenant)
    }

    fn owner_of<'a>(&self, group: &'a Group) -> Option<&'a str> {
        group.messages.first().map(|head| self.tenant_of(&head.seen.letter))
    }

    /// A tenant's ready groups, in no order.
    pub(super) fn line_of(&self, tenant: &str) -> impl Iterator<Item = (&GroupKey, &Group)> {
        let ready = self.groups.iter().filter(|(_, group)| group.place.is_some());
        ready.filter(move |(_, group)| self.owner_of(group) == Some(tenant))
    }

    /// The tenants that have a ready group and are within their limits.
    pub(super) fn contenders(&self) -> Vec<String> {
        let ready = self.groups.values().filter(|group| group.place.is_some());
        let owners = BTreeSet::from_iter(ready.filter_map(|group| self.owner_of(group)));
        owners.into_iter().filter(|tenant| self.allowance(tenant) > 0).map(str::to_owned).collect()
    }

    /// How many more of the tenant's messages may be in flight.
    pub(super) fn slots(&self, tenant: &str) -> usize {
        let Some(max) = self.tenant_config(tenant).get_max_in_flight() else { return usize::MAX };
        let in_flight = self.messages_of(tenant).filter(|message| message.in_flight());
        (max as usize).saturating_sub(in_flight.count())
    }

    /// How many more of its messages the tenant may be given now.
    pub(super) fn allowance(&self, tenant: &str) -> usize {
        let max = self.tenant_config(tenant).get_rate().map_or(usize::MAX, |(max, _)| max as usize);
        let delivered = self.bursts.get(tenant).into_iter().flatten().map(|burst| burst.count);
        max.saturating_sub(delivered.sum()).min(self.slots(tenant))
    }

    /// Counts a turn in which the tenant has just been given `count` messages.
    pub(super) fn count_turn(&mut self, tenant: &str, count: usize, now: Time) {
        let config = self.tenant_config(tenant).clone();
        if let Some((_, period)) = config.get_rate() {
            let bursts = self.bursts.entry(tenant.to_owned()).or_default();
            let part = Time::from_micros((round_up(period).as_micros() / 16) as u64);
            match bursts.last_mut().filter(|burst| now - burst.first < part) {
                Some(burst) => (burst.last, burst.count) = (now, burst.count + count),
                None => bursts.push(Burst { first: now, last: now, count }),
            }
        }
        let contenders = self.contenders();
        let (in_a_row, in_all) = self.turns.take(tenant, &contenders);
        self.turns.keep_only(&contenders);
        self.applied.note("turns in a row by weight", in_a_row > 1);
        self.applied.note("second round of turns", in_all > config.get_weight());
    }

    /// When each burst stops counting.
    pub(super) fn burst_edges(&self) -> impl Iterator<Item = Time> {
        self.bursts.iter().flat_map(|(tenant, bursts)| {
            let period = self.tenant_config(tenant).get_rate().map(|(_, period)| period);
            bursts.iter().map(move |burst| end_of(burst.last, period))
        })
    }

    /// The bursts that count at `now`. A tenant that has no rate has none.
    pub(super) fn bursts_at(&self, now: Time) -> Bursts {
        let live = self.bursts.iter().filter_map(|(tenant, bursts)| {
            let (_, period) = self.tenant_config(tenant).get_rate()?;
            let live = bursts.iter().filter(|burst| now < end_of(burst.last, period));
            Some((tenant.clone(), Vec::from_iter(live.cloned())))
        });
        live.filter(|(_, bursts)| !bursts.is_empty()).collect()
    }

    pub(super) fn admit_for_tenant(&self, tenant: &str, weight: u64) -> Answer<()> {
        let Some(max) = self.tenant_config(tenant).get_max_backlog_bytes() else { return Ok(()) };
        require(weight <= max, "message size")?;
        if self.messages_of(tenant).map(|message| message.weight).sum::<u64>() + weight > max {
            return Err(Refusal::Full(Limit::TenantBacklog(tenant.to_owned()), max));
        }
        Ok(())
    }

    pub(super) fn list_tenants(&self, now: Time) -> Vec<TenantInfo> {
        let busy = self.with_scheduled().map(|message| self.tenant_of(&message.seen.letter));
        let names = BTreeSet::from_iter(busy.chain(self.tenants.keys().map(String::as_str)));
        names.into_iter().map(|name| self.describe_tenant(name, now)).collect()
    }

    fn describe_tenant(&self, name: &str, now: Time) -> TenantInfo {
        let mut info = TenantInfo::default();
        (info.name, info.config) = (name.to_owned(), self.tenant_config(name).clone());
        info.has_own_config = self.tenants.contains_key(name);
        for message in self.messages_of(name) {
            info.depth += 1;
            info.backlog += message.weight;
            info.in_flight += u64::from(message.in_flight());
        }
        let own = self.groups.values().filter(|group| self.owner_of(group) == Some(name));
        info.oldest_age = own.map(|group| now - group.messages[0].seen.sent_at).max();
        info.limited = self.allowance(name) == 0;
        info
    }
}
