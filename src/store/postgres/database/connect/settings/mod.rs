//! The parameters of a connection, from the URL, a service file and the environment.

mod catalog;
mod environment;
mod files;
mod passfile;
mod service;
mod syntax;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::PathBuf;

use self::catalog::{PARAMETERS, Support};
pub(super) use self::environment::{Environment, process_variable};
pub(super) use self::files::{File, path_from};
pub(super) use self::passfile::Passfile;
use self::syntax::Pair;
use crate::error::{Error, Result};
use crate::limits::quote;

const NOT_SHOWN: &str = "(not shown)";

/// It has no `Debug`, because it holds the password.
pub(super) struct Settings {
    values: HashMap<&'static str, Value>,
    /// The URL has an `@` that may end a password which was not percent-encoded, so what looks
    /// like its host may be a part of that password.
    pub(super) is_ambiguous: bool,
}

pub(super) struct Value {
    /// The parameter or the variable that gave it.
    field: &'static str,
    pub(super) bytes: Vec<u8>,
    may_be_password: bool,
}

impl Settings {
    /// The URL overrides the service that it names, and both override the variables.
    pub(super) fn gather(url: &str, environment: Environment<'_>) -> Result<Self> {
        let parsed = syntax::parse(url)?;
        let mut settings = Self { values: HashMap::new(), is_ambiguous: parsed.is_ambiguous };
        settings.add_url(parsed.pairs)?;
        settings.add_variable("service", "PGSERVICE", environment);
        if let Some(service) = settings.get("service") {
            for (name, bytes) in service::read(service, environment)? {
                let value = Value { field: name, bytes, may_be_password: false };
                settings.values.entry(name).or_insert(value);
            }
        }
        for (name, variable, _) in PARAMETERS {
            if let Some(variable) = variable {
                settings.add_variable(name, variable, environment);
            }
        }
        if environment.get("PGREQUIRESSL").is_some_and(|value| value.starts_with(b"1")) {
            let value =
                Value { field: "PGREQUIRESSL", bytes: "require".into(), may_be_password: false };
            settings.values.entry("sslmode").or_insert(value);
        }
        settings.check_support()?;
        Ok(settings)
    }

    fn add_url(&mut self, pairs: Vec<Pair>) -> Result<()> {
        let passwords = pairs.iter().filter(|pair| pair.name == "password");
        let passwords = Vec::from_iter(passwords.map(|pair| pair.value.clone()));
        let mut last_port = None;
        for Pair { name: spelling, value, may_be_password } in pairs {
            let Some((name, bytes)) = catalog::translate(&spelling, value) else {
                let is_password = passwords.iter().any(|password| password == spelling.as_bytes());
                return Err(unknown_parameter(&spelling, may_be_password || is_password));
            };
            let mut value = Value { field: name, bytes, may_be_password };
            if name == "port" {
                last_port = Some(value.bytes.clone());
            }
            // tokio-postgres adds a repeated host to the list, and sqlx adds up `options[NAME]`.
            let separator = match name {
                "host" | "hostaddr" | "port" => Some(b','),
                "options" if spelling != name => Some(b' '),
                _ => None,
            };
            if let (Some(separator), Some(earlier)) = (separator, self.values.get(name)) {
                value.bytes = [&earlier.bytes[..], &[separator], &value.bytes].concat();
                value.may_be_password |= earlier.may_be_password;
            }
            self.values.insert(name, value);
        }
        // Ports that do not pair up with hosts were meant to replace each other, as in libpq.
        let hosts = self.list("host").len().max(self.list("hostaddr").len());
        if let Some(last) = last_port.filter(|_| self.list("port").len() != hosts) {
            self.values.entry("port").and_modify(|port| port.bytes = last);
        }
        // A URL whose host has no port leaves the choice to `PGPORT`.
        self.values.retain(|&name, value| name != "port" || !value.bytes.is_empty());
        Ok(())
    }

    fn add_variable(&mut self, name: &'static str, field: &'static str, from: Environment<'_>) {
        if let Some(bytes) = from.get(field) {
            self.values.entry(name).or_insert(Value { field, bytes, may_be_password: false });
        }
    }

    fn check_support(&self) -> Result<()> {
        for (name, _, support) in PARAMETERS {
            match (support, self.get(name)) {
                // The value can be a secret.
                (Support::Never(remedy), Some(value)) => {
                    return Err(Error::invalid(value.field, "it is set", *remedy));
                }
                (Support::Only(words, remedy), Some(value))
                    if !words.iter().any(|word| value.is(word)) =>
                {
                    return Err(value.refuse(*remedy));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// An empty value hides the variable, and leaves the default.
    pub(super) fn get(&self, name: &str) -> Option<&Value> {
        self.values.get(name).filter(|value| !value.bytes.is_empty())
    }

    pub(super) fn list(&self, name: &str) -> Vec<&[u8]> {
        let values = self.get(name).into_iter();
        values.flat_map(|value| value.bytes.split(|&byte| byte == b',')).collect()
    }

    pub(super) fn text(&self, name: &str) -> Result<Option<&str>> {
        let value = self.get(name);
        value.map(|one| str::from_utf8(&one.bytes).map_err(|_| one.refuse("use UTF-8"))).transpose()
    }

    pub(super) fn integer(&self, name: &str) -> Result<Option<i64>> {
        let Some(value) = self.get(name) else { return Ok(None) };
        let number = str::from_utf8(&value.bytes).ok().and_then(|text| text.trim().parse().ok());
        number.map(Some).ok_or_else(|| value.refuse("use a whole number"))
    }

    /// An empty value is refused, or an empty `sslmode` would switch off `PGSSLMODE`.
    pub(super) fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(value) = self.values.get(name) else { return Ok(None) };
        let chosen = choices.iter().find(|(word, _)| value.is(word));
        chosen.map(|&(_, meaning)| Some(meaning)).ok_or_else(|| {
            let words = Vec::from_iter(choices.iter().map(|&(word, _)| word));
            value.refuse(format!("use one of {}", words.join(", ")))
        })
    }

    pub(super) fn flag(&self, name: &str) -> Result<Option<bool>> {
        self.choice(name, &[("true", true), ("false", false), ("1", true), ("0", false)])
    }

    /// The error for a parameter that does not fit with another.
    pub(super) fn refuse(&self, name: &'static str, remedy: &str) -> Error {
        match self.values.get(name) {
            Some(value) => value.refuse(remedy),
            None => Error::invalid(name, "it is not set", remedy),
        }
    }
}

impl Value {
    pub(super) fn is(&self, word: &str) -> bool {
        self.bytes.eq_ignore_ascii_case(word.as_bytes())
    }

    pub(super) fn path(&self) -> PathBuf {
        path_from(&self.bytes)
    }

    fn refuse(&self, remedy: impl Into<Box<str>>) -> Error {
        if self.may_be_password {
            return Error::invalid(self.field, NOT_SHOWN, remedy);
        }
        Error::invalid(self.field, quote(&String::from_utf8_lossy(&self.bytes)), remedy)
    }
}

fn unknown_parameter(name: &str, may_be_password: bool) -> Error {
    // Anything else can be a whole URL of another scheme, with its password.
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    if is_plain && !may_be_password {
        let value = format!("there is no parameter {}", quote(name));
        return Error::invalid("PostgreSQL URL", value, "remove it, or spell it as libpq does");
    }
    let value = "it has an unknown parameter, which may be a part of the password";
    Error::invalid("PostgreSQL URL", value, syntax::REMEDY)
}
