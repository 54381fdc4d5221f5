//! A stand-in for dashmap: two shards, each behind a lock.
//!
//! Keys go to the shards in turn, so the two groups of a model never synchronise through the map.
//! It is stricter than dashmap in one way: two readers of a shard exclude each other. They hold it
//! only to clone an `Arc`, and dashmap's readers also acquire and release one lock word.

use std::collections::BTreeMap;

use super::{Mutex, MutexGuard};

pub(crate) struct Map<K, V> {
    shards: [Mutex<BTreeMap<K, V>>; 2],
    /// Stands in for a hash function. Loom does not see this lock, so it orders nothing.
    keys_seen: std::sync::Mutex<Vec<K>>,
}

impl<K, V> Default for Map<K, V> {
    fn default() -> Self {
        Self { shards: [(); 2].map(|()| Mutex::default()), keys_seen: Default::default() }
    }
}

impl<K: Copy + Ord, V: Clone> Map<K, V> {
    fn lock(&self, key: K) -> MutexGuard<'_, BTreeMap<K, V>> {
        let mut seen = self.keys_seen.lock().unwrap();
        let number = seen.iter().position(|&other| other == key).unwrap_or_else(|| {
            seen.push(key);
            seen.len() - 1
        });
        drop(seen);
        self.shards[number % self.shards.len()].lock()
    }

    pub(crate) fn get(&self, key: K) -> Option<V> {
        self.lock(key).get(&key).cloned()
    }

    pub(crate) fn update<R>(
        &self,
        key: K,
        update: impl FnOnce(Option<&V>, &mut Option<V>) -> R,
    ) -> R {
        let mut shard = self.lock(key);
        let mut created = None;
        let result = update(shard.get(&key), &mut created);
        shard.extend(created.map(|value| (key, value)));
        result
    }

    pub(crate) fn remove_if(&self, key: K, condition: impl FnOnce(&V) -> bool) -> bool {
        let mut shard = self.lock(key);
        shard.get(&key).is_some_and(condition) && shard.remove(&key).is_some()
    }

    pub(crate) fn for_each(&self, mut visit: impl FnMut(K, &V)) {
        for shard in &self.shards {
            shard.lock().iter().for_each(|(&key, value)| visit(key, value));
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.shards.iter().map(|shard| shard.lock().len()).sum()
    }

    pub(crate) fn shrink_if_sparse(&self) {}
}
