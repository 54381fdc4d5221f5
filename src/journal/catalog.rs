//! What the records so far add up to: the latest of each subject. Writing, recovery and salvage
//! all apply records here, so they cannot disagree on what one means.

use std::collections::BTreeMap;

use super::keys::KeyRule;
use super::record::{Header, Kind, Location, Subject};

/// `V` is what is kept beside each location: nothing while running, the value during recovery.
pub(super) struct Catalog<V = ()> {
    /// A tree, which grows with no pause, and keeps a queue's recent messages in the cache.
    pub(super) entries: BTreeMap<Subject, (Location, V)>,
    pub(super) key_rules: BTreeMap<u32, KeyRule>,
    /// The size of the records in `entries`.
    pub(super) live_bytes: u64,
    pub(super) highest_sequence: u64,
}

impl<V> Catalog<V> {
    pub(super) fn new(highest_sequence: u64) -> Self {
        Self {
            entries: BTreeMap::new(),
            key_rules: BTreeMap::new(),
            live_bytes: 0,
            highest_sequence,
        }
    }

    pub(super) fn locate(&self, subject: Subject) -> Option<Location> {
        self.entries.get(&subject).map(|&(location, _)| location)
    }

    pub(super) fn apply(
        &mut self,
        header: &Header,
        location: Location,
        value: &[u8],
        keep: impl FnOnce() -> V,
    ) {
        let Subject { queue, kind, item } = header.subject;
        match kind {
            Kind::Keys | Kind::Order | Kind::Commit => return,
            Kind::Queue if header.erases => return self.erase_through(queue, Kind::Message),
            Kind::FactStore if header.erases => return self.erase_through(queue, Kind::Result),
            _ if header.erases => return self.erase(header.subject),
            Kind::Window => self.key_rules.extend(KeyRule::decode(value).map(|rule| (queue, rule))),
            Kind::Message | Kind::Claim => self.highest_sequence = self.highest_sequence.max(item),
            _ => {}
        }
        self.live_bytes += u64::from(location.bytes);
        if let Some((replaced, _)) = self.entries.insert(header.subject, (location, keep())) {
            self.live_bytes -= u64::from(replaced.bytes);
        }
    }

    pub(super) fn erase(&mut self, subject: Subject) {
        if let Some((erased, _)) = self.entries.remove(&subject) {
            self.live_bytes -= u64::from(erased.bytes);
        }
        if subject.kind == Kind::Message {
            self.erase(Subject { kind: Kind::State, ..subject });
        }
    }

    /// Ends a queue or a fact store, with its records up to the kind `last`.
    fn erase_through(&mut self, queue: u32, last: Kind) {
        self.key_rules.remove(&queue);
        let subjects = Kind::Queue.of(queue, 0)..=last.of(queue, u64::MAX);
        for (_, (erased, _)) in self.entries.extract_if(subjects, |_, _| true) {
            self.live_bytes -= u64::from(erased.bytes);
        }
    }
}
