//! The lock-free pieces, and the only module with `unsafe`.
//!
//! Each type keeps its atomics private and offers named transitions. `loom-tests` runs these
//! files as they are.

#![allow(unsafe_code)]

mod budget;
mod fifo;
mod inbox;
mod lease;
mod node;
mod owner;
mod pool;
mod spin_lock;

pub(crate) use budget::{Budget, Denied, Returns, ReturnsStripe};
pub(crate) use fifo::Fifo;
pub(crate) use inbox::Inbox;
pub(crate) use lease::{Lease, LeaseState, SavedLease, Snapshot};
pub(crate) use node::{Lent, Linked, Shared};
pub(crate) use owner::{Owned, OwnerGuard, PendingPasses, SenderGuard};
pub(crate) use pool::{EmptyNode, Pool, Spare, Spares};
pub(crate) use spin_lock::{SpinGuard, SpinLock};
