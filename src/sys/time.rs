//! Instants and lengths of time as plain integers.

use std::time::{Duration, SystemTime};

use crate::error::{Error, Result};
use crate::limits;

const MICROS_PER_MILLI: u64 = 1000;

/// Microseconds since the Unix epoch. Unless it is named as the wall clock's, it is broker time,
/// which a `Timeline` turns into the time to show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Time(u64);

impl Time {
    /// The width of a deadline in milliseconds, which reaches the year 2248.
    pub(crate) const MILLIS_BITS: u32 = 43;
    pub(crate) const ZERO: Self = Self(0);
    pub(crate) const NEVER: Self = Self::from_millis((1 << Self::MILLIS_BITS) - 1);
    /// Clocks stop here, in the year 2200, so that every finite deadline is before `NEVER`.
    pub(crate) const CLOCK_MAX: Self = Self::from_millis(7_258_118_400_000);

    pub(crate) fn wall_clock() -> Self {
        Self::from_system(SystemTime::now())
    }

    /// Undoes [`to_system`](Self::to_system).
    pub(crate) fn from_system(time: SystemTime) -> Self {
        Self::ZERO.advanced_by(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
    }

    pub(crate) const fn from_micros(micros: u64) -> Self {
        Self(micros)
    }

    pub(crate) const fn from_millis(millis: u64) -> Self {
        Self(millis.saturating_mul(MICROS_PER_MILLI))
    }

    pub(crate) const fn micros(self) -> u64 {
        self.0
    }

    pub(crate) const fn millis(self) -> u64 {
        self.0 / MICROS_PER_MILLI
    }

    pub(crate) const fn millis_rounded_up(self) -> u64 {
        self.0.saturating_add(MICROS_PER_MILLI - 1) / MICROS_PER_MILLI
    }

    /// What a clock that showed `self` shows after `elapsed`.
    #[inline]
    pub(crate) fn advanced_by(self, elapsed: Duration) -> Self {
        let micros = u64::try_from(elapsed.as_micros()).unwrap_or(u64::MAX);
        Self(self.0.saturating_add(micros)).min(Self::CLOCK_MAX)
    }

    /// The time `micros` later, or earlier if that is negative.
    pub(crate) fn shifted(self, micros: i64) -> Self {
        Self(self.0.saturating_add_signed(micros)).min(Self::NEVER)
    }

    /// Undoes [`shifted`](Self::shifted).
    pub(crate) fn offset_from(self, other: Self) -> i64 {
        self.0.wrapping_sub(other.0).cast_signed()
    }

    /// The deadline `span` from now: a whole millisecond, never early, and already due for zero.
    #[inline]
    pub(crate) fn after(self, span: Millis) -> Self {
        match span {
            Millis::ZERO => Self::from_millis(self.millis()),
            _ => Self(
                (self.millis_rounded_up() + span.0).min(Self::NEVER.millis()) * MICROS_PER_MILLI,
            ),
        }
    }

    /// When a delay ends. A delay of zero is over even for a thread that read the clock earlier.
    #[inline]
    pub(crate) fn after_delay(self, delay: Millis) -> Self {
        if delay == Millis::ZERO { Self::ZERO } else { self.after(delay) }
    }

    /// Zero if `earlier` is in fact later.
    pub(crate) fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.micros_since(earlier))
    }

    #[inline]
    pub(crate) fn micros_since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }

    pub(crate) fn to_system(self) -> SystemTime {
        SystemTime::UNIX_EPOCH + self.since(Self::ZERO)
    }

    pub(crate) fn finite(self) -> Option<Self> {
        (self < Self::NEVER).then_some(self)
    }
}

/// A checked length of time, in whole milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Millis(u64);

impl Millis {
    pub(crate) const ZERO: Self = Self(0);
    pub(crate) const UNLIMITED: Self = Self(Time::NEVER.millis());

    pub(crate) const fn from_millis(millis: u64) -> Self {
        Self(millis)
    }

    pub(crate) const fn millis(self) -> u64 {
        self.0
    }

    pub(crate) const fn micros(self) -> u64 {
        self.0.saturating_mul(MICROS_PER_MILLI)
    }

    /// Rounds `duration` up, or refuses it in the name of `field`.
    pub(crate) fn checked(field: &'static str, duration: Duration) -> Result<Self> {
        if duration > limits::DURATION {
            let days = limits::DURATION.as_secs() / (24 * 60 * 60);
            let remedy = format!("use at most {days} days");
            return Err(Error::invalid(field, format!("{duration:?}"), remedy));
        }
        Ok(Self::rounded_up(duration))
    }

    /// Rounds up a duration that has already been checked.
    pub(crate) fn rounded_up(duration: Duration) -> Self {
        Self(duration.as_secs() * 1000 + u64::from(duration.subsec_nanos().div_ceil(1_000_000)))
    }

    /// As `checked`, where `None` means no limit.
    pub(crate) fn or_unlimited(field: &'static str, duration: Option<Duration>) -> Result<Self> {
        duration.map_or(Ok(Self::UNLIMITED), |duration| Self::checked(field, duration))
    }
}
