//! A box that is usually absent.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};

/// An `Option<Box<T>>` whose destructor is one test where it is inlined. The compiler would
/// otherwise call the whole destructor of `T`, and save its registers, only to find nothing to do.
#[derive(Clone)]
pub(crate) struct Rare<T>(ManuallyDrop<Option<Box<T>>>);

impl<T> Rare<T> {
    pub(crate) const NONE: Self = Self(ManuallyDrop::new(None));
}

impl<T> From<Option<T>> for Rare<T> {
    fn from(value: Option<T>) -> Self {
        Self(ManuallyDrop::new(value.map(Box::new)))
    }
}

impl<T> Deref for Rare<T> {
    type Target = Option<Box<T>>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T> DerefMut for Rare<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<T> Drop for Rare<T> {
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        #[inline(never)]
        fn drop_out_of_line<T>(_: Option<Box<T>>) {}

        if self.0.is_some() {
            drop_out_of_line(self.0.take());
        }
    }
}
