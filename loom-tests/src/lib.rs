//! Loom models of the files that laneq ships, mounted over this crate's `sync` and `sizes`.
//!
//! `pieces` checks each type of `atomic` alone, and the journal's group commit. `races` drives the
//! whole engine, through `harness`. `window` does so on one thread, for the sake of the small
//! sizes.
//!
//! | `unsafe` block in `src/atomic` | Model in `pieces` |
//! |---|---|
//! | `OwnerGuard::with` | `owner::one_owner_at_a_time` |
//! | `Linked::relink`, and its call in `push` | `inbox::two_pushes_against_a_drain` |
//! | Both calls of `relink` in `drain` | `inbox::two_drains_share_nothing` |
//! | `Arc::from_raw` in `drain` | `inbox::dropping_frees_what_was_not_drained` |
//!
//! The same models check what the `unsafe impl`s of `Send` and `Sync` claim: that no two threads
//! reach an owned value or a link unordered.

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
    atomic: "../../src/atomic/mod.rs",
    engine: "../../src/engine/mod.rs",
    error: "../../src/error/mod.rs",
    group_commit: "../../src/journal/group_commit.rs",
    kinds: "../../src/kinds.rs",
    limits: "../../src/limits.rs",
    rules: "../../src/rules/mod.rs",
    types: "../../src/types/mod.rs",
    clock: "../../src/clock/timer.rs",
    time: "../../src/sys/time.rs",
    timeline: "../../src/sys/timeline.rs",
    wake: "../../src/sys/wake.rs",
}

mod sys {
    pub(crate) use crate::{sizes, sync, time, timeline, wake};
}

mod explore;
mod harness;
mod notebook;
mod pieces;
mod races;
pub(crate) mod sizes;
pub(crate) mod sync;
mod task;
mod window;
