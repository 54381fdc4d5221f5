//! A deque that keeps its first value inline. Most groups have one message at a time, and then need
//! no buffer, nor the cache miss of reading one.

use std::collections::VecDeque;
use std::ops::Range;

pub(crate) struct Deque<T> {
    /// `None` only if `rest` is empty.
    first: Option<T>,
    rest: VecDeque<T>,
}

impl<T> Deque<T> {
    pub(crate) fn new() -> Self {
        Self { first: None, rest: VecDeque::new() }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        usize::from(self.first.is_some()) + self.rest.len()
    }

    #[inline]
    pub(crate) fn front(&self) -> Option<&T> {
        self.first.as_ref()
    }

    #[inline]
    pub(crate) fn front_mut(&mut self) -> Option<&mut T> {
        self.first.as_mut()
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> Option<&T> {
        index.checked_sub(1).map_or(self.front(), |index| self.rest.get(index))
    }

    pub(crate) fn get_mut(&mut self, index: usize) -> Option<&mut T> {
        index.checked_sub(1).map_or(self.first.as_mut(), |index| self.rest.get_mut(index))
    }

    #[inline(always)]
    pub(crate) fn push_back(&mut self, value: T) {
        match &mut self.first {
            none @ None => *none = Some(value),
            Some(_) => self.rest.push_back(value),
        }
    }

    #[inline(always)]
    pub(crate) fn pop_front(&mut self) -> Option<T> {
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
    pub(crate) fn range(&self, range: Range<usize>) -> impl DoubleEndedIterator<Item = &T> {
        let first = self.first.iter().filter(move |_| range.start == 0 && range.end > 0);
        first.chain(self.rest.range(range.start.saturating_sub(1)..range.end.saturating_sub(1)))
    }

    /// How many values have a key of at most `key`. The keys must rise.
    ///
    /// Each probe of a deep deque misses the cache. Keys tend to be evenly spread, so the first
    /// probes interpolate, and only the later ones bisect. `prefetch` asks for a value's key.
    pub(crate) fn count_through(
        &self,
        key: u64,
        key_of: impl Fn(&T) -> u64,
        prefetch: impl Fn(&T),
    ) -> usize {
        const INTERPOLATIONS: usize = 10;
        const DEEP: usize = 1 << 16;
        let probe = |index| (index, self.get(index).map_or(u64::MAX, &key_of));
        let mut low = probe(0);
        if self.first.is_none() || key <= low.1 {
            return usize::from(self.first.is_some() && key == low.1);
        }
        let mut high = probe(self.len() - 1);
        if key >= high.1 {
            return self.len();
        }
        let mut probes = 0;
        while low.1 < key && high.0 - low.0 > 1 {
            let span = high.0 - low.0;
            let share = (key - low.1) as f64 / (high.1 - low.1) as f64;
            let step =
                if probes < INTERPOLATIONS { share * span as f64 + 0.5 } else { span as f64 / 2. };
            let step = match probes {
                // The first guess is rough anyway, and places that are shared stay in the cache.
                0 if span > DEEP => step as usize / 512 * 512,
                _ => step as usize,
            };
            let guess = low.0 + step.clamp(1, span - 1);
            if probes == 2 && self.len() > DEEP {
                // The rest of the search most likely stays among these, so their misses overlap.
                self.range(guess.saturating_sub(2)..self.len().min(guess + 3)).for_each(&prefetch);
            }
            let middle = probe(guess);
            (low, high) = if middle.1 <= key { (middle, high) } else { (low, middle) };
            probes += 1;
        }
        low.0 + 1
    }

    /// Takes out a value other than the first, and moves those between it and the nearer end.
    pub(crate) fn remove(&mut self, index: usize) -> Option<T> {
        self.rest.remove(index.checked_sub(1)?)
    }

    /// Asks `keep` about each value in order, and drops those that it refuses.
    pub(crate) fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        let first = self.first.take().filter(&mut keep);
        // A `Vec` does this several times as fast as a `VecDeque`, and both share the buffer.
        let mut rest = Vec::from(std::mem::take(&mut self.rest));
        rest.retain(keep);
        self.rest = rest.into();
        self.first = first.or_else(|| self.rest.pop_front());
        if self.rest.capacity() > 64.max(4 * self.rest.len()) {
            self.rest.shrink_to(2 * self.rest.len());
        }
    }

    /// Takes the first `count` values, which is at least one, and copies only the others.
    pub(crate) fn take_front(&mut self, count: usize) -> VecDeque<T> {
        let mut later = self.rest.split_off(count - 1);
        let first = std::mem::replace(&mut self.first, later.pop_front());
        let mut taken = std::mem::replace(&mut self.rest, later);
        first.into_iter().for_each(|first| taken.push_front(first));
        taken
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_search_is_right_however_the_keys_are_spread() {
        let spreads: [fn(u64) -> u64; 3] = [|n| 3 * n + 1, |n| 1 << n, |n| n + n / 59 * (1 << 60)];
        for (spread, length) in spreads.into_iter().flat_map(|one| [0, 1, 2, 60].map(|n| (one, n)))
        {
            let (keys, mut deque) = (Vec::from_iter((0..length).map(spread)), Deque::new());
            keys.iter().for_each(|&key| deque.push_back(key));
            for key in keys
                .iter()
                .flat_map(|key| [key.saturating_sub(1), *key, key + 1])
                .chain([0, u64::MAX])
            {
                assert_eq!(
                    deque.count_through(key, |&key| key, |_| ()),
                    keys.partition_point(|&k| k <= key)
                );
            }
        }
    }

    #[test]
    fn a_search_of_a_deep_deque_is_right() {
        let (mut random, mut deque, mut key) = (fastrand::Rng::with_seed(1), Deque::new(), 0);
        let keys = Vec::from_iter((0..70_000).map(|_| {
            key += random.u64(1..5);
            deque.push_back(key);
            key
        }));
        for key in 0..=key {
            let count = deque.count_through(key, |&key| key, |_| ());
            assert_eq!(count, keys.partition_point(|&k| k <= key));
        }
    }
}
