//! What each thread keeps for one queue: the lanes that it sends to, by name, and spare nodes.
//!
//! With its lane at hand, a send need not fingerprint its group, nor lock a shard of the directory
//! that other senders lock too. A timer empties each cache that has not been used since its last
//! tick. No user's code runs while a cache is locked.

use std::mem::take;
use std::sync::Arc;

use crossbeam_utils::CachePadded;
use crossbeam_utils::atomic::AtomicCell;

use super::lane::Lane;
use super::lane_table::LaneTable;
use super::timers::coarse_timer_after;
use super::{Engine, Payload};
use crate::atomic::{EmptyNode, Pool, Spare, Spares, SpinGuard, SpinLock};
use crate::rules::fingerprint::Fingerprint;
use crate::rules::message::{LentNode, NewNode, Stored};
use crate::sys::sizes::{CACHED_LANES_MAX, STRIPES};
use crate::sys::sync::Ordering::SeqCst;
use crate::sys::sync::{AtomicU64, LazyArray, own_stripe};
use crate::sys::time::Time;

/// Longer names are not cached, so that a full table takes little memory.
const NAME_BYTES_MAX: usize = 256;

pub(super) struct Caches<P: Payload> {
    by_thread: LazyArray<CachePadded<SpinLock<Cache<P>>>, STRIPES>,
    pub(super) pool: CachePadded<Pool<Stored<P>>>,
    /// When the timer next ticks, or `NEVER`.
    due: AtomicU64,
    /// A lane has retired since the last tick, and may be in a cache.
    pub(super) has_retired: AtomicCell<bool>,
}

pub(super) struct Cache<P: Payload> {
    pub(super) contents: Contents<P>,
    /// How many lanes have been added since the contents were last dropped.
    added: usize,
    /// The cache has been used since the last tick, and so another tick is due.
    is_used: bool,
    /// The contents should be dropped, but a batch had them.
    is_outdated: bool,
}

pub(super) struct Contents<P: Payload> {
    pub(super) lanes: LaneTable<P>,
    pub(super) spares: Spares<Stored<P>>,
}

impl<P: Payload> Default for Cache<P> {
    fn default() -> Self {
        Self { contents: Contents::default(), added: 0, is_used: false, is_outdated: false }
    }
}

impl<P: Payload> Default for Contents<P> {
    fn default() -> Self {
        Self { lanes: LaneTable::new(), spares: Spares::default() }
    }
}

/// The start of a send. The caller fills the node itself, so that the payload moves only once, and
/// runs none of the user's code while it has the cache.
pub(crate) struct Sender<'a, P: Payload> {
    pub(crate) cache: OwnCache<'a, P>,
    pub(crate) node: NodeSlot<P>,
}

pub(crate) struct OwnCache<'a, P: Payload>(pub(super) Option<SpinGuard<'a, Cache<P>>>);

pub(crate) struct NodeSlot<P>(pub(super) EmptyNode<Stored<P>>);

impl<P> NodeSlot<P> {
    #[inline(always)]
    pub(crate) fn fill(self, weight: u32, payload: P) -> NewNode<P> {
        self.0.fill(Stored::unsent(weight, payload))
    }
}

impl<P: Payload> Caches<P> {
    pub(super) fn new() -> Self {
        Self {
            by_thread: LazyArray::new(),
            pool: CachePadded::new(Pool::new()),
            due: AtomicU64::new(Time::NEVER.micros()),
            has_retired: AtomicCell::new(false),
        }
    }

    pub(super) fn due(&self) -> Time {
        Time::from_micros(self.due.load(SeqCst))
    }

    /// Empties the caches that are idle, and those that are full or may hold a retired lane, so
    /// that they follow the load.
    pub(super) fn tick(&self, now: Time) {
        self.due.swap(Time::NEVER.micros(), SeqCst);
        let (has_retired, mut is_busy) = (self.has_retired.swap(false), false);
        for cache in self.by_thread.all() {
            let (mut cache, mut outdated) = (cache.lock(), None);
            is_busy |= cache.is_used;
            if !take(&mut cache.is_used) || has_retired || cache.added >= CACHED_LANES_MAX {
                (cache.added, cache.is_outdated) = (0, true);
                outdated = Some(take(&mut cache.contents));
            }
            drop((cache, outdated));
        }
        if is_busy {
            self.due.fetch_min(coarse_timer_after(now).micros(), SeqCst);
        }
        self.pool.clear();
    }

    /// Empties the caches of a queue that has stopped.
    pub(super) fn clear(&self) {
        self.by_thread.all().for_each(|cache| drop(take(&mut *cache.lock())));
        self.pool.clear();
    }
}

impl<P: Payload> Engine<P> {
    /// This thread's cache, if it has one that is free.
    #[inline(always)]
    pub(super) fn own_cache(&self) -> Option<SpinGuard<'_, Cache<P>>> {
        let mut cache = self.caches.by_thread.get_or_create(own_stripe()?).try_lock()?;
        if !cache.is_used {
            cache.is_used = true;
            self.schedule_tick();
        }
        Some(cache)
    }

    #[cold]
    fn schedule_tick(&self) {
        let due = coarse_timer_after(self.now());
        self.caches.due.fetch_min(due.micros(), SeqCst);
        self.arm_timer(due);
    }

    /// Lends the contents of this thread's cache to `access`, which may run the user's code.
    #[inline]
    pub(super) fn lend_cache<R>(&self, access: impl FnOnce(&mut Contents<P>) -> R) -> R {
        let mut lent = self.take_contents();
        let result = access(&mut lent);
        self.return_contents(lent);
        result
    }

    fn take_contents(&self) -> Contents<P> {
        let Some(mut cache) = self.own_cache() else { return Contents::default() };
        cache.is_outdated = false;
        take(&mut cache.contents)
    }

    fn return_contents(&self, lent: Contents<P>) {
        if let Some(cache) = self.own_cache().as_deref_mut()
            && !cache.is_outdated
            && self.check_alive().is_ok()
        {
            let Contents { lanes, spares } = std::mem::replace(&mut cache.contents, lent);
            cache.contents.lanes.append(lanes);
            cache.contents.spares.append(spares, &self.caches.pool);
        }
    }

    /// Begins a send, and starts the cache miss of its `key`, which is its longest wait.
    #[inline(always)]
    pub(crate) fn sender(&self, key: Option<Fingerprint>) -> Sender<'_, P> {
        self.window.prefetch(key);
        let mut cache = self.own_cache();
        let node = match &mut cache {
            Some(cache) => cache.contents.spares.take(&self.caches.pool),
            None => EmptyNode::allocate(),
        };
        Sender { cache: OwnCache(cache), node: NodeSlot(node) }
    }

    #[inline(never)]
    pub(super) fn new_node(&self, weight: u32, payload: P) -> NewNode<P> {
        self.sender(None).node.fill(weight, payload)
    }

    /// Drops a reference to a node, and keeps its allocation if that was the last one.
    #[inline(always)]
    pub(super) fn recycle(&self, node: LentNode<P>) {
        if let Some(spare) = Spare::of(node, |message| message.payload.can_drop_later())
            && let Some(mut cache) = self.own_cache()
        {
            cache.contents.spares.put(spare, &self.caches.pool);
        }
    }

    #[inline(never)]
    pub(super) fn recycle_unsent(&self, node: NewNode<P>) {
        self.recycle(node.shareable().into());
    }

    /// Adds a lane to this thread's cache, in place of any retired lane of its name.
    pub(super) fn cache_lane(&self, lane: &Arc<Lane<P>>) {
        // A queue that has stopped has cleared its caches for good, or waits for this lock to.
        if let Some(cache) = self.own_cache().as_deref_mut()
            && cache.added < CACHED_LANES_MAX
            && lane.name.len() <= NAME_BYTES_MAX
            && self.check_alive().is_ok()
        {
            cache.added += usize::from(cache.contents.lanes.insert(lane));
        }
    }
}
