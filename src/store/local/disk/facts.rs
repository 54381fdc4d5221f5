//! Turns the changes of one fact store into records.

use std::sync::Arc;

use super::{AtomicBatch, DiskStore};
use crate::codec::{self, Identity};
use crate::error::Result;
use crate::journal::{KeyRule, Kind, Records, Survives};
use crate::rules::claim::Pending;
use crate::rules::fingerprint::Fingerprint;
use crate::rules::window::Key;
use crate::store::local::fact_shard::Expired;
use crate::sys::sync::Mutex;
use crate::sys::time::Time;
use crate::types::fact_config::FactConfig;

pub(crate) struct FactRecorder {
    pub(crate) store: Arc<DiskStore>,
    /// The fact store's number in the journal, from the same series as those of the queues.
    number: u32,
    identity: Identity,
    key_rule: Mutex<KeyRule>,
}

impl FactRecorder {
    pub(crate) fn new(store: &Arc<DiskStore>, number: u32, identity: Identity) -> Self {
        Self { store: store.clone(), number, identity, key_rule: Mutex::default() }
    }

    pub(crate) fn restore_key_rule(&self, rule: KeyRule) {
        *self.key_rule.lock() = rule;
    }

    fn write(&self, write: impl FnOnce(&mut Records)) {
        self.store.journal.append(Survives::PowerCut, write);
    }

    pub(crate) fn atomic_batch(&self) -> AtomicBatch<'_> {
        self.store.atomic_batch()
    }

    pub(crate) fn check_room(&self, bytes: u64) -> Result<()> {
        self.store.journal.check_room(bytes, true)
    }

    pub(crate) fn catch_up(&self) {
        self.store.journal.catch_up();
    }

    pub(crate) fn configured(&self, config: &FactConfig, now: Time) {
        let mut rule = self.key_rule.lock();
        rule.set_window(config.span(), now);
        self.write(|records| {
            let record_key = Kind::FactStore.of(self.number, 0);
            records.put(record_key, |out| codec::put_fact_store(out, &self.identity, config));
            rule.record(self.number, records);
        });
    }

    pub(crate) fn claim_changed(&self, key: Fingerprint, old: Option<u64>, new: Option<Pending>) {
        self.write(|records| {
            if let Some(token) = old.filter(|&old| new.is_none_or(|new| new.token != old)) {
                records.erase(Kind::Claim.of(self.number, token));
            }
            if let Some(claim) = new {
                let record_key = Kind::Claim.of(self.number, claim.token);
                records.put(record_key, |out| codec::put_claim(out, key, claim));
            }
        });
    }

    pub(crate) fn completed(&self, token: u64, key: Key, result: &[u8]) {
        // Work that is done is always recorded. Its size counts against the claims that follow.
        let _ = self.check_room(result.len() as u64);
        self.write(|records| {
            if !result.is_empty() {
                let record_key = Kind::Result.of(self.number, key.sequence);
                records.put(record_key, |out| out.extend_from_slice(result));
            }
            // The fact comes first, so that salvage never finds a key with neither claim nor fact.
            Key::record(&[key], self.number, records);
            records.erase(Kind::Claim.of(self.number, token));
        });
    }

    pub(crate) fn expired(&self, expired: &Expired) {
        self.store.journal.count_keys(-expired.facts.cast_signed());
        let results = expired.results.iter().map(|&(item, _)| Kind::Result.of(self.number, item));
        let claims = expired.tokens.iter().map(|&token| Kind::Claim.of(self.number, token));
        if !(expired.results.is_empty() && expired.tokens.is_empty()) {
            self.write(|records| {
                results.chain(claims).for_each(|record_key| records.erase(record_key))
            });
        }
    }

    pub(crate) fn deleted(&self) {
        self.write(|records| records.erase(Kind::FactStore.of(self.number, 0)));
    }
}
