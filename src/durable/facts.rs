//! Turns the changes of one fact store into records, and back.

use std::sync::Arc;

use bytes::Bytes;

use super::codec::{self, Identity};
use super::load::UNREADABLE;
use super::{Loader, Store, Together};
use crate::engine::{Fingerprint, Key};
use crate::error::Result;
use crate::facts::{Expired, FactConfig, Pending};
use crate::journal::{Contents, KeyRule, Kind, Records, Survives};
use crate::sync::Mutex;
use crate::time::Time;

pub(crate) struct FactRecorder {
    store: Arc<Store>,
    /// Names the fact store in the journal, from the same series as the queues.
    number: u32,
    identity: Identity,
    key_rule: Mutex<KeyRule>,
}

impl FactRecorder {
    pub(crate) fn new(store: &Arc<Store>, number: u32, identity: Identity) -> Self {
        Self { store: store.clone(), number, identity, key_rule: Mutex::default() }
    }

    fn write(&self, write: impl FnOnce(&mut Records)) {
        self.store.journal.append(Survives::PowerCut, write);
    }

    pub(crate) fn together(&self) -> Together<'_> {
        self.store.together()
    }

    pub(crate) fn configured(&self, config: &FactConfig, now: Time) {
        let mut rule = self.key_rule.lock();
        rule.set_window(config.span(), now);
        self.write(|records| {
            let subject = Kind::FactStore.of(self.number, 0);
            records.put(subject, |out| codec::put_fact_store(out, &self.identity, config));
            rule.record(self.number, records);
        });
    }

    pub(crate) fn claim_changed(&self, key: Fingerprint, old: Option<u64>, new: Option<Pending>) {
        self.write(|records| {
            if let Some(token) = old.filter(|&old| new.is_none_or(|new| new.token != old)) {
                records.erase(Kind::Claim.of(self.number, token));
            }
            if let Some(claim) = new {
                let subject = Kind::Claim.of(self.number, claim.token);
                records.put(subject, |out| codec::put_claim(out, key, claim));
            }
        });
    }

    pub(crate) fn completed(&self, token: u64, key: Key, result: &[u8]) {
        self.write(|records| {
            if !result.is_empty() {
                let subject = Kind::Result.of(self.number, key.sequence);
                records.put(subject, |out| out.extend_from_slice(result));
            }
            // The fact first, so that salvage never finds the key free and in no doubt.
            Key::record(&[key], self.number, records);
            records.erase(Kind::Claim.of(self.number, token));
        });
    }

    pub(crate) fn expired(&self, expired: &Expired) {
        self.store.journal.count_keys(-expired.facts.cast_signed());
        let results = expired.results.iter().map(|&(item, _)| Kind::Result.of(self.number, item));
        let claims = expired.tokens.iter().map(|&token| Kind::Claim.of(self.number, token));
        if !(expired.results.is_empty() && expired.tokens.is_empty()) {
            self.write(|records| results.chain(claims).for_each(|subject| records.erase(subject)));
        }
    }

    pub(crate) fn deleted(&self) {
        self.write(|records| records.erase(Kind::FactStore.of(self.number, 0)));
    }
}

impl Loader<'_> {
    /// Does nothing if `number` is not that of a fact store.
    pub(super) fn load_fact_store(&self, contents: &mut Contents, number: u32) -> Result<()> {
        let Some(entry) = contents.entries(number, Kind::FactStore).next() else { return Ok(()) };
        let saved = codec::get_fact_store(entry.value);
        let saved = saved.ok_or_else(|| contents.reject(&entry, UNREADABLE))?;
        let recorder = FactRecorder::new(self.store, number, saved.0.clone());
        *recorder.key_rule.lock() = contents.key_rule(number).unwrap_or_default();
        let ledger = self.registry.restore_ledger(saved, recorder);
        let ledger = ledger.ok_or_else(|| contents.reject(&entry, "two stores have one name"))?;
        let Some(recorder) = &ledger.recorder else { return Ok(()) };

        let mut claims = Vec::new();
        for entry in contents.entries(number, Kind::Claim) {
            let claim = codec::get_claim(entry.value, entry.subject.item);
            let (key, mut claim) = claim.ok_or_else(|| contents.reject(&entry, UNREADABLE))?;
            if claim.owned && !self.keep_leases {
                claim = claim.abandoned(self.now);
                // Or a later run that keeps leases would bring this one back.
                recorder.claim_changed(key, None, Some(claim));
            }
            claims.push((key, claim));
        }
        let keys = contents.take_keys(number).live_at(self.now);
        self.store.journal.count_keys(keys.len() as i64);
        let (mut results, mut expired) = (vec![], Expired::default());
        for entry in contents.entries(number, Kind::Result) {
            let item = entry.subject.item;
            match keys.binary_search_by_key(&item, |key| key.sequence) {
                Ok(_) => results.push((item, Bytes::copy_from_slice(entry.value))),
                Err(_) => expired.results.push((item, Bytes::new())),
            }
        }
        recorder.expired(&expired);
        let mut results = results.into_iter().peekable();
        let facts = keys.into_iter().map(|key| {
            let result = results.next_if(|&(item, _)| item == key.sequence);
            (key, result.unwrap_or_default().1)
        });
        ledger.restore(facts, claims.into_iter());
        Ok(())
    }
}
