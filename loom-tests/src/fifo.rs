//! A stand-in for `Fifo`, with its two counters and the orderings that it uses on them.
//!
//! It gives more than the real one in two ways. A value is in place as soon as the tail has moved,
//! where a real pop may spin until it is. And a pop acquires every push that it sees in the tail,
//! not just those whose values it takes.

use std::collections::VecDeque;

use arrayvec::ArrayVec;

use crate::sys::sync::AtomicUsize;
use crate::sys::sync::Ordering::{Acquire, SeqCst};

pub(crate) struct Fifo<T> {
    head: AtomicUsize,
    tail: AtomicUsize,
    /// Loom does not see this lock, and switches no thread between a counter and its values.
    values: std::sync::Mutex<VecDeque<T>>,
}

impl<T> Fifo<T> {
    pub(crate) fn new() -> Self {
        let [head, tail] = [(); 2].map(|()| {
            let counter = AtomicUsize::new(0);
            // Loom lets a `SeqCst` load return an outdated value unless that was stored `SeqCst`.
            counter.store(0, SeqCst);
            counter
        });
        Self { head, tail, values: Default::default() }
    }

    pub(crate) fn push(&self, value: T) {
        self.push_all(&mut ArrayVec::from([value]));
    }

    pub(crate) fn push_all<const N: usize>(&self, values: &mut ArrayVec<T, N>) {
        self.tail.fetch_add(values.len(), SeqCst);
        self.values.lock().unwrap().extend(values.drain(..));
    }

    pub(crate) fn pop(&self) -> Option<T> {
        let mut popped = None;
        self.pop_up_to(1, |value| popped = Some(value));
        popped
    }

    pub(crate) fn pop_up_to(&self, max: usize, take: impl FnMut(T)) -> usize {
        let mut head = self.head.load(Acquire);
        loop {
            let count = self.tail.load(SeqCst).saturating_sub(head).min(max);
            if count == 0 {
                return 0;
            }
            match self.head.compare_exchange(head, head + count, SeqCst, Acquire) {
                Ok(_) => {
                    let values = Vec::from_iter(self.values.lock().unwrap().drain(..count));
                    values.into_iter().for_each(take);
                    return count;
                }
                Err(current) => head = current,
            }
        }
    }

    pub(crate) fn len(&self) -> usize {
        let head = self.head.load(SeqCst);
        self.tail.load(SeqCst).saturating_sub(head)
    }
}
