//! Keys in order of arrival, at 24 bytes each, in chunks so that no push moves more than a chunk.

use std::collections::VecDeque;

use crate::rules::fingerprint::Fingerprint;
use crate::sys::prefetch::Address;
use crate::sys::sizes::{CHUNK_KEYS, CHUNK_OFFSET_MAX};

/// Where a key is in its ring. Positions wrap, long after the key that had one has gone.
pub(super) type Position = u32;

#[derive(Clone, Copy)]
pub(crate) struct Key {
    pub(crate) fingerprint: Fingerprint,
    pub(crate) sequence: u64,
    pub(crate) accepted_millis: u64,
}

/// A key with its numbers relative to those of its chunk.
struct Packed {
    fingerprint: Fingerprint,
    sequence: u32,
    millis: u32,
}

/// A chunk is closed early when a key lies too far from its first.
#[derive(Default)]
struct Chunk {
    first_sequence: u64,
    first_millis: u64,
    keys: Vec<Packed>,
}

impl Chunk {
    #[inline(always)]
    fn pack(&self, key: Key) -> Option<Packed> {
        let sequence = key.sequence.wrapping_sub(self.first_sequence);
        let millis = key.accepted_millis.wrapping_sub(self.first_millis);
        let packed = Packed {
            fingerprint: key.fingerprint,
            sequence: sequence as u32,
            millis: millis as u32,
        };
        (sequence | millis <= CHUNK_OFFSET_MAX.into()).then_some(packed)
    }

    #[inline]
    fn unpack(&self, packed: &Packed) -> Key {
        Key {
            fingerprint: packed.fingerprint,
            sequence: self.first_sequence + u64::from(packed.sequence),
            accepted_millis: self.first_millis + u64::from(packed.millis),
        }
    }
}

pub(super) struct Ring {
    /// None of these is empty.
    closed: VecDeque<Chunk>,
    /// The chunk after them, which is empty only if the ring is. It is kept here so that a push
    /// follows one pointer.
    open: Chunk,
    /// The position of the first slot of the first chunk.
    start: Position,
    /// The position of the first slot of the open chunk.
    open_start: Position,
    /// Keys at the front of the first chunk that have been removed.
    removed: u32,
    len: usize,
    newest_millis: u64,
}

impl Ring {
    pub(super) fn new() -> Self {
        // Starting just short of the wrap makes every ring cross it early, in every test.
        let start = 0u32.wrapping_sub(CHUNK_KEYS);
        let (closed, open) = Default::default();
        Self { closed, open, start, open_start: start, removed: 0, len: 0, newest_millis: 0 }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn start(&self) -> Position {
        self.start
    }

    /// Every key's position is less than this far from the start.
    #[inline]
    pub(super) fn span(&self) -> usize {
        (self.closed.len() + 1) * CHUNK_KEYS as usize
    }

    pub(super) fn push(&mut self, key: Key) -> Position {
        self.try_push(key).unwrap_or_else(|| self.grow_and_push(key.fingerprint, key.sequence))
    }

    /// Pushes a key if the open chunk can take it as it is.
    #[inline(always)]
    pub(super) fn try_push(&mut self, mut key: Key) -> Option<Position> {
        // Threads read the clock before they lock, so times can arrive slightly out of order.
        self.newest_millis = self.newest_millis.max(key.accepted_millis);
        key.accepted_millis = self.newest_millis;
        let (slot, packed) = (self.open.keys.len(), self.open.pack(key)?);
        if slot == self.open.keys.capacity() {
            return None;
        }
        // This serves the next pushes, since no hardware prefetcher follows so many rings.
        Address(self.open.keys.as_ptr().wrapping_add(slot + 3).addr()).prefetch(1);
        self.open.keys.push(packed);
        self.len += 1;
        Some(self.open_start.wrapping_add(slot as u32))
    }

    #[cold]
    fn grow_and_push(&mut self, fingerprint: Fingerprint, sequence: u64) -> Position {
        let key = Key { fingerprint, sequence, accepted_millis: self.newest_millis };
        if self.closed.is_empty() && self.removed > 0 {
            self.reuse_removed_slots();
            if let Some(position) = self.try_push(key) {
                return position;
            }
        }
        let slot = self.open.keys.len();
        match self.open.pack(key).filter(|_| (1..CHUNK_KEYS as usize).contains(&slot)) {
            Some(packed) => {
                self.open.keys.reserve_exact(slot.min(CHUNK_KEYS as usize - slot));
                self.open.keys.push(packed);
            }
            None => {
                // A first chunk grows as needed, so that a quiet queue stays small.
                let mut keys = Vec::with_capacity(if slot == 0 { 1 } else { CHUNK_KEYS as usize });
                keys.push(Packed { fingerprint, sequence: 0, millis: 0 });
                let chunk =
                    Chunk { first_sequence: sequence, first_millis: key.accepted_millis, keys };
                let full = std::mem::replace(&mut self.open, chunk);
                self.closed.extend((slot > 0).then_some(full));
            }
        }
        self.len += 1;
        self.open_start = self.position(self.closed.len(), 0);
        self.position(self.closed.len(), self.open.keys.len() - 1)
    }

    /// Moves the keys of the only chunk to its front, where they keep their positions. Otherwise a
    /// trickle that never leaves the ring empty would fill whole chunks with removed keys.
    fn reuse_removed_slots(&mut self) {
        let keys = &mut self.open.keys;
        keys.drain(..self.removed as usize);
        if keys.len() <= keys.capacity() / 4 {
            keys.shrink_to(2 * keys.len());
        }
        self.start = self.start.wrapping_add(std::mem::take(&mut self.removed));
        self.open_start = self.start;
    }

    #[inline]
    fn position(&self, chunk: usize, slot: usize) -> Position {
        self.start.wrapping_add((chunk * CHUNK_KEYS as usize + slot) as u32)
    }

    #[inline]
    fn chunk(&self, number: usize) -> Option<&Chunk> {
        self.closed.get(number).or((number == self.closed.len()).then_some(&self.open))
    }

    /// `None` once the key has been removed.
    #[inline]
    pub(super) fn get(&self, position: Position) -> Option<Key> {
        let offset = position.wrapping_sub(self.start);
        let chunk = self.chunk((offset / CHUNK_KEYS) as usize)?;
        let packed = chunk.keys.get((offset % CHUNK_KEYS) as usize)?;
        (offset >= self.removed).then(|| chunk.unpack(packed))
    }

    pub(super) fn oldest(&self) -> Option<Key> {
        self.get(self.start.wrapping_add(self.removed))
    }

    #[inline]
    pub(super) fn for_each(&self, mut visit: impl FnMut(Position, Fingerprint)) {
        for (number, chunk) in self.closed.iter().chain([&self.open]).enumerate() {
            let removed = if number == 0 { self.removed as usize } else { 0 };
            let mut position = self.position(number, removed);
            // Chunks lie apart, and are too short for the hardware to prefetch.
            if let Some(next) = self.chunk(number + 1) {
                next.keys
                    .chunks(8)
                    .for_each(|keys| Address::of(&keys[0]).prefetch(8 * size_of::<Packed>()));
            }
            for packed in &chunk.keys[removed..] {
                visit(position, packed.fingerprint);
                position = position.wrapping_add(1);
            }
        }
    }

    /// Removes the oldest keys for which `expired` holds, and returns how many.
    pub(super) fn remove_while(&mut self, expired: impl Fn(Key) -> bool) -> usize {
        let before = self.len;
        while self.len > 0 {
            let chunk = self.closed.front().unwrap_or(&self.open);
            let live = &chunk.keys[self.removed as usize..];
            let count = live.partition_point(|packed| expired(chunk.unpack(packed)));
            self.len -= count;
            if count < live.len() {
                self.removed += count as u32;
                break;
            }
            if self.closed.pop_front().is_none() {
                self.open = Chunk::default();
            }
            self.start = self.start.wrapping_add(CHUNK_KEYS);
            self.removed = 0;
        }
        if self.closed.len() <= self.closed.capacity() / 4 {
            self.closed.shrink_to_fit();
        }
        before - self.len
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn slots(ring: &Ring) -> usize {
        ring.closed.iter().chain([&ring.open]).map(|chunk| chunk.keys.capacity()).sum()
    }

    /// Pushes a key for each sequence number, and keeps the last `live`. Returns the most slots
    /// that the ring had.
    fn trickle(ring: &mut Ring, sequences: std::ops::Range<u64>, live: u64) -> usize {
        let step = |sequence: u64| {
            let fingerprint = u128::from(sequence).into();
            ring.push(Key { fingerprint, sequence, accepted_millis: sequence });
            ring.remove_while(|key| key.sequence + live <= sequence);
            slots(ring)
        };
        sequences.map(step).max().unwrap()
    }

    #[test]
    fn a_trickle_takes_room_only_for_its_live_keys() {
        for (live, slots) in [(1, 2), (5, 8), (40, 64), (127, 128)] {
            assert_eq!(trickle(&mut Ring::new(), 0..1000, live), slots, "{live} keys");
        }
    }

    #[test]
    fn a_trickle_gives_back_the_room_of_a_burst() {
        let mut ring = Ring::new();
        trickle(&mut ring, 0..1000, 1000);
        trickle(&mut ring, 1000..1200, 5);
        assert_eq!(trickle(&mut ring, 1200..2000, 5), 10);
    }
}
