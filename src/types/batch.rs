//! A batch: its reply, and how its entries are worked through.

use std::ops::Deref;

use hashbrown::HashMap;

use crate::error::{Error, Result};
use crate::sys::sizes::BATCH_CHUNK;

/// One result for each entry of a batch, in the same order. It dereferences to a slice.
#[derive(Clone, Debug)]
#[must_use = "entries can fail one by one: look at them, or call `all_ok`"]
pub struct BatchResults<T, E = Error>(pub(crate) Vec<Result<T, E>>);

impl<T, E> BatchResults<T, E> {
    /// The value of every entry.
    ///
    /// # Errors
    ///
    /// The error of the first entry that failed. Other entries may still have succeeded. Later
    /// errors are dropped, with any messages that they hand back, so iterate to send those again.
    pub fn all_ok(self) -> Result<Vec<T>, E> {
        self.0.into_iter().collect()
    }
}

impl<T, E> Deref for BatchResults<T, E> {
    type Target = [Result<T, E>];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T, E> IntoIterator for BatchResults<T, E> {
    type Item = Result<T, E>;
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a, T, E> IntoIterator for &'a BatchResults<T, E> {
    type Item = &'a Result<T, E>;
    type IntoIter = std::slice::Iter<'a, Result<T, E>>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

pub(crate) type Chunk<T> = arrayvec::ArrayVec<T, BATCH_CHUNK>;

/// Runs `process` on a few entries at a time. The caller's iterator may be slow, so it must not
/// run between a reading of the clock and its use.
#[inline]
pub(crate) fn in_chunks<I, T, E>(
    entries: impl IntoIterator<Item = I>,
    mut process: impl FnMut(&mut Chunk<I>, &mut Vec<Result<T, E>>),
) -> BatchResults<T, E> {
    let mut entries = entries.into_iter().fuse();
    let mut results = Vec::with_capacity(entries.size_hint().0.min(1 << 16));
    let mut chunk = Chunk::new();
    loop {
        chunk.extend(entries.by_ref().take(BATCH_CHUNK));
        if chunk.is_empty() {
            return BatchResults(results);
        }
        process(&mut chunk, &mut results);
        chunk.clear();
    }
}

/// The groups of a batch that have met a limit, with the error that each met.
#[derive(Default)]
pub(crate) struct StalledGroups(HashMap<Box<str>, Error>);

impl StalledGroups {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn check(&self, group: &str) -> Result<()> {
        self.0.get(group).cloned().map_or(Ok(()), Err)
    }

    pub(crate) fn note(&mut self, group: &str, refusal: &Error) {
        if matches!(refusal, Error::Full { .. }) {
            self.0.insert(group.into(), refusal.clone());
        }
    }
}
