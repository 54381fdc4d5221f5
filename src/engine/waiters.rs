//! Parked futures, woken in the order in which they first parked.
//!
//! A waiter parks and then checks its condition. A waker changes the condition and then checks
//! for waiters. Each has a `SeqCst` fence in between, so at least one sees the other.

use std::collections::BTreeMap;
use std::task::Waker;

use smallvec::SmallVec;

use crate::rules::fingerprint::Fingerprint;
use crate::sys::sync::Ordering::{Relaxed, SeqCst};
use crate::sys::sync::{AtomicUsize, Mutex, fence};
use crate::sys::wake::wake_each;

/// What a waiter waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum WaitFor {
    Message,
    Capacity,
    /// A second line for those who wait for `Capacity` or a `GroupCapacity`, in the order of their
    /// weights.
    CapacityFor(Option<Fingerprint>, u32),
    GroupCapacity(Fingerprint),
    WindowCapacity,
    DiskCapacity,
    Drain,
}

/// A waiter's place in line. A waiter that is woken in vain keeps its place.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct WaiterKey {
    wait_for: WaitFor,
    number: u64,
}

struct Parked {
    waker: Waker,
    /// A future is polled or dropped after a wake-up. A stream may be neither.
    dependable: bool,
}

#[derive(Default)]
struct List {
    parked: BTreeMap<WaiterKey, Parked>,
    next_number: u64,
}

pub(super) struct Waiters {
    /// The length of the list, so that the usual case of no waiters takes no lock.
    len: AtomicUsize,
    list: Mutex<List>,
}

impl Waiters {
    pub(super) fn new() -> Self {
        Self { len: AtomicUsize::new(0), list: Mutex::default() }
    }

    pub(super) fn waiter(&self) -> WaiterGuard<'_> {
        WaiterGuard { waiters: self, key: None }
    }

    pub(super) fn park(
        &self,
        key: Option<WaiterKey>,
        wait_for: WaitFor,
        waker: &Waker,
        dependable: bool,
    ) -> WaiterKey {
        let parked = Parked { waker: waker.clone(), dependable };
        let (key, _old_waker) = self.edit(|list| {
            list.next_number += 1;
            let key = key.unwrap_or(WaiterKey { wait_for, number: list.next_number });
            (key, list.parked.insert(key, parked))
        });
        fence(SeqCst);
        key
    }

    pub(super) fn leave(&self, key: WaiterKey) {
        self.edit(|list| list.parked.remove(&key));
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.len.load(Relaxed) == 0
    }

    /// Wakes waiters on `wait_for`, in order, up to and including the first dependable one.
    /// Returns false if nobody waits for anything.
    #[inline]
    pub(super) fn wake_one(&self, wait_for: WaitFor) -> bool {
        let has_waiters = !self.is_empty();
        if has_waiters {
            self.wake_first(wait_for, wait_for);
        }
        has_waiters
    }

    /// Gives the lightest message a try at room that is too small for one of `weight`.
    pub(super) fn wake_lighter_than(&self, lane: Option<Fingerprint>, weight: u32) {
        self.wake_first(
            WaitFor::CapacityFor(lane, 0),
            WaitFor::CapacityFor(lane, weight.saturating_sub(1)),
        );
    }

    fn wake_first(&self, from: WaitFor, to: WaitFor) {
        let mut woken = SmallVec::<[Waker; 2]>::new();
        self.edit(|list| {
            let line = WaiterKey { wait_for: from, number: 0 }..=WaiterKey {
                wait_for: to,
                number: u64::MAX,
            };
            for (_, parked) in list.parked.extract_if(line, |_, _| true) {
                woken.push(parked.waker);
                if parked.dependable {
                    break;
                }
            }
        });
        wake_each(woken);
    }

    /// Wakes every waiter of every list.
    pub(super) fn wake_all<const N: usize>(lists: [&Self; N]) {
        let parked = lists.map(|waiters| waiters.edit(|list| std::mem::take(&mut list.parked)));
        wake_each(parked.into_iter().flatten().map(|(_, parked)| parked.waker));
    }

    /// The result outlives the lock, so that wakers are woken and dropped without it.
    fn edit<R>(&self, change: impl FnOnce(&mut List) -> R) -> R {
        let mut list = self.list.lock();
        let result = change(&mut list);
        self.len.store(list.parked.len(), Relaxed);
        result
    }
}

/// A future's place among the waiters. On leaving it wakes the next in line, since what it was
/// woken for may be enough for two, or may have gone unused.
pub(super) struct WaiterGuard<'a> {
    waiters: &'a Waiters,
    key: Option<WaiterKey>,
}

impl WaiterGuard<'_> {
    pub(super) fn park(&mut self, wait_for: WaitFor, waker: &Waker) {
        if self.key.is_some_and(|key| key.wait_for != wait_for) {
            self.leave();
        }
        self.key = Some(self.waiters.park(self.key, wait_for, waker, true));
    }

    pub(super) fn leave(&mut self) {
        if let Some(key) = self.key.take() {
            self.waiters.leave(key);
            self.waiters.wake_one(key.wait_for);
        }
    }
}

impl Drop for WaiterGuard<'_> {
    fn drop(&mut self) {
        self.leave();
    }
}
