//! What every case imports.

#[macro_use]
mod stores;
mod client;
mod fixture;
mod http;
mod query;
mod queue;
mod reply;

pub use laneq::blocking::wait;
pub use serde_json::{Value, json};

pub use self::client::Protocol;
pub use self::fixture::{Fixture, START, eventually};
pub use self::queue::{Queue, bodies, entry, items, text};
pub use self::reply::{INVALID, MISSING, NO_QUEUE, Reply};
pub use self::stores::Store;
