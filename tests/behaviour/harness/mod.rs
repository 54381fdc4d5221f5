//! What every case imports.

#[macro_use]
mod checks;
#[macro_use]
pub mod stores;
mod fixture;
mod handles;
mod runs;
mod shorthand;
mod tests;
mod waiting;

pub use std::time::Duration;

pub use laneq::*;

pub use self::checks::{Outcome, claim_lost, full, invalid, lost};
pub use self::fixture::{Fixture, run};
// These hide the library's types of the same names.
pub use self::handles::{Claim, Delivery, FactStore, Queue, Transaction};
pub use self::shorthand::{SIZE, bodies, fifo, large, message, millis, secs, standard, text};
pub use self::waiting::in_parallel;

/// The harness returns its futures boxed. The body of an `async fn` is compiled again in every
/// module that awaits it, which for this suite takes minutes.
pub type Call<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + 'a>>;
