//! The whole engine. Messages are numbers, and most models return the order of their delivery.

mod closing;
mod committing;
mod leases;
mod purging;
mod receiving;
mod recording;
mod releasing;
mod room;
mod sending;
mod short_paths;
mod single_messages;
mod tenants;
mod timers;
mod waiting;
