//! How a case fails, and how it takes an error apart.

use std::fmt::{self, Debug};
use std::panic::Location;
use std::time::Duration;

use laneq::{Error, LeaseEnd, Limit, Stats};

pub type Outcome<T = ()> = Result<T, Failure>;

/// An error that the case did not expect, with the line of its `?`.
pub struct Failure(String);

impl<E: std::error::Error> From<E> for Failure {
    #[track_caller]
    fn from(error: E) -> Self {
        Self(format!("{}: {error}", Location::caller()))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

macro_rules! assert_matches {
    ($value:expr, $pattern:pat $(if $guard:expr)?) => {
        match $value {
            $pattern $(if $guard)? => {}
            other => panic!("expected {}, got {other:?}", stringify!($pattern $(if $guard)?)),
        }
    };
}

/// How the lease ended, how late the call was, and the message's receive count.
#[track_caller]
pub fn lost(result: Result<impl Debug, Error>) -> (LeaseEnd, Duration, Option<u32>) {
    match result {
        Err(Error::LeaseLost { cause, late_by, receive_count, .. }) => {
            (cause, late_by, receive_count)
        }
        other => panic!("expected a lost lease, got {other:?}"),
    }
}

/// Whether the work of a claim that is lost has been completed.
#[track_caller]
pub fn claim_lost(result: Result<impl Debug, Error>) -> bool {
    match result {
        Err(Error::ClaimLost { completed, .. }) => completed,
        other => panic!("expected a lost claim, got {other:?}"),
    }
}

/// The limit that refused a send, and its value.
#[track_caller]
pub fn full(result: Result<impl Debug, impl Into<Error>>) -> (Limit, u64) {
    match result.map_err(Into::into) {
        Err(Error::Full { limit, max, .. }) => (limit, max),
        other => panic!("expected a full queue, got {other:?}"),
    }
}

/// The text of an [`Error::Invalid`].
#[track_caller]
pub fn invalid(result: Result<impl Debug, impl Into<Error>>) -> String {
    match result.map_err(Into::into) {
        Err(error @ Error::Invalid { .. }) => error.to_string(),
        other => panic!("expected invalid input, got {other:?}"),
    }
}

/// Every message that came in has left in a counted way, or is still there.
pub fn check_accounts(name: &str, stats: &Stats) {
    let totals = &stats.totals;
    let moved = totals.dead_lettered + totals.redriven;
    let withdrawn = totals.purged + totals.cancelled + totals.superseded;
    let left = totals.acked + moved + withdrawn + totals.expired + totals.expired_by_retention;
    assert_eq!(
        totals.recovered + totals.sent,
        left + stats.messages(),
        "{name} lost count of messages: {stats:#?}"
    );
    assert_eq!(stats.backlog == 0, stats.messages() == 0, "{name} lost count of bytes: {stats:#?}");
}
