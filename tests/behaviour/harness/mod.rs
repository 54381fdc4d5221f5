//! What every case imports.

#[macro_use]
mod checks;
#[macro_use]
pub mod stores;
mod fixture;
mod shorthand;
mod waiting;

pub use std::time::Duration;

pub use laneq::*;

pub use self::checks::{Outcome, full, invalid, lost};
pub use self::fixture::{Fixture, run};
pub use self::shorthand::{SIZE, Shorthand, bodies, fifo, message, millis, secs, standard, text};
pub use self::waiting::in_parallel;
