//! What a receiver of [`OwnedLanes`](super::OwnedLanes) holds while it works.

use std::fmt;

use super::Slot;
use crate::api::lanes::Leased;
use crate::types::id::MessageId;

/// Blocks the group of a value from [`OwnedLanes`](super::OwnedLanes). Dropping it, in a panic too,
/// lets the group go on.
///
/// Bind it to a name such as `_guard`, because the pattern `_` can drop it at once. It can move to
/// another thread or task, and can outlive the lanes.
///
/// ```
/// let lanes = laneq::OwnedLanes::new();
/// lanes.send("a", 1)?;
/// lanes.send("a", 2)?;
///
/// let (first, guard) = lanes.receive()?;
/// assert_eq!((first, guard.group()), (1, "a"));
/// assert!(lanes.try_receive().is_none());
///
/// drop(guard);
/// assert_eq!(lanes.receive()?.0, 2);
/// # Ok::<(), laneq::Error>(())
/// ```
#[must_use = "its group goes on as soon as it is dropped"]
pub struct GroupGuard<T: Send + 'static>(Leased<Slot<T>>);

/// Takes the value out of a delivery, and keeps the lease as the guard.
#[inline]
pub(super) fn hand_over<T: Send>(leased: Leased<Slot<T>>) -> (T, GroupGuard<T>) {
    (leased.value().take(), GroupGuard(leased))
}

impl<T: Send + 'static> GroupGuard<T> {
    /// The group that it blocks.
    pub fn group(&self) -> &str {
        self.0.group()
    }

    /// The ID that the value's send returned, and that log events give.
    pub fn id(&self) -> MessageId {
        self.0.id()
    }

    /// The sequence number that the value's send returned.
    pub fn sequence(&self) -> u64 {
        self.0.sequence()
    }
}

impl<T: Send + 'static> Drop for GroupGuard<T> {
    #[inline]
    fn drop(&mut self) {
        let Self(Leased(grant)) = self;
        grant.release();
    }
}

impl<T: Send + 'static> fmt::Debug for GroupGuard<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GroupGuard")
            .field("group", &self.group())
            .field("sequence", &self.sequence())
            .finish()
    }
}
