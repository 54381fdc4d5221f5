//! Stand-ins for the library's handles, which go on working when the broker is reopened.
//!
//! Each call is one [`Step`](super::runs::Step), and is passed to the handle of the current run.

mod broker;
mod delivery;
mod facts;
mod queue;
mod replay;
mod transaction;

pub use self::broker::Broker;
pub use self::delivery::{Deliveries, Delivery};
pub use self::facts::{Claim, FactStore};
pub use self::queue::Queue;
pub use self::transaction::Transaction;
