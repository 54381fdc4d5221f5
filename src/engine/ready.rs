//! The lanes that have a message to deliver, in the order in which they became ready.
//!
//! An entry cannot be taken out of the middle. A lane that stops being ready changes its generation
//! instead, which makes the entry stale.

use std::sync::Arc;
use std::sync::atomic::AtomicIsize;

use super::Payload;
use super::lane::Lane;
use crate::sys::sizes::STALE_ENTRIES_IGNORED;
use crate::sys::sync::Ordering::Relaxed;
use crate::sys::sync::{AtomicU32, SegQueue, fence_after_rmw};

/// Odd while the lane has a live entry. Only the lane's owner writes it.
pub(super) struct ReadyGeneration(AtomicU32);

impl ReadyGeneration {
    pub(super) fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    pub(super) fn is_queued(&self) -> bool {
        self.0.load(Relaxed) % 2 == 1
    }

    /// Advances the generation and returns it, unless the lane is in that state already.
    #[inline]
    fn set_queued(&self, queued: bool) -> Option<u32> {
        let number = self.0.load(Relaxed);
        let next = number.wrapping_add(1);
        ((number % 2 == 1) != queued).then(|| {
            self.0.store(next, Relaxed);
            next
        })
    }
}

pub(super) struct Entry<P: Payload> {
    pub(super) lane: Arc<Lane<P>>,
    generation: u32,
}

impl<P: Payload> Entry<P> {
    #[inline]
    fn is_live(&self) -> bool {
        self.lane.generation.0.load(Relaxed) == self.generation
    }
}

pub(super) struct ReadyQueue<P: Payload> {
    entries: SegQueue<Entry<P>>,
    /// Lanes whose lease expired, which are served first. Only standard queues use it.
    urgent: SegQueue<Entry<P>>,
    /// The number of stale entries. It decides only when to tidy, so it may be briefly off, or
    /// negative.
    stale: AtomicIsize,
}

impl<P: Payload> ReadyQueue<P> {
    pub(super) fn new() -> Self {
        Self { entries: SegQueue::new(), urgent: SegQueue::new(), stale: AtomicIsize::new(0) }
    }

    /// Queues a lane that the caller owns. Returns false if it was queued already.
    #[inline]
    pub(super) fn offer(&self, lane: &Arc<Lane<P>>, urgent: bool) -> bool {
        let Some(generation) = lane.generation.set_queued(true) else { return false };
        let queue = if urgent { &self.urgent } else { &self.entries };
        queue.push(Entry { lane: lane.clone(), generation });
        // The push is a `SeqCst` compare-and-swap. The caller goes on to look for waiters.
        fence_after_rmw();
        true
    }

    /// Makes the entry of a lane that the caller owns stale. Returns true if it is time to tidy.
    #[inline]
    pub(super) fn withdraw(&self, lane: &Lane<P>) -> bool {
        lane.generation.set_queued(false).is_some() && {
            self.stale.fetch_add(1, Relaxed);
            self.is_untidy()
        }
    }

    #[inline]
    pub(super) fn pop(&self) -> Option<Entry<P>> {
        let urgent = if self.urgent.is_empty() { None } else { self.urgent.pop() };
        urgent.or_else(|| self.entries.pop())
    }

    /// Uses up a popped entry, whose lane the caller owns. Returns false if it was stale.
    #[inline]
    pub(super) fn redeem(&self, entry: &Entry<P>) -> bool {
        let live = entry.is_live();
        if live {
            entry.lane.generation.set_queued(false);
        } else {
            self.stale.fetch_sub(1, Relaxed);
        }
        live
    }

    pub(super) fn put_back(&self, entry: Entry<P>) {
        self.entries.push(entry);
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.entries.len() + self.urgent.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.urgent.is_empty()
    }

    pub(super) fn is_untidy(&self) -> bool {
        let stale = self.stale.load(Relaxed).max(0).unsigned_abs();
        stale > STALE_ENTRIES_IGNORED && stale > self.len() / 2
    }

    /// Drops the stale entries, which would otherwise pile up while nobody receives.
    pub(super) fn tidy(&self) {
        for queue in [&self.urgent, &self.entries] {
            for entry in std::iter::from_fn(|| queue.pop()).take(queue.len()) {
                if entry.is_live() {
                    queue.push(entry);
                } else {
                    self.stale.fetch_sub(1, Relaxed);
                }
            }
        }
    }

    /// Empties the queue. The generations stay as they are, so no lane joins again.
    pub(super) fn take_live(&self) -> impl Iterator<Item = Arc<Lane<P>>> {
        std::iter::from_fn(|| self.pop()).filter(Entry::is_live).map(|entry| entry.lane)
    }

    pub(super) fn clear(&self) {
        while self.pop().is_some() {}
    }
}
