//! A deque that keeps its first value inline. Most groups have one message at a time, and then need
//! no buffer, nor the cache miss of reading one.

use std::collections::VecDeque;
use std::ops::Range;

pub(super) struct Deque<T> {
    /// `None` only if `rest` is empty.
    first: Option<T>,
    rest: VecDeque<T>,
}

impl<T> Deque<T> {
    pub(super) fn new() -> Self {
        Self { first: None, rest: VecDeque::new() }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        usize::from(self.first.is_some()) + self.rest.len()
    }

    #[inline]
    pub(super) fn front(&self) -> Option<&T> {
        self.first.as_ref()
    }

    #[inline]
    pub(super) fn front_mut(&mut self) -> Option<&mut T> {
        self.first.as_mut()
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> Option<&T> {
        index.checked_sub(1).map_or(self.front(), |index| self.rest.get(index))
    }

    #[inline(always)]
    pub(super) fn push_back(&mut self, value: T) {
        match &mut self.first {
            none @ None => *none = Some(value),
            Some(_) => self.rest.push_back(value),
        }
    }

    #[inline(always)]
    pub(super) fn pop_front(&mut self) -> Option<T> {
        let second = if self.rest.is_empty() { None } else { self.pop_second() };
        std::mem::replace(&mut self.first, second)
    }

    #[inline]
    fn pop_second(&mut self) -> Option<T> {
        if self.rest.capacity() > 64.max(4 * self.rest.len()) {
            self.rest.shrink_to(self.rest.capacity() / 2);
        }
        self.rest.pop_front()
    }

    /// The values in `range`, which must lie within the deque.
    pub(super) fn range(&self, range: Range<usize>) -> impl DoubleEndedIterator<Item = &T> {
        let first = self.first.iter().filter(move |_| range.start == 0 && range.end > 0);
        first.chain(self.rest.range(range.start.saturating_sub(1)..range.end.saturating_sub(1)))
    }

    pub(super) fn partition_point(&self, is_before: impl Fn(&T) -> bool) -> usize {
        self.front()
            .filter(|first| is_before(first))
            .map_or(0, |_| 1 + self.rest.partition_point(is_before))
    }

    /// Takes the first `count` values, which is at least one, and copies only the others.
    pub(super) fn take_front(&mut self, count: usize) -> VecDeque<T> {
        let mut later = self.rest.split_off(count - 1);
        let first = std::mem::replace(&mut self.first, later.pop_front());
        let mut taken = std::mem::replace(&mut self.rest, later);
        first.into_iter().for_each(|first| taken.push_front(first));
        taken
    }
}
