//! Values by name, each with a number that finds it with no hashing.

use std::hash::BuildHasher;
use std::ops::{Index, IndexMut};

use hashbrown::{DefaultHashBuilder, HashTable};

use crate::types::content::Name;

/// Stays with its value until that is removed, or the table is [compacted](Table::compact).
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Id(u32);

impl Id {
    /// The number of the first value to be added.
    pub(super) const FIRST: Self = Self(0);
}

#[derive(Default)]
pub(super) struct Table<T> {
    slots: Vec<(Name, T)>,
    vacant: Vec<Id>,
    ids: HashTable<Id>,
    hasher: DefaultHashBuilder,
}

impl<T: Default> Table<T> {
    pub(super) fn len(&self) -> usize {
        self.ids.len()
    }

    #[inline]
    pub(super) fn name(&self, id: Id) -> &str {
        self.slots[id.0 as usize].0.as_str()
    }

    #[inline]
    pub(super) fn find(&self, name: &str) -> Option<Id> {
        self.ids.find(self.hasher.hash_one(name), |&id| self.name(id) == name).copied()
    }

    /// The name must be new.
    pub(super) fn add(&mut self, name: &str) -> Id {
        let id = self.vacant.pop().unwrap_or(Id(self.slots.len() as u32));
        match self.slots.get_mut(id.0 as usize) {
            Some(vacant) => vacant.0 = Name::new(name),
            None => self.slots.push((Name::new(name), T::default())),
        }
        self.link(id);
        id
    }

    fn link(&mut self, id: Id) {
        let hash = |id: &Id| self.hasher.hash_one(self.slots[id.0 as usize].0.as_str());
        self.ids.insert_unique(hash(&id), id, hash);
    }

    pub(super) fn remove(&mut self, id: Id) {
        if let Ok(entry) =
            self.ids.find_entry(self.hasher.hash_one(self.name(id)), |&one| one == id)
        {
            entry.remove();
            self.slots[id.0 as usize] = (Name::new(""), T::default());
            self.vacant.push(id);
        }
    }

    /// The numbers in use, in rising order, which does not depend on the hasher's seed.
    pub(super) fn ids(&self) -> Vec<Id> {
        let mut ids = Vec::from_iter(self.ids.iter().copied());
        ids.sort_unstable_by_key(|id| id.0);
        ids
    }

    /// Every slot. A vacant one has an empty name and the default value.
    pub(super) fn slots(&self) -> impl Iterator<Item = (&str, &T)> {
        self.slots.iter().map(|(name, value)| (name.as_str(), value))
    }

    #[inline]
    pub(super) fn is_sparse(&self) -> bool {
        self.slots.len() > 4 * self.len().max(16)
    }

    /// Frees the vacant slots, and returns what gives a value's new number from its old one.
    pub(super) fn compact(&mut self) -> impl Fn(Id) -> Id + use<T> {
        let (ids, mut slots) = (self.ids(), std::mem::take(&mut self.slots));
        (self.ids, self.vacant) = (HashTable::with_capacity(ids.len()), Vec::new());
        for id in &ids {
            self.slots
                .push(std::mem::replace(&mut slots[id.0 as usize], (Name::new(""), T::default())));
            self.link(Id(self.slots.len() as u32 - 1));
        }
        move |old| Id(ids.partition_point(|id| id.0 < old.0) as u32)
    }
}

impl<T> Index<Id> for Table<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: Id) -> &T {
        &self.slots[id.0 as usize].1
    }
}

impl<T> IndexMut<Id> for Table<T> {
    #[inline]
    fn index_mut(&mut self, id: Id) -> &mut T {
        &mut self.slots[id.0 as usize].1
    }
}
