//! The tenants of a queue, and whose turn it is: a weighted round robin over their ready lanes.
//!
//! A tenant joins the back of the *ring* when it has a ready lane and is within its limits. It
//! leaves when its turn finds that it no longer is, so an idle tenant saves up nothing.
//!
//! The shared tenant differs in that its lanes and its messages are the ready queue's own, which
//! need no lock. So it is never told of a ready lane, and never leaves the ring.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use hashbrown::HashMap;
use hashbrown::hash_map::EntryRef;

use crate::engine::Payload;
use crate::engine::ready::Entry;
use crate::rules::deque::Deque;
use crate::rules::tenant::RateLog;
use crate::sys::time::Time;
use crate::types::content::Name;
use crate::types::tenant::{SHARED_TENANT, TenantConfig};

pub(super) enum Turn<P: Payload> {
    Tenant(Name),
    /// A lane that was put back, and whose tenant cannot be read without owning it.
    Lane(Entry<P>),
}

#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub(super) messages: u64,
    pub(super) bytes: u64,
}

pub(super) struct Tenant<P: Payload> {
    pub(super) size: Size,
    lanes: Deque<Entry<P>>,
    /// The turns that it has taken since it came to the front of the ring.
    turns_taken: u32,
    pub(super) is_in_ring: bool,
    pub(super) is_limited: bool,
    pub(super) rare: Option<Box<Rare<P>>>,
}

pub(super) struct Rare<P: Payload> {
    pub(super) own_config: Option<TenantConfig>,
    /// These lanes are served before the tenant's others.
    urgent: VecDeque<Entry<P>>,
    /// Leases are counted only while some tenant of the queue has a limit.
    pub(super) in_flight: u64,
    pub(super) rate_log: RateLog,
    pub(super) timer: Time,
    /// A send has been refused room in this tenant's backlog, and may be waiting.
    pub(super) has_refused: bool,
}

impl<P: Payload> Default for Tenant<P> {
    fn default() -> Self {
        let (size, lanes) = (Size::default(), Deque::new());
        Self { size, lanes, turns_taken: 0, is_in_ring: false, is_limited: false, rare: None }
    }
}

impl<P: Payload> Default for Rare<P> {
    fn default() -> Self {
        Self {
            own_config: None,
            urgent: VecDeque::new(),
            in_flight: 0,
            rate_log: RateLog::default(),
            timer: Time::NEVER,
            has_refused: false,
        }
    }
}

impl<P: Payload> Tenant<P> {
    pub(super) fn own_config(&self) -> Option<&TenantConfig> {
        self.rare.as_ref()?.own_config.as_ref()
    }

    pub(super) fn ready_lanes(&self) -> usize {
        self.lanes.len() + self.rare.as_ref().map_or(0, |rare| rare.urgent.len())
    }

    fn pop_lane(&mut self) -> Option<Entry<P>> {
        let urgent = self.rare.as_mut().and_then(|rare| rare.urgent.pop_front());
        urgent.or_else(|| self.lanes.pop_front())
    }

    /// Returns how many entries it dropped.
    fn drop_stale_lanes(&mut self) -> usize {
        let before = self.ready_lanes();
        if before > 0 {
            self.lanes.retain(Entry::is_live);
            self.rare.iter_mut().for_each(|rare| rare.urgent.retain(Entry::is_live));
        }
        before - self.ready_lanes()
    }

    /// Whether there is nothing to remember it for, but its place in the ring.
    fn is_idle(&self) -> bool {
        let is_blank = |rare: &Rare<P>| {
            rare.own_config.is_none() && rare.in_flight == 0 && rare.rate_log.0.is_empty()
        };
        self.size.messages == 0
            && self.ready_lanes() == 0
            && self.rare.as_deref().is_none_or(is_blank)
    }
}

pub(super) struct Turns<P: Payload> {
    pub(super) tenants: HashMap<Name, Tenant<P>>,
    pub(super) ring: VecDeque<Turn<P>>,
    /// How many tenants have become idle in the ring since it was last tidied.
    idle_in_ring: usize,
    pub(super) defaults: TenantConfig,
    /// How many tenants have settings of their own, and how many of those have a limit.
    pub(super) own_configs: usize,
    pub(super) own_limits: usize,
    /// When rate logs change. An entry can be out of date.
    pub(super) timers: BinaryHeap<Reverse<(Time, Box<str>)>>,
    /// All that the named tenants hold.
    pub(super) named: Size,
    /// The entries here that a receive can take.
    pub(super) available: usize,
    /// The stale entries that have been dropped since the caller last took this count.
    pub(super) dropped: usize,
    /// The tenants that have freed room that a send waits for.
    pub(super) freed: Vec<Name>,
    /// The tenants whose rate logs a store has yet to hear of.
    pub(super) unrecorded: Vec<Name>,
    /// The shared tenant has a weight or a limit, so its turns are counted even when it is alone.
    pub(super) shared_takes_turns: bool,
    pub(super) shared_is_limited: bool,
}

impl<P: Payload> Turns<P> {
    pub(super) fn new() -> Self {
        Self {
            tenants: HashMap::new(),
            ring: VecDeque::new(),
            idle_in_ring: 0,
            defaults: TenantConfig::new(),
            own_configs: 0,
            own_limits: 0,
            timers: BinaryHeap::new(),
            named: Size::default(),
            available: 0,
            dropped: 0,
            freed: Vec::new(),
            unrecorded: Vec::new(),
            shared_takes_turns: false,
            shared_is_limited: false,
        }
    }

    pub(super) fn is_unused(&self) -> bool {
        self.tenants.is_empty()
    }

    #[inline]
    pub(super) fn tenant(&mut self, name: &str) -> &mut Tenant<P> {
        if self.is_unused() {
            let shared = Tenant { is_in_ring: true, ..Tenant::default() };
            self.tenants.insert(Name::new(SHARED_TENANT), shared);
            self.ring.push_back(Turn::Tenant(Name::new(SHARED_TENANT)));
        }
        match self.tenants.entry_ref(name) {
            EntryRef::Occupied(known) => known.into_mut(),
            EntryRef::Vacant(new) => new.insert_with_key(Name::new(name), Tenant::default()),
        }
    }

    /// Counts a message of a named tenant.
    #[inline]
    pub(super) fn add_message(&mut self, name: &str, weight: u64) {
        let size = &mut self.tenant(name).size;
        (size.messages, size.bytes) = (size.messages + 1, size.bytes + weight);
        self.named = Size { messages: self.named.messages + 1, bytes: self.named.bytes + weight };
    }

    /// Undoes [`add_message`](Self::add_message). `has_waiters` says whether any send waits.
    #[inline]
    pub(super) fn remove_message(
        &mut self,
        name: &str,
        weight: u64,
        has_waiters: impl FnOnce() -> bool,
    ) {
        // A queue that has been dismantled has forgotten its tenants.
        let Some(tenant) = self.tenants.get_mut(name).filter(|one| one.size.messages > 0) else {
            return;
        };
        tenant.size =
            Size { messages: tenant.size.messages - 1, bytes: tenant.size.bytes - weight };
        self.named = Size { messages: self.named.messages - 1, bytes: self.named.bytes - weight };
        if tenant.rare.as_mut().is_some_and(|rare| std::mem::take(&mut rare.has_refused))
            && has_waiters()
        {
            self.freed.push(Name::new(name));
        }
        if tenant.size.messages == 0 {
            // A lane that is live has a head that is about to be counted, or to be found gone.
            let dropped = tenant.drop_stale_lanes();
            self.available -= if tenant.is_limited { 0 } else { dropped };
            self.dropped += dropped;
            self.forget_if_idle(name);
        }
    }

    pub(super) fn forget_if_idle(&mut self, name: &str) {
        match self.tenants.get(name).filter(|one| one.is_idle() && name != SHARED_TENANT) {
            Some(tenant) if tenant.is_in_ring => self.idle_in_ring += 1,
            Some(_) => _ = self.tenants.remove(name),
            None => return,
        }
        if 2 * self.idle_in_ring >= self.ring.len() {
            self.tidy_ring();
        }
        if self.tenants.capacity() > 8 * self.tenants.len().max(8) {
            self.tenants.shrink_to(2 * self.tenants.len());
            self.ring.shrink_to(2 * self.ring.len());
        }
    }

    fn tidy_ring(&mut self) {
        self.idle_in_ring = 0;
        self.ring.retain(|turn| match turn {
            Turn::Tenant(name) if name.as_str() != SHARED_TENANT => {
                let is_idle = self.tenants.get(name).is_none_or(Tenant::is_idle);
                if is_idle {
                    self.tenants.remove(name);
                }
                !is_idle
            }
            _ => true,
        });
    }

    /// Adds a ready lane of a named tenant. Returns whether a receive can take it now.
    #[inline]
    pub(super) fn push(
        &mut self,
        name: &str,
        entry: Entry<P>,
        is_urgent: bool,
        shared_is_idle: impl FnOnce() -> bool,
    ) -> bool {
        let tenant = self.tenant(name);
        if is_urgent {
            tenant.rare.get_or_insert_default().urgent.push_back(entry);
        } else {
            tenant.lanes.push_back(entry);
        }
        if tenant.is_limited {
            return false;
        }
        if !std::mem::replace(&mut tenant.is_in_ring, true) {
            // The shared tenant is in the ring even with nothing ready, and must gain nothing by it.
            let is_shared = |turn: &Turn<P>| matches!(turn, Turn::Tenant(name) if name.as_str() == SHARED_TENANT);
            let overtakes = self.ring.back().is_some_and(is_shared) && shared_is_idle();
            self.ring
                .insert(self.ring.len() - usize::from(overtakes), Turn::Tenant(Name::new(name)));
        }
        self.available += 1;
        true
    }

    pub(super) fn put_back(&mut self, entry: Entry<P>) {
        self.ring.push_back(Turn::Lane(entry));
        self.available += 1;
    }

    /// Takes the next lane of the tenant whose turn it is. A stale entry costs no turn.
    pub(super) fn pop(&mut self, pop_shared: impl Fn() -> Option<Entry<P>>) -> Option<Entry<P>> {
        for _ in 0..self.ring.len() {
            let Some(Turn::Tenant(name)) = self.ring.front() else {
                let Turn::Lane(entry) = self.ring.pop_front()? else { return None };
                self.available -= 1;
                return Some(entry);
            };
            let (tenant, is_shared) = (self.tenants.get_mut(name)?, name.as_str() == SHARED_TENANT);
            let mut found = None;
            while found.is_none() && !tenant.is_limited {
                let Some(entry) = (if is_shared { pop_shared() } else { tenant.pop_lane() }) else {
                    break;
                };
                self.available -= usize::from(!is_shared);
                entry.prefetch();
                found = Some(entry).filter(Entry::is_live);
                self.dropped += usize::from(found.is_none());
            }
            tenant.turns_taken += 1;
            let weight = tenant.own_config().unwrap_or(&self.defaults).get_weight();
            if found.is_none() || tenant.turns_taken >= weight {
                tenant.turns_taken = 0;
                if found.is_some() || is_shared {
                    self.ring.rotate_left(1);
                } else if let Some(Turn::Tenant(name)) = self.ring.pop_front() {
                    tenant.is_in_ring = false;
                    if tenant.is_idle() {
                        self.tenants.remove(&name);
                    }
                }
            }
            if found.is_some() {
                return found;
            }
        }
        None
    }

    /// Drops the stale entries, and the tenants that only those have kept.
    pub(super) fn tidy(&mut self) {
        self.tenants.retain(|name, tenant| {
            let dropped = tenant.drop_stale_lanes();
            self.available -= if tenant.is_limited { 0 } else { dropped };
            self.dropped += dropped;
            tenant.is_in_ring || !tenant.is_idle() || name.as_str() == SHARED_TENANT
        });
        self.tidy_ring();
    }

    /// Takes the lanes of the tenants that are at a limit, in the order of their names.
    pub(super) fn take_limited_lanes(&mut self) -> Vec<Entry<P>> {
        let mut limited = Vec::from_iter(self.tenants.iter_mut().filter(|(_, one)| one.is_limited));
        limited.sort_unstable_by_key(|&(name, _)| name.as_str());
        limited
            .into_iter()
            .flat_map(|(_, tenant)| std::iter::from_fn(|| tenant.pop_lane()))
            .collect()
    }
}
