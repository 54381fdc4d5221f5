//! A stand-in for crossbeam's `SegQueue`, with its two indices and the orderings it uses on them.
//!
//! It gives more than the real one in two ways. A value is in place as soon as the tail has moved,
//! where a real pop may spin until it is. And a pop acquires every push that it sees in the tail,
//! not just the one whose value it takes.

use std::collections::VecDeque;

use super::Ordering::{Acquire, SeqCst};
use super::{AtomicUsize, fence};

pub(crate) struct SegQueue<T> {
    head: AtomicUsize,
    tail: AtomicUsize,
    /// Loom does not see this lock, and switches no thread between an index and its value.
    values: std::sync::Mutex<VecDeque<T>>,
}

impl<T> SegQueue<T> {
    pub(crate) fn new() -> Self {
        let [head, tail] = [(); 2].map(|()| {
            let index = AtomicUsize::new(0);
            // Loom lets a `SeqCst` load return an outdated value unless that was stored `SeqCst`.
            index.store(0, SeqCst);
            index
        });
        Self { head, tail, values: Default::default() }
    }

    pub(crate) fn push(&self, value: T) {
        self.tail.fetch_add(1, SeqCst);
        self.values.lock().unwrap().push_back(value);
    }

    pub(crate) fn pop(&self) -> Option<T> {
        let mut head = self.head.load(Acquire);
        loop {
            fence(SeqCst);
            if head == self.tail.load(Acquire) {
                return None;
            }
            match self.head.compare_exchange(head, head + 1, SeqCst, Acquire) {
                Ok(_) => return self.values.lock().unwrap().pop_front(),
                Err(current) => head = current,
            }
        }
    }

    pub(crate) fn len(&self) -> usize {
        loop {
            let (tail, head) = (self.tail.load(SeqCst), self.head.load(SeqCst));
            if self.tail.load(SeqCst) == tail {
                return tail - head;
            }
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.head.load(SeqCst) == self.tail.load(SeqCst)
    }
}
