//! The cause of an error, in a form that can be cloned and compared.

use std::error::Error as StdError;
use std::ops::Deref;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

/// The error of another library that an [`Error`](super::Error) gives as its `source()`.
///
/// Any two sources compare equal, because the error's `cause` field has the same text and is
/// compared instead. The `Box` inside the `Arc` keeps the pointer thin, so that a `Result` stays
/// small.
#[derive(Clone, Debug)]
pub struct Source(Arc<AssertUnwindSafe<Box<dyn StdError + Send + Sync>>>);

impl Source {
    pub(crate) fn of(cause: impl StdError + Send + Sync + 'static) -> Option<Self> {
        Some(Self(Arc::new(AssertUnwindSafe(Box::new(cause)))))
    }
}

impl Deref for Source {
    type Target = dyn StdError + Send + Sync;

    fn deref(&self) -> &Self::Target {
        &***self.0
    }
}

impl PartialEq for Source {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Source {}
