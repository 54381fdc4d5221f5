//! Keys in order of arrival, at 24 bytes each, in chunks so that growing never moves them.

use std::collections::VecDeque;

use prefetch_index::prefetch_index;

use crate::rules::fingerprint::Fingerprint;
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

/// A chunk is never empty. It is closed early when a key lies too far from its first.
struct Chunk {
    first_sequence: u64,
    first_millis: u64,
    keys: Vec<Packed>,
}

impl Chunk {
    #[inline]
    fn pack(&self, key: Key) -> Option<Packed> {
        let offset = |value: u64, first: u64| {
            let offset = value.checked_sub(first)?;
            (offset <= CHUNK_OFFSET_MAX.into()).then_some(offset as u32)
        };
        Some(Packed {
            fingerprint: key.fingerprint,
            sequence: offset(key.sequence, self.first_sequence)?,
            millis: offset(key.accepted_millis, self.first_millis)?,
        })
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
    chunks: VecDeque<Chunk>,
    /// The position of the first slot of the first chunk.
    start: Position,
    /// Keys at the front of the first chunk that have been removed.
    removed: u32,
    len: usize,
    newest_millis: u64,
}

impl Ring {
    pub(super) fn new() -> Self {
        // Starting just short of the wrap makes every ring cross it early, in every test.
        let start = 0u32.wrapping_sub(CHUNK_KEYS);
        Self { chunks: VecDeque::new(), start, removed: 0, len: 0, newest_millis: 0 }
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
        self.chunks.len() * CHUNK_KEYS as usize
    }

    #[inline]
    pub(super) fn prefetch_end(&self) {
        if let Some(chunk) = self.chunks.back() {
            prefetch_index(std::slice::from_ref(chunk), 0);
        }
    }

    #[inline]
    pub(super) fn push(&mut self, mut key: Key) -> Position {
        // Threads read the clock before they lock, so times can arrive slightly out of order.
        self.newest_millis = self.newest_millis.max(key.accepted_millis);
        key.accepted_millis = self.newest_millis;
        self.len += 1;
        if let Some(chunk) = self.chunks.back_mut()
            && chunk.keys.len() < CHUNK_KEYS as usize
            && let Some(packed) = chunk.pack(key)
        {
            let slot = chunk.keys.len();
            chunk.keys.push(packed);
            // This serves the next pushes, since no hardware prefetcher follows so many rings.
            prefetch_index(&chunk.keys, slot + 3);
            return self.position(self.chunks.len() - 1, slot);
        }
        self.start_chunk(key);
        self.position(self.chunks.len() - 1, 0)
    }

    fn start_chunk(&mut self, key: Key) {
        // A first chunk grows as needed, so that a quiet queue stays small.
        let mut keys =
            Vec::with_capacity(if self.chunks.is_empty() { 1 } else { CHUNK_KEYS as usize });
        keys.push(Packed { fingerprint: key.fingerprint, sequence: 0, millis: 0 });
        let (first_sequence, first_millis) = (key.sequence, key.accepted_millis);
        self.chunks.push_back(Chunk { first_sequence, first_millis, keys });
    }

    #[inline]
    fn position(&self, chunk: usize, slot: usize) -> Position {
        self.start.wrapping_add((chunk * CHUNK_KEYS as usize + slot) as u32)
    }

    /// `None` once the key has been removed.
    #[inline]
    pub(super) fn get(&self, position: Position) -> Option<Key> {
        let offset = position.wrapping_sub(self.start);
        let chunk = self.chunks.get((offset / CHUNK_KEYS) as usize)?;
        let packed = chunk.keys.get((offset % CHUNK_KEYS) as usize)?;
        (offset >= self.removed).then(|| chunk.unpack(packed))
    }

    pub(super) fn oldest(&self) -> Option<Key> {
        self.get(self.start.wrapping_add(self.removed))
    }

    pub(super) fn for_each(&self, mut visit: impl FnMut(Position, Fingerprint)) {
        for (number, chunk) in self.chunks.iter().enumerate() {
            let removed = if number == 0 { self.removed as usize } else { 0 };
            for (slot, packed) in chunk.keys.iter().enumerate().skip(removed) {
                visit(self.position(number, slot), packed.fingerprint);
            }
        }
    }

    /// Removes the oldest keys for which `expired` holds, and returns how many.
    pub(super) fn remove_while(&mut self, expired: impl Fn(Key) -> bool) -> usize {
        let before = self.len;
        while let Some(chunk) = self.chunks.front() {
            let live = &chunk.keys[self.removed as usize..];
            let count = live.partition_point(|packed| expired(chunk.unpack(packed)));
            self.len -= count;
            if count < live.len() {
                self.removed += count as u32;
                break;
            }
            self.chunks.pop_front();
            self.start = self.start.wrapping_add(CHUNK_KEYS);
            self.removed = 0;
        }
        if self.chunks.len() <= self.chunks.capacity() / 4 {
            self.chunks.shrink_to_fit();
        }
        before - self.len
    }
}
