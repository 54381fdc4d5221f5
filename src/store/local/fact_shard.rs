//! One shard of a fact store, as plain sequential code. The caller passes the time in.
//!
//! Completed facts are the keys of a deduplication window, so they cost as little, and expire in
//! order. Claims and results, which are few or optional, are kept beside them.

use std::collections::{BTreeSet, VecDeque};

use bytes::Bytes;
use hashbrown::HashMap;

use crate::rules::claim::Pending;
use crate::rules::fingerprint::Fingerprint;
use crate::rules::window::{Key, Shard};
use crate::sys::time::{Millis, Time};
use crate::types::fact_config::{CLAIM_BYTES, FACT_BYTES, result_bytes};

/// What a sweep removed.
#[derive(Default)]
pub(crate) struct Expired {
    pub(crate) facts: u64,
    /// Each result has the sequence number of its completion.
    pub(crate) results: Vec<(u64, Bytes)>,
    pub(crate) tokens: Vec<u64>,
}

impl Expired {
    pub(super) fn bytes(&self) -> u64 {
        let results: u64 = self.results.iter().map(|(_, result)| result_bytes(result)).sum();
        self.facts * FACT_BYTES + results + self.tokens.len() as u64 * CLAIM_BYTES
    }
}

pub(super) struct FactShard {
    retention: Millis,
    pub(super) completed: Shard,
    /// The results are in the same order as `completed`.
    results: VecDeque<(u64, Bytes)>,
    claims: HashMap<Fingerprint, Pending>,
    locks: BTreeSet<(Time, Fingerprint)>,
}

impl FactShard {
    pub(super) fn new(retention: Millis) -> Self {
        Self {
            retention,
            completed: Shard::new(retention),
            results: VecDeque::new(),
            claims: HashMap::new(),
            locks: BTreeSet::new(),
        }
    }

    /// Returns when the fact was completed, and its result.
    pub(super) fn fact(&self, key: Fingerprint, now: Time) -> Option<(Time, Bytes)> {
        let Key { sequence, accepted_millis, .. } = self.completed.get(key, now)?;
        let found = self.results.binary_search_by_key(&sequence, |&(number, _)| number);
        let result = found.map_or(Bytes::new(), |index| self.results[index].1.clone());
        Some((Time::from_millis(accepted_millis), result))
    }

    /// Each call must have a higher `number` than the one before.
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

    /// Returns the claim that was replaced.
    pub(super) fn set_claim(
        &mut self,
        key: Fingerprint,
        claim: Option<Pending>,
    ) -> Option<Pending> {
        let old = match claim {
            Some(claim) => self.claims.insert(key, claim),
            None => self.claims.remove(&key),
        };
        if let Some(old) = old {
            self.locks.remove(&(old.until, key));
        }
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
        if self.claims.len() <= self.claims.capacity() / 4 {
            self.claims.shrink_to_fit();
        }
        if self.locks.is_empty() {
            // An emptied tree keeps its last node.
            self.locks = BTreeSet::new();
        }
    }

    /// Facts and claims that a shorter retention ends are left for the next sweep.
    pub(super) fn set_retention(&mut self, retention: Millis, now: Time, expired: &mut Expired) {
        // The old retention is applied first, so that a longer one revives nothing.
        self.expire(now, expired);
        self.retention = retention;
        expired.facts += self.completed.set_length(retention, now) as u64;
    }
}
