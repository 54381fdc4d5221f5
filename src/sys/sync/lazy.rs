//! Values that are allocated at their first use, so that an empty queue is small.

use std::sync::OnceLock;

use super::Mutex;

pub(crate) struct LazyArray<T, const N: usize> {
    values: [OnceLock<Box<T>>; N],
    creating: Mutex<()>,
}

impl<T: Default, const N: usize> LazyArray<T, N> {
    pub(crate) fn new() -> Self {
        Self { values: [const { OnceLock::new() }; N], creating: Mutex::new(()) }
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> Option<&T> {
        self.values[index].get().map(Box::as_ref)
    }

    #[inline]
    pub(crate) fn get_or_create(&self, index: usize) -> &T {
        self.get(index).unwrap_or_else(|| self.create(index))
    }

    #[cold]
    fn create(&self, index: usize) -> &T {
        let _creating = self.creating.lock();
        self.values[index].get_or_init(Box::default)
    }

    /// The values so far, without a lock.
    pub(crate) fn existing(&self) -> impl Iterator<Item = &T> {
        self.values.iter().filter_map(|value| value.get().map(Box::as_ref))
    }

    /// As `existing`. Whoever uses a value that this leaves out sees all that the caller did
    /// before.
    pub(crate) fn all(&self) -> impl Iterator<Item = &T> {
        drop(self.creating.lock());
        self.existing()
    }
}
