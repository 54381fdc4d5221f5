//! The nine promises, clause by clause.

mod blocking;
mod bounds;
mod cancellation;
mod deduplication;
mod durability;
mod isolation;
mod leases;
mod no_silent_loss;
mod order;
