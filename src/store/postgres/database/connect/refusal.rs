//! Why no connection was made, and whether a later try could do better.

use std::error::Error as _;
use std::io::{self, ErrorKind};

use tokio_postgres::error::{DbError, SqlState};

use super::super::abort::{SUPAVISOR_FULL, explain};
use super::hosts::printable;
use crate::error::{Error, Source};

pub(crate) struct Refusal {
    pub(crate) error: Error,
    /// The server, the role, the database or a pooler has no connection to spare.
    pub(crate) is_full: bool,
}

/// Why one host gave no connection.
pub(super) struct Failure {
    class: Class,
    cause: String,
    source: Option<Source>,
}

/// A later class tells more about what is wrong.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Transient,
    Full,
    /// It lasts until someone changes the URL or that host.
    Lasting(ErrorKind),
    /// It concerns the roles or the databases, which every host of a cluster has in common.
    Everywhere(ErrorKind),
}

type Verdict = (Class, &'static str);

const FULL: Verdict = (Class::Full, "use fewer connections, or raise that limit");
const WRONG_LOGIN: Verdict = (
    Class::Everywhere(ErrorKind::PermissionDenied),
    "check the user and the password, in the URL, PGPASSWORD or the password file",
);
const NO_DATABASE: Verdict =
    (Class::Everywhere(ErrorKind::NotFound), "check the database's name, or create it");
const NOT_ADMITTED: Verdict = (
    Class::Lasting(ErrorKind::PermissionDenied),
    "check the user, sslmode and sslcert, and that the server's rules admit them from here",
);
const NO_OPTIONS: Verdict = (
    Class::Lasting(ErrorKind::Other),
    "the pooler does not pass on options or PGOPTIONS, so use ALTER ROLE ... SET instead",
);

/// PgBouncer gives 08P01 for all its errors, even for those that it passes on from the server, and
/// Supavisor gives XX000. So only their words tell them apart. The first match counts.
const POOLER_PHRASES: &[(&str, Verdict)] = &[
    ("no more connections allowed", FULL),
    ("client connections exceeded", FULL),
    ("query_wait_timeout", FULL),
    ("too many clients", FULL),
    ("too many connections", FULL),
    ("remaining connection slots", FULL),
    ("certificate authentication failed", NOT_ADMITTED),
    ("authentication failed", WRONG_LOGIN),
    ("no such user", WRONG_LOGIN),
    ("user not found", WRONG_LOGIN),
    ("wrong password", WRONG_LOGIN),
    ("not permitted to log in", WRONG_LOGIN),
    ("no such database", NO_DATABASE),
    ("unsupported startup parameter", NO_OPTIONS),
    ("ssl required", NOT_ADMITTED),
    ("ssl connection is required", NOT_ADMITTED),
    ("tls connection required", NOT_ADMITTED),
    ("certificate required", NOT_ADMITTED),
    ("login rejected", NOT_ADMITTED),
    ("pg_hba.conf", NOT_ADMITTED),
    ("permission denied", NOT_ADMITTED),
];

impl Refusal {
    /// `failures` has each host's label. One host that may recover is a reason to try again, unless
    /// another has shown that it would refuse too.
    pub(super) fn of(failures: Vec<(String, Failure)>) -> Self {
        let may_recover = failures.iter().any(|(_, failure)| !failure.is_lasting());
        let has_full = failures.iter().any(|(_, failure)| failure.class == Class::Full);
        let causes = failures.iter().map(|(host, failure)| format!("{host}: {}", failure.cause));
        let cause = printable(&Vec::from_iter(causes).join("; and ")).into();
        let Failure { class, source, .. } =
            Failure::most_telling(failures.into_iter().map(|(_, failure)| failure).collect());
        match (class, may_recover) {
            (Class::Everywhere(kind), _) | (Class::Lasting(kind), false) => {
                Self { error: Error::Database { kind, cause, source }, is_full: false }
            }
            _ => Self { error: Error::Unavailable { cause, source }, is_full: has_full },
        }
    }
}

impl Failure {
    pub(super) fn transient(cause: impl Into<String>) -> Self {
        Self { class: Class::Transient, cause: cause.into(), source: None }
    }

    pub(super) fn lasting(cause: impl Into<String>) -> Self {
        Self { class: Class::Lasting(ErrorKind::Other), cause: cause.into(), source: None }
    }

    pub(super) fn caused_by(self, source: io::Error) -> Self {
        Self { source: Source::of(source), ..self }
    }

    pub(super) fn is_lasting(&self) -> bool {
        self.class > Class::Full
    }

    /// Takes out what the server repeats of the URL. It quotes that, but PgBouncer does not.
    pub(super) fn without_names(self, database: &str) -> Self {
        let unquoted = Vec::from_iter(self.cause.split('"').step_by(2)).join("(not shown)");
        Self { cause: unquoted.replace(&format!(": {database}"), ": (not shown)"), ..self }
    }

    /// `localhost` is often refused on IPv6, which must not hide what the server said on IPv4.
    pub(super) fn most_telling(failures: Vec<Self>) -> Self {
        let most = failures.into_iter().max_by_key(|failure| failure.class);
        most.unwrap_or_else(|| Self::transient("its name has no address"))
    }

    /// Either way of connecting would do, so the failure lasts only if both do.
    pub(super) fn both(tls: Self, plain: Self) -> Self {
        if tls.cause == plain.cause {
            return tls;
        }
        let cause = format!("with TLS, {}; without TLS, {}", tls.cause, plain.cause);
        let deciding = match (tls.is_lasting(), plain.is_lasting()) {
            (true, false) => plain,
            (false, true) => tls,
            _ => Self::most_telling(vec![plain, tls]),
        };
        Self { cause, ..deciding }
    }

    /// `passfile_error` is why the password file was not used, if it was wanted.
    pub(super) fn of_login(error: tokio_postgres::Error, passfile_error: Option<Error>) -> Self {
        // The driver finds these faults itself, and gives them no code.
        let (class, cause) = match error.source().map(ToString::to_string).as_deref() {
            Some("password missing") => {
                let remedy = passfile_error.map_or_else(
                    || "give it in the URL, in PGPASSWORD or in ~/.pgpass".to_owned(),
                    |error| error.to_string(),
                );
                (Class::Lasting(ErrorKind::PermissionDenied), format!("password missing; {remedy}"))
            }
            Some(fault @ "server did not use channel binding") => (
                Class::Lasting(ErrorKind::Other),
                format!("{fault}; use TLS and scram-sha-256, or remove channel_binding=require"),
            ),
            _ => return error.into(),
        };
        Self { class, cause, source: Source::of(error) }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::transient(error.to_string()).caused_by(error)
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        if let Some(refusal) = error.as_db_error()
            && let Some((class, remedy)) = judge(refusal)
        {
            let cause = format!("{} ({}); {remedy}", refusal.message(), refusal.code().code());
            return Self { class, cause, source: None };
        }
        match explain(error) {
            Error::Unavailable { cause, source } => Self { source, ..Self::transient(cause) },
            Error::Database { kind, cause, source } => {
                Self { class: Class::Lasting(kind), cause: cause.into(), source }
            }
            other => Self::lasting(other.to_string()),
        }
    }
}

/// Covers the errors that mean something particular while connecting.
fn judge(refusal: &DbError) -> Option<Verdict> {
    match *refusal.code() {
        SqlState::TOO_MANY_CONNECTIONS => Some(FULL),
        SqlState::INVALID_PASSWORD => Some(WRONG_LOGIN),
        SqlState::INVALID_CATALOG_NAME => Some(NO_DATABASE),
        SqlState::INVALID_AUTHORIZATION_SPECIFICATION => Some(NOT_ADMITTED),
        SqlState::INSUFFICIENT_PRIVILEGE => Some((
            Class::Everywhere(ErrorKind::PermissionDenied),
            "grant the role CONNECT on the database, and the right to set its options",
        )),
        SqlState::PROTOCOL_VIOLATION | SqlState::INTERNAL_ERROR => {
            Some(judge_pooler(&refusal.message().to_ascii_lowercase()))
        }
        _ => None,
    }
}

fn judge_pooler(message: &str) -> Verdict {
    let is_missing = |what| message.contains(what) && message.contains("\" does not exist");
    match POOLER_PHRASES.iter().find(|(phrase, _)| message.contains(phrase)) {
        _ if SUPAVISOR_FULL.iter().any(|phrase| message.contains(phrase)) => FULL,
        Some(&(_, verdict)) => verdict,
        None if is_missing("database \"") => NO_DATABASE,
        None if is_missing("role \"") => WRONG_LOGIN,
        // Most of the rest say that the pooler cannot reach the server just now.
        None => (Class::Transient, "if this lasts, see the log of the pooler or the server"),
    }
}
