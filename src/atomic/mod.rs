//! The lock-free pieces, and the only module with `unsafe`.
//!
//! Each type keeps its atomics private and offers named transitions. `loom-tests` runs these
//! files as they are.

#![allow(unsafe_code)]

mod budget;
mod inbox;
mod lease;
mod owner;

pub(crate) use budget::{Budget, Denied, Returns};
pub(crate) use inbox::{Inbox, Linked};
pub(crate) use lease::{Lease, LeaseState, SavedLease, Snapshot};
pub(crate) use owner::{Owned, OwnerGuard, PendingPasses};
