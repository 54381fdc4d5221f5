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
#[path = "../../../src/config/mod.rs"]
mod config;
#[path = "../../../src/error.rs"]
mod error;
#[path = "../../../src/group.rs"]
mod group;
#[path = "../../../src/head_version.rs"]
mod head_version;
#[path = "../../../src/id.rs"]
mod id;
#[path = "../../../src/labels.rs"]
mod labels;
#[path = "../../../src/limits.rs"]
mod limits;
#[path = "../../../src/sizes.rs"]
mod sizes;
#[path = "../../../src/sync/mod.rs"]
mod sync;
#[path = "../../../src/time.rs"]
mod time;
#[path = "../../../src/timeline.rs"]
mod timeline;

#[path = "../../../src/engine"]
mod engine {
    pub(crate) mod backlog;
    pub(crate) mod fingerprint;
    mod reserve;
    pub(crate) mod rules;
    pub(crate) mod stored;
    pub(crate) mod window;

    pub(crate) use self::reserve::Reserve;
}
