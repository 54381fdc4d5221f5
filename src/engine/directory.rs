//! Finds a lane by the fingerprint of its group.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use super::Payload;
use super::lane::Lane;
use crate::atomic::SenderGuard;
use crate::rules::fingerprint::Fingerprint;
use crate::sys::sizes::DIRECTORY_PARTS;
use crate::sys::sync::{LazyArray, Map};

type Part<P> = Map<Fingerprint, Arc<Lane<P>>>;

/// Split by ranges of fingerprints, so that a listing can resume without reading everything.
pub(super) struct Directory<P: Payload> {
    parts: LazyArray<Part<P>, DIRECTORY_PARTS>,
}

impl<P: Payload> Directory<P> {
    pub(super) fn new() -> Self {
        Self { parts: LazyArray::new() }
    }

    #[inline]
    pub(super) fn part(&self, key: Fingerprint) -> &Part<P> {
        self.parts.get_or_create(key.shard(DIRECTORY_PARTS))
    }

    pub(super) fn get(&self, key: Fingerprint) -> Option<Arc<Lane<P>>> {
        self.part(key).get(key)
    }

    /// Retires and removes a lane that the caller owns, unless a message has just reached it. A
    /// send then either is seen here, or finds no lane and makes another.
    pub(super) fn remove_if_inbox_empty(&self, lane: &Lane<P>) -> bool {
        self.part(lane.key).remove_if(lane.key, |lane| {
            let sender = lane.core.lock_senders().filter(|_| lane.inbox.is_empty());
            sender.map(SenderGuard::retire).is_some()
        })
    }

    /// Every lane. No lock is held between two of them, so the caller may wait for each.
    pub(super) fn lanes(&self) -> impl Iterator<Item = Arc<Lane<P>>> {
        self.parts.all().flat_map(|part| {
            let mut lanes = Vec::new();
            part.for_each(|_, lane| lanes.push(lane.clone()));
            lanes
        })
    }

    pub(super) fn for_each(&self, mut action: impl FnMut(&Arc<Lane<P>>)) {
        self.lanes().for_each(|lane| action(&lane));
    }

    /// The lanes after `cursor`, in the order of their keys.
    pub(super) fn after(&self, cursor: Option<Fingerprint>) -> impl Iterator<Item = Arc<Lane<P>>> {
        let first = cursor.map_or(0, |cursor| cursor.shard(DIRECTORY_PARTS));
        (first..DIRECTORY_PARTS).filter_map(|number| self.parts.get(number)).flat_map(move |part| {
            let mut keys = Vec::new();
            part.for_each(|key, _| keys.extend((Some(key) > cursor).then_some(Reverse(key))));
            // A heap, because a page usually needs only the first few.
            let mut keys = BinaryHeap::from(keys);
            std::iter::from_fn(move || keys.pop()).filter_map(|Reverse(key)| part.get(key))
        })
    }

    pub(super) fn len(&self) -> usize {
        self.parts.existing().map(Map::len).sum()
    }

    /// Gives back the memory of maps that are mostly empty.
    pub(super) fn shrink(&self) {
        self.parts.existing().for_each(Map::shrink_if_sparse);
    }
}
