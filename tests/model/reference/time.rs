//! The documented rounding: a deadline is a whole millisecond, and never early.

use std::time::Duration;

/// The time since the Unix epoch.
pub type Time = Duration;

pub const NEVER: Time = Duration::MAX;
/// Where clocks stop: the start of the year 2200.
pub const END_OF_TIME: Time = Duration::from_secs(7_258_118_400);

pub fn round_up(duration: Duration) -> Duration {
    Duration::from_millis(duration.as_nanos().div_ceil(1_000_000) as u64)
}

/// When something that starts at `start` is over. With no length it is over already.
pub fn end_of(start: Time, length: impl Into<Option<Duration>>) -> Time {
    match length.into() {
        None => NEVER,
        Some(Duration::ZERO) => Duration::from_millis(start.as_millis() as u64),
        Some(length) => round_up(start) + round_up(length),
    }
}
