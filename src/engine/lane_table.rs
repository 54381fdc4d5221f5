//! One thread's table of lanes by name. Its lanes may have retired.

use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::{DefaultHashBuilder, HashTable};

use super::Payload;
use super::lane::Lane;

/// Names of up to this length are told apart by their length and their [`ends`].
const SHORT_BYTES: usize = 16;

pub(super) struct LaneTable<P: Payload> {
    entries: HashTable<Entry<P>>,
    hasher: DefaultHashBuilder,
}

/// The name is a copy, so that a look-up touches no cache line that other threads write.
struct Entry<P: Payload> {
    ends: (u64, u64),
    name: Box<[u8]>,
    lane: Arc<Lane<P>>,
}

/// The first and the last eight bytes of a name, or all of a shorter one.
#[inline(always)]
fn ends(name: &[u8]) -> (u64, u64) {
    match (name.first_chunk(), name.last_chunk()) {
        (Some(&first), Some(&last)) => (u64::from_ne_bytes(first), u64::from_ne_bytes(last)),
        _ => (name.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)), 0),
    }
}

#[inline(always)]
fn hash(hasher: &DefaultHashBuilder, name: &[u8], (first, last): (u64, u64)) -> u64 {
    if name.len() <= SHORT_BYTES {
        hasher.hash_one(u128::from(first) << 64 | u128::from(last))
    } else {
        hasher.hash_one(name)
    }
}

impl<P: Payload> LaneTable<P> {
    pub(super) fn new() -> Self {
        Self { entries: HashTable::new(), hasher: DefaultHashBuilder::default() }
    }

    /// Finds a lane, and starts its cache misses.
    #[inline(always)]
    pub(super) fn find(&self, name: &str) -> Option<&Arc<Lane<P>>> {
        let name = name.as_bytes();
        let entry = if name.len() <= SHORT_BYTES {
            let ends = ends(name);
            let is_name = |entry: &Entry<P>| entry.ends == ends && entry.name.len() == name.len();
            self.entries.find(hash(&self.hasher, name, ends), is_name)
        } else {
            self.find_long(name)
        };
        entry.map(|entry| &entry.lane).inspect(|lane| Lane::prefetch(lane))
    }

    #[inline(never)]
    fn find_long(&self, name: &[u8]) -> Option<&Entry<P>> {
        self.entries.find(hash(&self.hasher, name, ends(name)), |entry| *entry.name == *name)
    }

    /// Adds a lane in place of any other of its name. Returns whether the name is new.
    pub(super) fn insert(&mut self, lane: &Arc<Lane<P>>) -> bool {
        let (name, hasher) = (lane.name.as_bytes(), &self.hasher);
        let (ends, is_name) = (ends(name), |entry: &Entry<P>| *entry.name == *name);
        if let Some(entry) = self.entries.find_mut(hash(hasher, name, ends), is_name) {
            if !Arc::ptr_eq(&entry.lane, lane) {
                entry.lane = lane.clone();
            }
            return false;
        }
        let entry = Entry { ends, name: name.into(), lane: lane.clone() };
        self.entries.insert_unique(hash(hasher, name, ends), entry, |entry| {
            hash(hasher, &entry.name, entry.ends)
        });
        true
    }

    pub(super) fn append(&mut self, other: Self) {
        other.entries.iter().for_each(|entry| _ = self.insert(&entry.lane));
    }
}
