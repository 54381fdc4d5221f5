//! Splits a URL, or libpq's `name=value` form, into parameters. No error quotes any of it.

use percent_encoding::percent_decode_str;

use super::{NOT_SHOWN, catalog};
use crate::error::{Error, Result};

pub(super) const REMEDY: &str = "use postgres://USER:PASSWORD@HOST:PORT/DATABASE?NAME=VALUE and \
    percent-encode the password, or use NAME=VALUE NAME='VALUE'";

#[derive(Default)]
pub(super) struct Parsed {
    pub(super) pairs: Vec<Pair>,
    /// An `@` other than the one before the host could be the end of a password.
    pub(super) is_ambiguous: bool,
    has_password_parameter: bool,
}

pub(super) struct Pair {
    pub(super) name: String,
    pub(super) value: Vec<u8>,
    /// It would be a part of the password, if the user forgot to escape that.
    pub(super) may_be_password: bool,
}

pub(super) fn parse(text: &str) -> Result<Parsed> {
    let mut parsed = Parsed::default();
    let outcome = match text.strip_prefix("postgres://").or(text.strip_prefix("postgresql://")) {
        Some(url) => parsed.add_url(url),
        None => parsed.add_keywords(text),
    };
    // The protocol ends its strings with a zero byte.
    let has_zero = parsed.pairs.iter().any(|pair| pair.value.contains(&0));
    match outcome.and(if has_zero { Err("it has a zero byte") } else { Ok(()) }) {
        Ok(()) => Ok(parsed),
        Err(fault) => {
            Err(Error::invalid("PostgreSQL URL", NOT_SHOWN, format!("{fault}; {REMEDY}")))
        }
    }
}

impl Parsed {
    fn push(&mut self, name: &str, value: Vec<u8>) {
        let may_be_password = self.is_ambiguous || self.has_password_parameter;
        self.pairs.push(Pair { name: name.to_owned(), value, may_be_password });
    }

    fn push_parameter(&mut self, name: &str, value: Vec<u8>) {
        self.push(name, value);
        self.has_password_parameter |= matches!(name, "password" | "sslpassword");
    }

    /// A part of a URL that is left empty is not given at all.
    fn push_part(&mut self, name: &str, encoded: &str) {
        if !encoded.is_empty() {
            self.push(name, decode(encoded));
        }
    }

    fn add_url(&mut self, url: &str) -> Result<(), &'static str> {
        let (credentials, rest) = split_credentials(url);
        let before_last_at = url.rsplit_once('@').map_or("", |(before, _)| before);
        self.is_ambiguous = rest.contains('@') && before_last_at.contains(':');
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, database) = rest.split_once('/').unwrap_or((rest, ""));
        self.push_part("user", user);
        self.push_part("password", password);
        self.push_part("dbname", database);
        if !hosts.is_empty() {
            let hosts = split_hosts(hosts).ok_or("a host or its port is malformed")?;
            let (names, ports): (Vec<_>, Vec<_>) = hosts.into_iter().unzip();
            self.push_part("host", &names.join(","));
            self.push("port", decode(&ports.join(",")));
        }
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, value) = parameter.split_once('=').ok_or("a parameter has no value")?;
            self.push_parameter(&String::from_utf8_lossy(&decode(name)), decode(value));
        }
        Ok(())
    }

    fn add_keywords(&mut self, mut text: &str) -> Result<(), &'static str> {
        while !text.trim_start().is_empty() {
            let (name, rest) = text.split_once('=').ok_or("a parameter has no value")?;
            let (value, rest) = split_value(rest.trim_start()).ok_or("a quote is not closed")?;
            self.push_parameter(name.trim(), value.into());
            text = rest;
        }
        Ok(())
    }
}

/// Splits at the `@` before the host. tokio-postgres takes a password with a bare `/` or `?`, sqlx
/// one with a bare `@`, and libpq an `@` in a later part, and each of those URLs works here.
fn split_credentials(url: &str) -> (&str, &str) {
    let Some((before, after)) = url.split_once('@') else { return ("", url) };
    if let Some((hosts, _)) = before.split_once(['/', '?']) {
        let parameter = before.split_once('?').and_then(|(_, query)| query.rsplit('&').next());
        let is_in_parameter = parameter
            .and_then(|parameter| parameter.split_once('='))
            .is_some_and(|(name, _)| catalog::translate(name, Vec::new()).is_some());
        if !before.contains(':') || (is_in_parameter && split_hosts(hosts).is_some()) {
            return ("", url);
        }
    }
    let hosts_end = before.len() + 1 + after.find(['/', '?']).unwrap_or(after.len());
    let at = url[..hosts_end].rfind('@').unwrap_or(before.len());
    (&url[..at], &url[at + 1..])
}

/// Gives each host with its port. Either can be empty.
fn split_hosts(hosts: &str) -> Option<Vec<(&str, &str)>> {
    let each = hosts.split(',').map(|host| {
        let (name, port) = match host.strip_prefix('[') {
            Some(bracketed) => match bracketed.split_once(']')? {
                (address, "") => (address, ""),
                (address, rest) => (address, rest.strip_prefix(':')?),
            },
            None => host.split_once(':').unwrap_or((host, "")),
        };
        let is_port = percent_decode_str(port).decode_utf8_lossy().parse::<u16>().is_ok();
        (port.is_empty() || is_port).then_some((name, port))
    });
    each.collect()
}

/// Takes one value, which may be in single quotes, from the start of `text`.
fn split_value(text: &str) -> Option<(String, &str)> {
    let quoted = text.strip_prefix('\'');
    let (mut characters, mut value) = (quoted.unwrap_or(text).chars(), String::new());
    loop {
        match characters.next() {
            None if quoted.is_some() => return None,
            None => break,
            Some('\\') => value.extend(characters.next()),
            Some('\'') if quoted.is_some() => break,
            Some(space) if quoted.is_none() && space.is_whitespace() => break,
            Some(other) => value.push(other),
        }
    }
    Some((value, characters.as_str()))
}

fn decode(encoded: &str) -> Vec<u8> {
    percent_decode_str(encoded).collect()
}
