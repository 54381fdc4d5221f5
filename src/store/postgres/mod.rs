//! Queues in PostgreSQL, shared by any number of processes. `docs/postgres.md` gives the design.
//!
//! ```text
//! queue, facts, commit, catalog, chores ─▶ work ─▶ database ─▶ PostgreSQL
//!                                           │
//!                                   the engine's rules
//! ```
//!
//! The rules of a queue are not written again in SQL. A transaction locks the rows of some groups,
//! runs the engine's own [`Backlog`](crate::rules::backlog::Backlog) on them, and writes back what
//! changed.

#[macro_use]
mod database;

mod catalog;
mod chores;
mod clock;
mod commit;
mod counters;
mod executor;
mod expiry;
mod facts;
mod queue;
mod schema;
mod shares;
mod signals;
mod store;
mod timers;
mod work;

pub(crate) use self::facts::SharedFacts;
pub(crate) use self::queue::{Fetched, HistoryCursor, PgReceiver, SharedQueue};
pub(crate) use self::store::{Settings, Store};
