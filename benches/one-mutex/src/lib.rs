//! The sequential core and the window of laneq, from the shipped files, behind one mutex.
//!
//! Beside the real engine it shows what the lock-free part buys. It has no limits, counters,
//! waiters or timer thread and never reclaims a group, all of which is in its favour.

// The mounted files have much that this driver does not use.
#![allow(dead_code, unused_imports, unexpected_cfgs)]

mod driver;

pub use driver::{Delivery, OneMutex, Prepared};

#[path = "../../../src/atomic/mod.rs"]
mod atomic;
#[path = "../../../src/error/mod.rs"]
mod error;
#[path = "../../../src/kinds.rs"]
mod kinds;
#[path = "../../../src/limits.rs"]
mod limits;
#[path = "../../../src/rare.rs"]
mod rare;
#[path = "../../../src/rules/mod.rs"]
mod rules;
#[path = "../../../src/types/mod.rs"]
mod types;

#[path = "../../../src/sys"]
mod sys {
    pub(crate) mod prefetch;
    pub(crate) mod sizes;
    pub(crate) mod sync;
    pub(crate) mod time;
    pub(crate) mod timeline;
}
