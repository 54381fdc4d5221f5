//! The latest record for each record key. Writing, recovery and salvage all apply records here, so
//! they cannot disagree on what a record means.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use hashbrown::HashMap;

use super::keys::KeyRule;
use super::record::{Header, Kind, Location, RecordKey};

/// The most entries of an erased queue or fact store that are freed at a time.
const SWEEP_ENTRIES: usize = 4096;

/// `V` is what is kept beside each location: nothing while running, the value during recovery.
pub(super) struct Index<V = ()> {
    /// A B-tree grows without pausing to rehash, and keeps a queue's recent messages close
    /// together.
    pub(super) entries: BTreeMap<RecordKey, (Location, V)>,
    pub(super) key_rules: HashMap<u32, KeyRule>,
    /// The size of the records in `entries`.
    pub(super) live_bytes: u64,
    pub(super) highest_sequence: u64,
    /// Ranges of keys that have been erased, and may still be in `entries`.
    unswept: Vec<RangeInclusive<RecordKey>>,
}

impl<V> Index<V> {
    pub(super) fn new(highest_sequence: u64) -> Self {
        Self {
            entries: BTreeMap::new(),
            key_rules: HashMap::new(),
            live_bytes: 0,
            highest_sequence,
            unswept: Vec::new(),
        }
    }

    pub(super) fn locate(&self, record_key: RecordKey) -> Option<Location> {
        let is_erased = self.unswept.iter().any(|erased| erased.contains(&record_key));
        self.entries.get(&record_key).filter(|_| !is_erased).map(|&(location, _)| location)
    }

    /// Drops the values and keeps the locations, which are all that a running store needs.
    pub(super) fn without_values(self, highest_sequence: u64) -> Index {
        let Self { entries, key_rules, live_bytes, unswept, .. } = self;
        let entries = entries.into_iter().map(|(key, (at, _))| (key, (at, ()))).collect();
        Index { entries, key_rules, live_bytes, highest_sequence, unswept }
    }

    pub(super) fn apply(
        &mut self,
        header: &Header,
        location: Location,
        value: &[u8],
        keep: impl FnOnce() -> V,
    ) {
        let RecordKey { queue, kind, item } = header.record_key;
        match kind {
            Kind::Keys | Kind::Order | Kind::Commit => return,
            _ if header.erases => return self.erase(header.record_key),
            Kind::Window => self.key_rules.extend(KeyRule::decode(value).map(|rule| (queue, rule))),
            Kind::Message | Kind::Claim => self.highest_sequence = self.highest_sequence.max(item),
            _ => {}
        }
        self.insert(header.record_key, location, keep());
    }

    pub(super) fn insert(&mut self, record_key: RecordKey, location: Location, value: V) {
        self.live_bytes += u64::from(location.bytes);
        if let Some((replaced, _)) = self.entries.insert(record_key, (location, value)) {
            self.live_bytes -= u64::from(replaced.bytes);
        }
    }

    pub(super) fn erase(&mut self, record_key: RecordKey) {
        if let Some((erased, _)) = self.entries.remove(&record_key) {
            self.live_bytes -= u64::from(erased.bytes);
        }
        match record_key.kind {
            Kind::Message => self.erase(RecordKey { kind: Kind::State, ..record_key }),
            Kind::Queue => {
                self.unswept.push(Kind::Tenant.all_of(record_key.queue));
                self.sweep();
                self.erase_through(record_key.queue, Kind::Message);
            }
            Kind::FactStore => self.erase_through(record_key.queue, Kind::Result),
            _ => {}
        }
    }

    /// Erases a queue or a fact store, with its records up to the kind `last`.
    fn erase_through(&mut self, queue: u32, last: Kind) {
        self.key_rules.remove(&queue);
        self.unswept.push(Kind::Queue.of(queue, 0)..=last.of(queue, u64::MAX));
        self.sweep();
    }

    pub(super) fn needs_sweep(&self) -> bool {
        !self.unswept.is_empty()
    }

    /// Frees a bounded number of the entries of erased queues and fact stores.
    pub(super) fn sweep(&mut self) {
        let Some(record_keys) = self.unswept.last().cloned() else { return };
        let mut count = 0;
        for (_, (erased, _)) in
            self.entries.extract_if(record_keys, |_, _| true).take(SWEEP_ENTRIES)
        {
            self.live_bytes -= u64::from(erased.bytes);
            count += 1;
        }
        if count < SWEEP_ENTRIES {
            self.unswept.pop();
        }
    }

    pub(super) fn sweep_all(&mut self) {
        while self.needs_sweep() {
            self.sweep();
        }
    }
}
