//! Loom models of the files that laneq ships, mounted over this crate's `sync` and `sizes`.
//!
//! `pieces` checks each type of `atomic` alone, and the journal's group commit. `races` drives the
//! whole engine, through `harness`. `window` does so on one thread, for the sake of the small
//! sizes.
//!
//! | `unsafe` block in `src/atomic` | Model in `pieces` |
//! |---|---|
//! | `OwnerGuard::with` | `owner::one_owner_at_a_time` |
//! | `SenderGuard::if_owner` | `owner::one_sender_at_a_time_and_none_after_retirement` |
//! | Both dereferences of `SpinGuard` | `spin_lock::one_holder_at_a_time` |
//! | `EmptyNode::of` | `pool::a_node_is_reused_only_by_its_last_holder` |
//! | `Shared::node`, `into_unique` and `drop` | `node::a_lease_and_an_ack_count_rightly_beside_a_reader` |
//! | `Segment::write` and `read`, and their calls in `push` and `pop` | `fifo::two_pushers_against_a_popper` |
//! | Their calls in `push_all` and `pop_up_to` | `fifo::ranges_cross_segments_in_order` |
//! | The blocks that link, follow, count and reuse segments | `fifo::a_segment_is_reused_only_once_it_is_read` |
//! | `relink`, and its call in `push` | `inbox::two_pushes_against_a_drain` |
//! | Both calls of `relink` in `drain` | `inbox::two_drains_share_nothing` |
//! | `Box::from_raw` in `drain` | `inbox::dropping_frees_what_was_not_drained` |
//!
//! The same models check what the `unsafe impl`s of `Send` and `Sync` claim: that no two threads
//! reach an owned value, a slot or a link unordered.

#![cfg(test)]

/// The models leave much of the library's surface unused.
macro_rules! mount {
    ($($name:ident: $path:literal,)*) => {$(
        #[allow(unexpected_cfgs, dead_code, unused_imports)]
        #[allow(clippy::enum_variant_names, clippy::wrong_self_convention)]
        #[path = $path]
        mod $name;
    )*};
}

mount! {
    lock_free: "../../src/atomic/mod.rs",
    engine: "../../src/engine/mod.rs",
    error: "../../src/error/mod.rs",
    group_commit: "../../src/journal/group_commit.rs",
    kinds: "../../src/kinds.rs",
    limits: "../../src/limits.rs",
    rules: "../../src/rules/mod.rs",
    types: "../../src/types/mod.rs",
    clock: "../../src/clock/timer.rs",
    prefetch: "../../src/sys/prefetch.rs",
    rare: "../../src/rare.rs",
    time: "../../src/sys/time.rs",
    timeline: "../../src/sys/timeline.rs",
    wake: "../../src/sys/wake.rs",
}

/// The engine's models would not end if they also explored each step of these two pieces.
mod atomic {
    pub(crate) use crate::fifo::Fifo;
    pub(crate) use crate::lock_free::*;
    pub(crate) use crate::spin_lock::{SpinGuard, SpinLock};
}

mod sys {
    pub(crate) use crate::{prefetch, sizes, sync, time, timeline, wake};
}

mod explore;
mod fifo;
mod harness;
mod notebook;
mod pieces;
mod races;
pub(crate) mod sizes;
mod spin_lock;
pub(crate) mod sync;
mod task;
mod window;
