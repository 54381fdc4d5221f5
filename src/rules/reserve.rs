//! Lets a caller limit how many bytes one receive or peek takes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Asks the caller's function for room, one message at a time, until it first refuses.
#[derive(Clone)]
pub(crate) struct Reserve(Option<Arc<Asked<Grants>>>);

type Grants = dyn Fn(u64) -> bool + Send + Sync;

struct Asked<F: ?Sized> {
    has_refused: AtomicBool,
    reserve: F,
}

impl Reserve {
    pub(crate) const UNLIMITED: Self = Self(None);

    pub(crate) fn new(reserve: impl Fn(u64) -> bool + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(Asked { has_refused: AtomicBool::new(false), reserve })))
    }

    #[inline]
    pub(crate) fn is_unlimited(&self) -> bool {
        self.0.is_none()
    }

    /// Whether a message of this weight may be taken. A panic counts as a refusal, because it must
    /// not unwind through a lane's owner or a transaction that other callers share.
    #[inline]
    pub(crate) fn grants(&self, weight: u32) -> bool {
        let Some(asked) = &self.0 else { return true };
        let ask = AssertUnwindSafe(|| (asked.reserve)(weight.into()));
        let is_granted = !self.has_refused() && catch_unwind(ask).unwrap_or(false);
        asked.has_refused.store(!is_granted, Relaxed);
        is_granted
    }

    #[inline]
    pub(crate) fn has_refused(&self) -> bool {
        self.0.as_ref().is_some_and(|asked| asked.has_refused.load(Relaxed))
    }
}
