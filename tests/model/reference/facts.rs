//! Fact stores: claims, their owners, and how long each is remembered.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use laneq::{FactConfig, FactStats, Limit, limits};

use super::{Answer, Model, Refusal, Time, check_duration, check_name, end_of, require};

const CLAIM_BYTES: u64 = 160;

/// What an owner knows of its claim. The rules say only that tokens rise, so the broker picks them.
#[derive(Clone, Debug, PartialEq)]
pub struct Ticket {
    pub store: &'static str,
    pub key: String,
    pub token: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lock {
    pub until: Time,
    pub in_doubt: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Done {
    pub result: Vec<u8>,
    pub at: Time,
}

/// What a claim finds.
#[derive(Clone, Debug, PartialEq)]
pub enum Found {
    Claimed(Lock),
    InProgress(Time),
    Completed(Done),
}

/// What an owner does with its claim.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Extend(Duration),
    Complete(Vec<u8>),
    Release,
    Abandon,
}

#[derive(Clone, Debug, PartialEq)]
enum Entry {
    Pending { lock: Lock, owner: Option<u64> },
    Done(Done),
}

#[derive(Clone, Debug, PartialEq)]
pub struct FactStore {
    pub config: FactConfig,
    entries: BTreeMap<String, Entry>,
    /// The tokens of the claim values that came from this store, and no earlier one of its name.
    handles: BTreeSet<u64>,
}

impl Entry {
    fn bytes(&self) -> u64 {
        match self {
            Self::Pending { .. } => CLAIM_BYTES,
            Self::Done(Done { result, .. }) if result.is_empty() => 40,
            Self::Done(Done { result, .. }) => 40 + 64 + result.len() as u64,
        }
    }

    fn remembered_until(&self, config: &FactConfig) -> Time {
        let (Self::Pending { lock: Lock { until: at, .. }, .. } | Self::Done(Done { at, .. })) =
            self;
        end_of(*at, config.get_retention())
    }

    fn abandon(&mut self, now: Time) {
        if let Self::Pending { lock, owner } = self {
            (lock.until, *owner) = (lock.until.min(end_of(now, Time::ZERO)), None);
        }
    }
}

impl FactStore {
    pub fn stats(&self, now: Time) -> FactStats {
        let mut stats = FactStats::default();
        for entry in self.entries.values() {
            stats.bytes += entry.bytes();
            match entry {
                Entry::Done(_) => stats.completed += 1,
                Entry::Pending { lock, .. } if now < lock.until => stats.in_progress += 1,
                Entry::Pending { .. } => stats.unfinished += 1,
            }
        }
        stats
    }

    pub fn fact(&self, key: &str) -> Option<Done> {
        if let Some(Entry::Done(done)) = self.entries.get(key) { Some(done.clone()) } else { None }
    }

    /// An owner stays one after its lock has ended, until the key is taken over.
    pub fn lock_of(&self, key: &str, token: u64) -> Answer<Lock> {
        match self.entries.get(key) {
            Some(&Entry::Pending { lock, owner }) if owner == Some(token) => Ok(lock),
            _ => Err(Refusal::ClaimLost { completed: self.fact(key).is_some() }),
        }
    }

    pub(super) fn expire(&mut self, now: Time) {
        self.entries.retain(|_, entry| now < entry.remembered_until(&self.config));
    }

    /// When each lock ends, and when each key is forgotten.
    pub(super) fn edges(&self) -> impl Iterator<Item = Time> {
        self.entries.values().flat_map(|entry| {
            let lock =
                if let Entry::Pending { lock, .. } = entry { Some(lock.until) } else { None };
            lock.into_iter().chain([entry.remembered_until(&self.config)])
        })
    }

    pub(super) fn reopen(&mut self, now: Time, keep_leases: bool) {
        self.handles.clear();
        if !keep_leases {
            self.entries.values_mut().for_each(|entry| entry.abandon(now));
        }
    }

    pub(super) fn is_stored_as(&self, earlier: &Self, now: Time) -> bool {
        let live = earlier.entries.iter();
        let live = live.filter(|(_, entry)| now < entry.remembered_until(&earlier.config));
        self.config == earlier.config && live.eq(&self.entries)
    }
}

impl Model {
    pub fn create_fact_store(&mut self, name: &str, config: &FactConfig) -> Answer<()> {
        check_duration(config.get_retention(), "retention")?;
        require(!config.get_retention().is_zero(), "retention")?;
        require(config.get_max_bytes() >= CLAIM_BYTES, "max_bytes")?;
        self.check_open()?;
        let (entries, handles) = Default::default();
        let new = FactStore { config: config.clone(), entries, handles };
        let stored = &mut self.fact_stores.entry(name.to_owned()).or_insert(new).config;
        // The cases never set a default value, which the getters could not tell from one left alone.
        if config.get_retention() != FactConfig::new().get_retention() {
            *stored = stored.clone().retention(config.get_retention());
        }
        if config.get_max_bytes() != FactConfig::new().get_max_bytes() {
            *stored = stored.clone().max_bytes(config.get_max_bytes());
        }
        Ok(())
    }

    pub fn delete_fact_store(&mut self, name: &str) -> Answer<()> {
        self.fact_store(name)?;
        self.fact_stores.remove(name);
        Ok(())
    }

    pub fn fact_stores(&self) -> Answer<&BTreeMap<String, FactStore>> {
        self.check_open().map(|()| &self.fact_stores)
    }

    fn fact_store(&mut self, name: &str) -> Answer<&mut FactStore> {
        self.check_open()?;
        self.fact_stores.get_mut(name).ok_or(Refusal::FactStoreNotFound)
    }

    pub fn fact(&mut self, store: &str, key: &str) -> Answer<Option<Done>> {
        let store = self.fact_store(store)?;
        check_name(key, limits::FACT_KEY_BYTES, "fact key")?;
        Ok(store.fact(key))
    }

    /// If the key is free, `ticket` becomes its owner.
    pub fn claim(&mut self, ticket: &Ticket, length: Duration) -> Answer<Found> {
        let (now, store) = (self.now, self.fact_store(ticket.store)?);
        check_name(&ticket.key, limits::FACT_KEY_BYTES, "fact key")?;
        check_duration(length, "lock")?;
        let max = store.config.get_max_bytes();
        let in_doubt = match store.entries.get(&ticket.key) {
            Some(Entry::Done(done)) => return Ok(Found::Completed(done.clone())),
            Some(Entry::Pending { lock, .. }) if now < lock.until => {
                return Ok(Found::InProgress(lock.until));
            }
            Some(Entry::Pending { .. }) => true,
            None if store.stats(now).bytes + CLAIM_BYTES > max => {
                return Err(Refusal::Full(Limit::Facts, max));
            }
            None => false,
        };
        let (lock, owner) = (Lock { until: end_of(now, length), in_doubt }, Some(ticket.token));
        store.entries.insert(ticket.key.clone(), Entry::Pending { lock, owner });
        store.handles.insert(ticket.token);
        Ok(Found::Claimed(lock))
    }

    pub fn find_claim(&mut self, ticket: &Ticket) -> Answer<Lock> {
        let store = self.fact_store(ticket.store)?;
        store.lock_of(&ticket.key, ticket.token).inspect(|_| _ = store.handles.insert(ticket.token))
    }

    pub(super) fn check_step(step: &Step) -> Answer<()> {
        match step {
            Step::Extend(length) => check_duration(*length, "lock"),
            Step::Complete(result) => {
                require(result.len() <= limits::FACT_RESULT_BYTES, "fact result")
            }
            Step::Release | Step::Abandon => Ok(()),
        }
    }

    pub fn use_claim(&mut self, ticket: &Ticket, step: &Step) -> Answer<()> {
        Self::check_step(step)?;
        let Ticket { store, key, token } = ticket;
        if !self.fact_stores.get(*store).is_some_and(|store| store.handles.contains(token)) {
            return Err(Refusal::FactStoreDeleted);
        }
        let (now, store) = (self.now, self.fact_store(store)?);
        let lock = store.lock_of(key, *token)?;
        let entry = store.entries.get_mut(key).unwrap();
        match step {
            Step::Extend(length) => {
                let lock = Lock { until: end_of(now, *length), ..lock };
                *entry = Entry::Pending { lock, owner: Some(*token) };
            }
            Step::Complete(result) => {
                *entry = Entry::Done(Done { result: result.clone(), at: super::round_up(now) });
            }
            Step::Release if !lock.in_doubt => drop(store.entries.remove(key)),
            Step::Release | Step::Abandon => entry.abandon(now),
        }
        Ok(())
    }
}
