//! Why a transaction did not get to its end, and whether to run it again.

use std::error::Error as _;
use std::io;
use std::time::Duration;

use tokio_postgres::error::{Severity, SqlState};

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

    /// The error for a user's transaction whose snapshot misses a later commit.
    pub(crate) fn old_snapshot() -> Self {
        Self::unavailable("it conflicts with a later transaction; roll yours back, and begin again")
    }
}

impl Abort {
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

impl From<Failure> for Abort {
    fn from(failure: Failure) -> Self {
        match failure.state {
            Some(SqlState::LOCK_NOT_AVAILABLE | SqlState::T_R_DEADLOCK_DETECTED) => Self::Contended,
            // A send to another group has taken the same key.
            Some(SqlState::UNIQUE_VIOLATION) if failure.table.as_deref() == Some("keys") => {
                Self::Again
            }
            _ => Self::Failed(failure.into()),
        }
    }
}

/// A statement's failure, from either driver.
///
/// The server's `DETAIL` can quote a row, so only its message is kept.
#[derive(Default)]
pub(super) struct Failure {
    pub(super) message: String,
    /// `None` unless the server, or a pooler, has sent the error.
    pub(super) state: Option<SqlState>,
    pub(super) table: Option<String>,
    /// The server has refused the statement, and kept the session.
    pub(super) keeps_session: bool,
    pub(super) is_disconnected: bool,
    pub(super) source: Option<Source>,
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        if let Some(refusal) = error.as_db_error() {
            return Self {
                message: refusal.message().into(),
                state: Some(refusal.code().clone()),
                table: refusal.table().map(Into::into),
                keeps_session: refusal.parsed_severity() == Some(Severity::Error),
                ..Self::default()
            };
        }
        let io = error.source().and_then(|source| source.downcast_ref::<io::Error>());
        Self {
            message: error.source().map_or(error.to_string(), |cause| format!("{error}: {cause}")),
            // `InvalidData` is how rustls reports a certificate that it refuses.
            is_disconnected: error.is_closed()
                || io.is_some_and(|io| io.kind() != io::ErrorKind::InvalidData),
            source: Source::of(error),
            ..Self::default()
        }
    }
}

/// Converts a failure that changed nothing.
pub(super) fn explain(error: tokio_postgres::Error) -> Error {
    Failure::from(error).into()
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let code = failure.state.as_ref().map(|state| format!(" ({})", state.code()));
        let mut cause = format!("{}{}", failure.message, code.unwrap_or_default());
        cause.retain(|character| !character.is_control());
        match failure.remedy() {
            None => Self::Unavailable { cause: cause.into(), source: failure.source },
            Some(remedy) => {
                let (kind, cause) = (failure.kind(), format!("{cause}; {remedy}").into());
                Self::Database { kind, cause, source: failure.source }
            }
        }
    }
}

impl Failure {
    pub(super) fn silence(waited: Duration) -> Self {
        let message = format!("the server has not answered for {} seconds", waited.as_secs());
        Self { message, is_disconnected: true, ..Self::default() }
    }

    pub(super) fn at(self, host: &str) -> Self {
        Self { message: format!("{host}: {}", self.message), ..self }
    }

    /// Whether the server itself has refused. A pooler that loses its server reports that in one of
    /// these two classes, and cannot know what the server went on to do.
    pub(super) fn is_refusal(&self) -> bool {
        self.state.is_some() && !self.is_in(&["08", "XX"])
    }

    fn is_in(&self, classes: &[&str]) -> bool {
        let code = self.state.as_ref().map_or("", SqlState::code);
        classes.iter().any(|class| code.starts_with(class))
    }

    fn kind(&self) -> io::ErrorKind {
        match self.state {
            Some(SqlState::INSUFFICIENT_PRIVILEGE) => io::ErrorKind::PermissionDenied,
            Some(SqlState::INVALID_CATALOG_NAME) => io::ErrorKind::NotFound,
            // The driver detects a missing password itself, and gives that error no code.
            _ if self.is_in(&["28"]) || self.message.ends_with("password missing") => {
                io::ErrorKind::PermissionDenied
            }
            _ => io::ErrorKind::Other,
        }
    }

    /// Returns `None` if the failure passes by itself.
    fn remedy(&self) -> Option<&'static str> {
        let says = |words| self.message.to_lowercase().contains(words);
        Some(match self.state {
            Some(SqlState::INSUFFICIENT_PRIVILEGE) => {
                "grant the role that right, or make it the owner of the schema"
            }
            Some(
                SqlState::UNDEFINED_TABLE
                | SqlState::UNDEFINED_FUNCTION
                | SqlState::INVALID_SCHEMA_NAME,
            ) => "use the database and the schema that the broker connected to",
            Some(SqlState::DUPLICATE_TABLE | SqlState::DUPLICATE_FUNCTION) => {
                "give laneq a schema of its own"
            }
            Some(SqlState::IN_FAILED_SQL_TRANSACTION | SqlState::DUPLICATE_CURSOR) => {
                "roll the transaction back, and begin again"
            }
            Some(SqlState::QUERY_CANCELED) if says("statement timeout") => {
                "raise `statement_timeout` for this transaction"
            }
            Some(SqlState::PROTOCOL_VIOLATION) if says("statement pooling") => {
                "set the pooler to transaction or session mode, or connect directly"
            }
            // Supavisor reports a full pool, and a server that it has lost, as an internal error.
            Some(SqlState::INTERNAL_ERROR)
                if SUPAVISOR_FULL.into_iter().chain(SUPAVISOR_LOST).any(says) =>
            {
                return None;
            }
            _ if self.is_disconnected || self.is_in(&TRANSIENT) => return None,
            _ => "check the URL and the server's log",
        })
    }
}

/// A broken connection, a conflict, a lack of resources, an operator's intervention, a server that
/// has become a standby, and a transaction that was idle or open for too long.
const TRANSIENT: [&str; 7] = ["08", "40", "53", "57", "25006", "25P03", "25P04"];

/// How Supavisor says, in lower case, that it has no connection to spare, or has lost its server.
pub(super) const SUPAVISOR_FULL: [&str; 3] = ["max client", "maxclients", "unable to check out"];
const SUPAVISOR_LOST: [&str; 2] = ["dbhandler exited", "db_termination"];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_passes_by_itself_is_an_outage() {
        for (code, message, is_outage) in [
            ("25P04", "terminating connection due to transaction timeout", true),
            ("XX000", "Max client connections reached", true),
            ("XX000", "MaxClientsInSessionMode: max clients reached", true),
            ("XX000", "Unable to check out process from the pool due to timeout", true),
            ("08P01", "query_wait_timeout", true),
            ("57014", "canceling statement due to user request", true),
            ("57014", "canceling statement due to statement timeout", false),
            ("08P01", "transaction blocks not allowed in statement pooling mode", false),
            ("XX000", "cache lookup failed for type 0", false),
            ("25P02", "current transaction is aborted", false),
        ] {
            let (state, message) = (Some(SqlState::from_code(code)), message.into());
            let error = Error::from(Failure { state, message, ..Failure::default() });
            assert_eq!(error.is_outage(), is_outage, "{error}");
        }
    }
}
