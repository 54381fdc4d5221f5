//! What a `Worker` does, in memory, on disk and on PostgreSQL.
//!
//! Each case is an `async fn` that gets a [`Fixture`](harness::Fixture) and runs on tokio's paused
//! clock, so its times are exact and cost nothing. The `cases!` list at the end of its file makes
//! it one test for each store. A case that is not listed is dead code, and does not compile.
//!
//! `A1` is the first message of group `A`, and `A1@2` says that its handler started at 2 seconds.

#![deny(dead_code)]

#[macro_use]
mod harness;

mod backoff;
mod batches;
mod busy;
#[cfg(unix)]
#[path = "../cluster/mod.rs"]
mod cluster;
mod draining;
mod endings;
mod facts;
mod failures;
mod follow_ups;
mod gate;
mod json;
mod leases;
mod order;
mod races;
mod settings;
mod shutdown;
mod slow_disk;
mod spans;
mod standard;
mod takeovers;
