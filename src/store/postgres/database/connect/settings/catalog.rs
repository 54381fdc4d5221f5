//! Every parameter that libpq 18, sqlx or tokio-postgres takes, and what becomes of it here.

use Support::{Honoured, Irrelevant, Never, Only};

pub(super) enum Support {
    Honoured,
    /// No value of it could change what laneq does.
    Irrelevant,
    /// These values ask for what laneq does anyway. Any other is refused with this remedy.
    Only(&'static [&'static str], &'static str),
    /// It is refused with this remedy.
    Never(&'static str),
}

const NO_REVOCATION: Support = Never("laneq does not check revocation lists, so remove it");
const NO_OAUTH: Support = Never("laneq has no OAuth, so use a password or a client certificate");
const NO_SCRAM_KEYS: Support = Never("laneq cannot log in with SCRAM keys, so give the password");

/// The name of each, and its variable.
pub(super) const PARAMETERS: &[(&str, Option<&str>, Support)] = &[
    ("application_name", Some("PGAPPNAME"), Honoured),
    ("channel_binding", Some("PGCHANNELBINDING"), Honoured),
    ("connect_timeout", Some("PGCONNECT_TIMEOUT"), Honoured),
    ("dbname", Some("PGDATABASE"), Honoured),
    ("fallback_application_name", None, Honoured),
    ("host", Some("PGHOST"), Honoured),
    ("hostaddr", Some("PGHOSTADDR"), Honoured),
    ("keepalives", None, Honoured),
    ("keepalives_count", None, Honoured),
    ("keepalives_idle", None, Honoured),
    ("keepalives_interval", None, Honoured),
    ("load_balance_hosts", Some("PGLOADBALANCEHOSTS"), Honoured),
    ("options", Some("PGOPTIONS"), Honoured),
    ("passfile", Some("PGPASSFILE"), Honoured),
    ("password", Some("PGPASSWORD"), Honoured),
    ("pgbouncer", None, Honoured),
    ("port", Some("PGPORT"), Honoured),
    ("service", Some("PGSERVICE"), Honoured),
    ("ssl_max_protocol_version", Some("PGSSLMAXPROTOCOLVERSION"), Honoured),
    ("ssl_min_protocol_version", Some("PGSSLMINPROTOCOLVERSION"), Honoured),
    ("sslcert", Some("PGSSLCERT"), Honoured),
    ("sslcertmode", Some("PGSSLCERTMODE"), Honoured),
    ("sslkey", Some("PGSSLKEY"), Honoured),
    ("sslmode", Some("PGSSLMODE"), Honoured),
    ("sslnegotiation", Some("PGSSLNEGOTIATION"), Honoured),
    ("sslrootcert", Some("PGSSLROOTCERT"), Honoured),
    ("sslsni", Some("PGSSLSNI"), Honoured),
    ("tcp_user_timeout", None, Honoured),
    ("user", Some("PGUSER"), Honoured),
    // Text is always exchanged as UTF-8.
    ("client_encoding", None, Irrelevant),
    ("gssdelegation", None, Irrelevant),
    ("gsslib", None, Irrelevant),
    ("krbsrvname", None, Irrelevant),
    ("max_protocol_version", None, Irrelevant),
    // No server since PostgreSQL 14 compresses.
    ("sslcompression", None, Irrelevant),
    // A key that needs it is refused when it is read.
    ("sslpassword", None, Irrelevant),
    ("statement-cache-capacity", None, Irrelevant),
    (
        "gssencmode",
        Some("PGGSSENCMODE"),
        Only(&["disable", "prefer"], "laneq has no GSSAPI, so encrypt with sslmode=verify-full"),
    ),
    (
        "min_protocol_version",
        Some("PGMINPROTOCOLVERSION"),
        Only(&["3.0"], "laneq speaks version 3.0, so remove it"),
    ),
    (
        "replication",
        None,
        Only(&["0", "false", "no", "off"], "laneq needs an ordinary connection, so remove it"),
    ),
    (
        "target_session_attrs",
        Some("PGTARGETSESSIONATTRS"),
        Only(
            &["any", "prefer-standby", "primary", "read-write"],
            "laneq writes, so use read-write, primary or any",
        ),
    ),
    ("oauth_client_id", None, NO_OAUTH),
    ("oauth_client_secret", None, NO_OAUTH),
    ("oauth_issuer", None, NO_OAUTH),
    ("oauth_scope", None, NO_OAUTH),
    (
        "require_auth",
        Some("PGREQUIREAUTH"),
        Never("laneq cannot enforce it, so insist on SCRAM with channel_binding=require instead"),
    ),
    (
        "requirepeer",
        Some("PGREQUIREPEER"),
        Never("laneq cannot enforce it, so use a socket directory that only the server can write"),
    ),
    ("scram_client_key", None, NO_SCRAM_KEYS),
    ("scram_server_key", None, NO_SCRAM_KEYS),
    ("sslcrl", Some("PGSSLCRL"), NO_REVOCATION),
    ("sslcrldir", Some("PGSSLCRLDIR"), NO_REVOCATION),
    ("sslkeylogfile", None, Never("laneq does not write out TLS secrets, so remove it")),
];

/// Gives a parameter and its value as libpq spells them, or `None` if nobody takes it.
pub(super) fn translate(spelling: &str, value: Vec<u8>) -> Option<(&'static str, Vec<u8>)> {
    if let Some(setting) = spelling.strip_prefix("options[").and_then(|s| s.strip_suffix(']')) {
        let mut option = b"-c ".to_vec();
        for byte in setting.bytes().chain([b'=']).chain(value) {
            // The server splits its options at white space.
            if byte == b'\\' || byte.is_ascii_whitespace() {
                option.push(b'\\');
            }
            option.push(byte);
        }
        return Some(("options", option));
    }
    let name = match spelling {
        "ssl" if value == b"true" => return Some(("sslmode", "require".into())),
        "requiressl" if value.starts_with(b"1") => return Some(("sslmode", "require".into())),
        "requiressl" => return Some(("sslmode", "prefer".into())),
        "keepalives_retries" => "keepalives_count",
        "ssl-ca" | "ssl-root-cert" => "sslrootcert",
        "ssl-cert" => "sslcert",
        "ssl-key" => "sslkey",
        "ssl-mode" => "sslmode",
        other => other,
    };
    PARAMETERS.iter().find(|(known, ..)| *known == name).map(|&(name, ..)| (name, value))
}
