//! The only module that calls the engine: a queue of numbers, on a clock that moves by hand.

mod clock;
mod delivery;
mod queue;
mod value;

use std::time::Duration;

pub(crate) use self::delivery::{Delivery, Settled, settled};
pub(crate) use self::queue::{Queue, commit};
use crate::types::config::QueueConfig;

/// The length of a lease, in milliseconds. It is short enough to need an exact timer.
pub(crate) const LEASE: u64 = 100;
/// Long enough for a lane's next coarse timer to fall due.
pub(crate) const COARSE_TIMER: u64 = 1100;

pub(crate) fn fifo() -> QueueConfig {
    QueueConfig::fifo().visibility_timeout(Duration::from_millis(LEASE))
}
