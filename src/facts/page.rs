//! One shard of a fact store, as plain sequential code. The caller passes the time in.
//!
//! Completed facts are the keys of a deduplication window, so they cost as little, and expire in
//! order. Claims and results, which are few or optional, are kept beside them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use bytes::Bytes;

use super::ClaimChange;
use crate::config::WINDOW_BYTES_PER_KEY;
use crate::engine::{Fingerprint, Key, Shard};
use crate::time::{Span, Time};

pub(crate) const FACT_BYTES: u64 = WINDOW_BYTES_PER_KEY;
pub(crate) const CLAIM_BYTES: u64 = 160;

pub(crate) fn result_bytes(result: &[u8]) -> u64 {
    if result.is_empty() { 0 } else { 64 + result.len() as u64 }
}

/// A key that has been claimed, and not completed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pending {
    pub(crate) token: u64,
    pub(crate) until: Time,
    /// Its token still counts. That outlasts the lock, until the key is taken over.
    pub(crate) owned: bool,
    /// An earlier attempt ended with no word on its outcome.
    pub(crate) in_doubt: bool,
}

impl Pending {
    /// The claim that follows `earlier`, whose lock has ended.
    pub(crate) fn after(earlier: Option<Self>, token: u64, until: Time) -> Self {
        Self { token, until, owned: true, in_doubt: earlier.is_some() }
    }

    pub(crate) fn is_locked(&self, now: Time) -> bool {
        now < self.until
    }

    pub(crate) fn is_owned_by(&self, token: u64) -> bool {
        self.owned && self.token == token
    }

    /// What is left of it after `change`.
    pub(crate) fn changed(self, change: &ClaimChange, now: Time) -> Option<Self> {
        match *change {
            ClaimChange::Extend(lock) => Some(Self { until: now.after(lock), ..self }),
            ClaimChange::Complete(_) => None,
            // That this attempt did nothing says nothing of the one before it.
            ClaimChange::Release => self.in_doubt.then(|| self.abandoned(now)),
            ClaimChange::Abandon => Some(self.abandoned(now)),
        }
    }

    /// What is left when the owner has gone, and may have done the work.
    pub(crate) fn abandoned(self, now: Time) -> Self {
        Self { until: self.until.min(now.after(Span::ZERO)), owned: false, ..self }
    }
}

/// What a sweep removed.
#[derive(Default)]
pub(crate) struct Expired {
    pub(crate) facts: u64,
    /// By the numbers of their completions.
    pub(crate) results: Vec<(u64, Bytes)>,
    pub(crate) tokens: Vec<u64>,
}

impl Expired {
    pub(super) fn bytes(&self) -> u64 {
        let results: u64 = self.results.iter().map(|(_, result)| result_bytes(result)).sum();
        self.facts * FACT_BYTES + results + self.tokens.len() as u64 * CLAIM_BYTES
    }
}

pub(super) struct Page {
    retention: Span,
    pub(super) completed: Shard,
    /// In the order of `completed`.
    results: VecDeque<(u64, Bytes)>,
    claims: BTreeMap<Fingerprint, Pending>,
    locks: BTreeSet<(Time, Fingerprint)>,
}

impl Page {
    pub(super) fn new(retention: Span) -> Self {
        Self {
            retention,
            completed: Shard::new(retention),
            results: VecDeque::new(),
            claims: BTreeMap::new(),
            locks: BTreeSet::new(),
        }
    }

    /// When it was completed, and with what.
    pub(super) fn fact(&self, key: Fingerprint, now: Time) -> Option<(Time, Bytes)> {
        let Key { sequence, accepted_millis, .. } = self.completed.get(key, now)?;
        let found = self.results.binary_search_by_key(&sequence, |&(number, _)| number);
        let result = found.map_or(Bytes::new(), |index| self.results[index].1.clone());
        Some((Time::from_millis(accepted_millis), result))
    }

    /// Numbers must rise.
    pub(super) fn keep_result(&mut self, number: u64, result: Bytes) {
        if !result.is_empty() {
            self.results.push_back((number, result));
        }
    }

    pub(super) fn claim(&self, key: Fingerprint, now: Time) -> Option<Pending> {
        self.claims.get(&key).copied().filter(|claim| now < claim.until.after(self.retention))
    }

    /// Whether the key takes room, even if its claim is only waiting to be swept.
    pub(super) fn has_claim(&self, key: Fingerprint) -> bool {
        self.claims.contains_key(&key)
    }

    /// Returns the claim that it replaces.
    pub(super) fn set_claim(
        &mut self,
        key: Fingerprint,
        claim: Option<Pending>,
    ) -> Option<Pending> {
        let old = match claim {
            Some(claim) => self.claims.insert(key, claim),
            None => self.claims.remove(&key),
        };
        old.inspect(|old| _ = self.locks.remove(&(old.until, key)));
        self.locks.extend(claim.map(|claim| (claim.until, key)));
        old
    }

    /// How many claims are locked, and how many are not.
    pub(super) fn count_claims(&self, now: Time) -> (u64, u64) {
        let unlocked = self.locks.iter().take_while(|&&(until, _)| until <= now).count();
        ((self.locks.len() - unlocked) as u64, unlocked as u64)
    }

    pub(super) fn next_expiry(&self) -> Time {
        let claim = self.locks.first().map(|&(until, _)| until.after(self.retention));
        self.completed.next_expiry().min(claim.unwrap_or(Time::NEVER))
    }

    pub(super) fn expire(&mut self, now: Time, expired: &mut Expired) {
        expired.facts += self.completed.expire(now) as u64;
        let oldest = self.completed.oldest().map_or(u64::MAX, |key| key.sequence);
        let count = self.results.partition_point(|&(number, _)| number < oldest);
        expired.results.extend(self.results.drain(..count));
        if self.results.len() <= self.results.capacity() / 4 {
            self.results.shrink_to_fit();
        }
        while let Some(&(_, key)) = self.locks.first()
            && self.claim(key, now).is_none()
        {
            expired.tokens.extend(self.set_claim(key, None).map(|claim| claim.token));
        }
        if self.claims.is_empty() {
            // An emptied tree keeps its last node.
            (self.claims, self.locks) = Default::default();
        }
    }

    /// What a shorter retention ends is left for the next sweep.
    pub(super) fn set_retention(&mut self, retention: Span, now: Time, expired: &mut Expired) {
        // Under the old one first, so that a longer one revives nothing.
        self.expire(now, expired);
        self.retention = retention;
        expired.facts += self.completed.set_length(retention, now) as u64;
    }
}
