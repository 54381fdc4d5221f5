//! Where a value waits for its receiver.

use crate::atomic::SpinLock;
use crate::error::SendError;

/// A value that can be taken through a shared reference.
///
/// Only one thread ever takes it, so the lock is never contended. It is there to make the slot
/// `Sync`, as the engine needs, when `T` is only `Send`.
pub(super) struct Slot<T>(SpinLock<Option<T>>);

impl<T> Slot<T> {
    #[inline]
    pub(super) fn new(value: T) -> Self {
        Self(SpinLock::new(Some(value)))
    }

    #[inline]
    pub(super) fn take(&self) -> T {
        self.0.lock().take().expect("a slot is refused or delivered, and only once")
    }
}

/// Gives the sender of a refused slot its value.
pub(super) fn hand_back<T>(refused: SendError<Slot<T>>) -> SendError<T> {
    refused.map(|slot| slot.take())
}
