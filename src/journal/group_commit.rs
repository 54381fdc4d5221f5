//! Group commit: many threads fill a batch, one takes it, and all who wait for it wake together.

use std::task::{Poll, Waker};
use std::time::Duration;

use crossbeam_utils::CachePadded;

use crate::error::{Error, Result};
use crate::sys::sync::Ordering::{Acquire, Release};
use crate::sys::sync::{AtomicU64, Condvar, Mutex, MutexGuard};
use crate::sys::wake::wake_each;

/// Batches are numbered from 1. No other lock is ever taken while `state` is locked.
pub(crate) struct GroupCommit<B> {
    state: Mutex<State<B>>,
    writer: Condvar,
    /// The number of the last finished batch. It is written with `state` locked.
    finished: CachePadded<AtomicU64>,
}

struct State<B> {
    batch: B,
    /// Something has been submitted since the last batch was taken.
    filled: bool,
    /// Changes under way whose parts must not be split over two batches.
    holds: usize,
    taken: u64,
    /// The waiters for the batch that is being filled, and then those for the one that was taken.
    for_next: Vec<Waker>,
    for_taken: Vec<Waker>,
    /// The writer is asleep until the batch can be taken and has this many waiters.
    writer_wants: Option<usize>,
    /// Why no more batches will be finished.
    ended: Option<Error>,
}

impl<B> State<B> {
    fn is_ready(&self, waiters: usize) -> bool {
        self.filled && self.holds == 0 && self.for_next.len() >= waiters
    }
}

/// One caller's wait for a commit. By default it covers all that was submitted or under way at its
/// first poll.
#[derive(Default)]
pub(crate) struct CommitWaiter {
    batch: Option<u64>,
    /// The batch and the list index of the registered waker, so that a later poll replaces it.
    position: Option<(u64, usize)>,
}

impl CommitWaiter {
    /// A wait that only [`GroupCommit::end`] ends.
    pub(crate) fn for_the_end() -> Self {
        Self { batch: Some(u64::MAX), position: None }
    }
}

/// How long the writer waits for a batch.
#[derive(Clone, Copy, Default)]
pub(crate) struct Timeouts {
    /// The wait for the first submission. `None` has no limit.
    pub(crate) idle: Option<Duration>,
    pub(crate) linger: Linger,
}

/// A further wait, so that more callers share one sync.
#[derive(Clone, Copy, Default)]
pub(crate) struct Linger {
    pub(crate) at_most: Duration,
    /// The wait ends once this many callers wait.
    pub(crate) callers: usize,
}

impl<B: Default> GroupCommit<B> {
    pub(crate) fn new() -> Self {
        let state = State {
            batch: B::default(),
            filled: false,
            holds: 0,
            taken: 0,
            for_next: Vec::new(),
            for_taken: Vec::new(),
            writer_wants: None,
            ended: None,
        };
        Self {
            state: Mutex::new(state),
            writer: Condvar::new(),
            finished: CachePadded::new(AtomicU64::new(0)),
        }
    }

    /// Adds to the next batch. After [`end`](Self::end) nothing is added, and waits for it fail.
    pub(crate) fn submit(&self, fill: impl FnOnce(&mut B)) {
        let mut state = self.state.lock();
        state.filled = true;
        if state.ended.is_none() {
            fill(&mut state.batch);
        }
        self.unlock(state);
    }

    /// Keeps all that is submitted until [`release`](Self::release) in one batch. It never waits.
    pub(crate) fn hold(&self) {
        self.state.lock().holds += 1;
    }

    pub(crate) fn release(&self) {
        let mut state = self.state.lock();
        state.holds -= 1;
        self.unlock(state);
    }

    fn unlock(&self, mut state: MutexGuard<'_, State<B>>) {
        if state.writer_wants.is_some_and(|waiters| state.is_ready(waiters)) {
            state.writer_wants = None;
            drop(state);
            self.writer.notify_one();
        }
    }

    /// Ready once the waiter's batch is finished, or with the reason why it never will be.
    pub(crate) fn poll(&self, waiter: &mut CommitWaiter, waker: &Waker) -> Poll<Result<()>> {
        if waiter.batch.is_some_and(|batch| batch <= self.finished.load(Acquire)) {
            return Poll::Ready(Ok(()));
        }
        // The waker is cloned before the lock and dropped after it, because both run executor code.
        let mut waker = waker.clone();
        let mut state = self.state.lock();
        let batch = *waiter.batch.get_or_insert_with(|| {
            // A change under way can be seen before it has submitted anything.
            state.filled |= state.holds > 0;
            state.taken + u64::from(state.filled)
        });
        if batch <= self.finished.load(Acquire) {
            return Poll::Ready(Ok(()));
        }
        if let Some(reason) = &state.ended {
            return Poll::Ready(Err(reason.clone()));
        }
        let awaited = batch.min(state.taken + 1);
        let list = if awaited > state.taken { &mut state.for_next } else { &mut state.for_taken };
        match waiter.position {
            Some((parked, index)) if parked == awaited => {
                std::mem::swap(&mut list[index], &mut waker);
            }
            _ => {
                waiter.position = Some((awaited, list.len()));
                list.push(waker);
            }
        }
        self.unlock(state);
        Poll::Pending
    }

    /// Swaps the next batch for the empty `spare`, if there is one in time. Only one thread takes,
    /// and it calls [`finish`](Self::finish) or [`end`](Self::end) before it takes again.
    pub(crate) fn take(&self, spare: &mut B, timeouts: Timeouts) -> bool {
        let mut state = self.wait_for(self.state.lock(), 0, timeouts.idle);
        if state.is_ready(0) {
            state = self.wait_for(state, timeouts.linger.callers, Some(timeouts.linger.at_most));
        }
        if !state.is_ready(0) {
            return false;
        }
        let State { batch, for_next, for_taken, .. } = &mut *state;
        std::mem::swap(batch, spare);
        std::mem::swap(for_next, for_taken);
        state.filled = false;
        state.taken += 1;
        true
    }

    /// This wait can end early, as that of any condition variable can.
    fn wait_for<'a>(
        &self,
        mut state: MutexGuard<'a, State<B>>,
        waiters: usize,
        timeout: Option<Duration>,
    ) -> MutexGuard<'a, State<B>> {
        if !state.is_ready(waiters) && timeout != Some(Duration::ZERO) {
            state.writer_wants = Some(waiters);
            state = self.writer.wait(state, timeout);
            state.writer_wants = None;
        }
        state
    }

    /// Whether nothing is left to take, and no change is under way.
    pub(crate) fn is_idle(&self) -> bool {
        let state = self.state.lock();
        !state.filled && state.holds == 0
    }

    /// Wakes those who wait for the batch that was taken. Returns how many wait in all.
    pub(crate) fn finish(&self) -> usize {
        let mut state = self.state.lock();
        self.finished.store(state.taken, Release);
        let woken = std::mem::take(&mut state.for_taken);
        let waiters = woken.len() + state.for_next.len();
        drop(state);
        wake_each(woken);
        waiters
    }

    /// Fails every wait for a batch that is not finished, now and later.
    pub(crate) fn end(&self, reason: Error) {
        let mut state = self.state.lock();
        state.ended = Some(reason);
        let woken = [std::mem::take(&mut state.for_taken), std::mem::take(&mut state.for_next)];
        // The batch is dropped after the unlock, because dropping its requests wakes their callers.
        let _batch = std::mem::take(&mut state.batch);
        drop(state);
        wake_each(woken.into_iter().flatten());
    }
}
