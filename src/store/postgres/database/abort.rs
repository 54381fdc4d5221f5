//! Why a transaction did not get to its end, and whether to run it again.

use std::error::Error as _;
use std::io;

use tokio_postgres::error::SqlState;

use crate::error::{Error, Result, Source};

pub(crate) type TxnResult<T> = Result<T, Abort>;

pub(crate) enum Abort {
    /// The transaction assumed something that is out of date, so it must run again at once.
    Again,
    /// Another transaction holds a lock that this one needs.
    Contended,
    /// The server's clock, or the shared timeline, is not as this process last saw it.
    ClockChanged,
    Failed(Error),
}

impl Error {
    pub(crate) fn database(cause: impl Into<Box<str>>) -> Self {
        Self::Database { kind: io::ErrorKind::Other, cause: cause.into(), source: None }
    }

    pub(crate) fn unavailable(cause: impl Into<Box<str>>) -> Self {
        Self::Unavailable { cause: cause.into(), source: None }
    }
}

impl Abort {
    /// The error for a user's transaction whose snapshot misses a later commit.
    pub(crate) fn old_snapshot() -> Self {
        let cause = "it conflicts with a later transaction; roll yours back, and begin again";
        Self::Failed(Error::unavailable(cause))
    }

    /// The error for a row that this crate would not have written.
    pub(crate) fn unreadable(table: &str) -> Self {
        let cause = format!(
            "a row of the table {table} is not as laneq wrote it; restore the schema from a backup"
        );
        Self::Failed(Error::database(cause))
    }
}

impl From<Error> for Abort {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<tokio_postgres::Error> for Abort {
    fn from(error: tokio_postgres::Error) -> Self {
        let table = error.as_db_error().and_then(|error| error.table());
        match error.code() {
            Some(&SqlState::LOCK_NOT_AVAILABLE | &SqlState::T_R_DEADLOCK_DETECTED) => {
                Self::Contended
            }
            // A send to another group has taken the same key.
            Some(&SqlState::UNIQUE_VIOLATION) if table == Some("keys") => Self::Again,
            _ => Self::Failed(explain(error)),
        }
    }
}

/// Converts a failure that changed nothing. The server's `DETAIL` can quote a row, so it is left
/// out of the text, and the server's error is not kept as `source()`.
pub(crate) fn explain(error: tokio_postgres::Error) -> Error {
    let cause = match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => format!("{} ({})", refusal.message(), refusal.code().code()),
        (None, Some(source)) => format!("{error}: {source}"),
        (None, None) => error.to_string(),
    };
    let cause: String = cause.chars().filter(|character| !character.is_control()).collect();
    let (is_transient, kind, remedy) = (is_transient(&error), kind_of(&error), remedy(&error));
    let source = if error.as_db_error().is_none() { Source::of(error) } else { None };
    if is_transient {
        return Error::Unavailable { cause: cause.into(), source };
    }
    Error::Database { kind, cause: format!("{cause}; {remedy}").into(), source }
}

fn kind_of(error: &tokio_postgres::Error) -> io::ErrorKind {
    // The driver detects a missing password itself, and gives that error no code.
    let lacks_password =
        error.source().is_some_and(|cause| cause.to_string() == "password missing");
    match error.code() {
        Some(
            &SqlState::INVALID_PASSWORD
            | &SqlState::INVALID_AUTHORIZATION_SPECIFICATION
            | &SqlState::INSUFFICIENT_PRIVILEGE,
        ) => io::ErrorKind::PermissionDenied,
        Some(&SqlState::INVALID_CATALOG_NAME) => io::ErrorKind::NotFound,
        None if lacks_password => io::ErrorKind::PermissionDenied,
        _ => io::ErrorKind::Other,
    }
}

fn is_transient(error: &tokio_postgres::Error) -> bool {
    let Some(state) = error.code() else {
        let io = error.source().and_then(|source| source.downcast_ref::<io::Error>());
        // `InvalidData` is how rustls reports a certificate that it refuses.
        return error.is_closed() || io.is_some_and(|io| io.kind() != io::ErrorKind::InvalidData);
    };
    // These classes are a broken connection, a conflict, a lack of resources, and an operator's
    // intervention.
    ["08", "40", "53", "57"].iter().any(|class| state.code().starts_with(class))
        || *state == SqlState::READ_ONLY_SQL_TRANSACTION
        || *state == SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT
}

fn remedy(error: &tokio_postgres::Error) -> &'static str {
    match error.code() {
        Some(&SqlState::INSUFFICIENT_PRIVILEGE) => {
            "grant the role that right, or make it the owner of the schema"
        }
        Some(&SqlState::UNDEFINED_TABLE | &SqlState::INVALID_SCHEMA_NAME) => {
            "use the database and the schema that the broker connected to"
        }
        Some(&SqlState::DUPLICATE_TABLE) => "give laneq a schema of its own",
        Some(&SqlState::IN_FAILED_SQL_TRANSACTION) => "roll the transaction back, and begin again",
        _ => "check the URL and the server's log",
    }
}
