//! Salvages a fact store.

use std::collections::{BTreeMap, BTreeSet};

use super::Salvager;
use crate::codec;
use crate::error::Result;
use crate::journal::Kind;

impl Salvager {
    /// Does nothing if `number` is not that of a fact store whose settings are left.
    pub(super) fn save_fact_store(&mut self, number: u32) -> Result<()> {
        let contents = &mut self.damaged.contents;
        let saved = contents.entries(number, Kind::FactStore).next();
        let saved = saved.and_then(|entry| codec::get_fact_store(entry.value));
        // If a later fact store has the same name, this one was deleted.
        let is_current = |name: &str| !self.report.facts.contains_key(name);
        let Some((identity, config)) = saved.filter(|saved| is_current(&saved.0.name)) else {
            return Ok(());
        };
        let mut rule = contents.key_rule(number).unwrap_or_default();
        rule.set_window(config.span(), contents.time);
        contents.set_key_rule(number, rule);
        // Only the latest claim of each key is kept, because an earlier one's erasure may be lost.
        let claims = contents.entries(number, Kind::Claim);
        let claims =
            claims.filter_map(|entry| codec::get_claim(entry.value, entry.record_key.item));
        let mut claims = BTreeMap::from_iter(claims);
        self.target.append(|records| {
            let record_key = Kind::FactStore.of(number, 0);
            records.put(record_key, |out| codec::put_fact_store(out, &identity, &config));
            rule.record(number, records);
        })?;
        for result in contents.entries(number, Kind::Result) {
            self.target
                .append(|records| records.put(result.record_key, |out| out.extend(result.value)))?;
        }
        let facts = self.save_keys(number, &BTreeSet::new())?;
        // The erasure of the claim that a fact completed may be lost too.
        facts.iter().for_each(|fact| _ = claims.remove(&fact.fingerprint));
        for (key, claim) in claims {
            let record_key = Kind::Claim.of(number, claim.token);
            self.target.append(|records| {
                records.put(record_key, |out| codec::put_claim(out, key, claim))
            })?;
        }
        self.report.facts.insert(identity.name.to_string(), facts.len() as u64);
        Ok(())
    }
}
