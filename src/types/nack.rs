//! How a message is given back.

use std::fmt;
use std::time::Duration;

use crate::limits;

/// The details of a nack. By default it is immediate, and counts as a failed attempt.
///
/// ```
/// # use std::time::Duration;
/// let outage = laneq::Nack::new().after(Duration::from_secs(5)).uncounted().reason("db is down");
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Nack {
    pub(crate) delay: Duration,
    pub(crate) uncounted: bool,
    pub(crate) permanent: bool,
    pub(crate) reason: Option<Box<str>>,
}

impl Nack {
    /// An immediate, counted nack with no reason.
    pub fn new() -> Self {
        Self::default()
    }

    /// Offers the message again only after `delay`. Its group waits with it.
    pub fn after(mut self, delay: Duration) -> Self {
        self.delay = delay;
        self
    }

    /// Charges no attempt, for work that never started or failed through no fault of the message.
    pub fn uncounted(mut self) -> Self {
        self.uncounted = true;
        self
    }

    /// Gives up on the message, whatever attempts it has left. It moves to the
    /// [dead-letter queue](crate::QueueConfig::dead_letter_queue), or with none, holds its group.
    /// A delay and [`uncounted`](Self::uncounted) then mean nothing.
    pub fn permanent(mut self) -> Self {
        self.permanent = true;
        self
    }

    /// What went wrong. It shows in the group's state and travels with a dead letter. The first
    /// [`REASON_BYTES`](limits::REASON_BYTES) are kept.
    pub fn reason(mut self, reason: impl fmt::Display) -> Self {
        let mut reason = reason.to_string();
        reason.truncate(reason.floor_char_boundary(limits::REASON_BYTES));
        self.reason = Some(reason.into());
        self
    }
}
