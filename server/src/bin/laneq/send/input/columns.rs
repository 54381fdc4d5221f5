//! Which columns of CSV, or fields of JSON, give the parts of a message.

use super::{Fields, excerpt};

#[derive(Clone, Default)]
pub struct Columns<T> {
    pub group: T,
    pub id: T,
    pub tenant: T,
    pub body: T,
}

pub enum Pick {
    Nothing,
    /// A default, which the file and each of its rows may lack.
    IfPresent(&'static str),
    /// A column that the user named, so every row must have a value in it.
    Named(String),
}

impl Pick {
    /// Prefers the exact name to one in another letter case.
    pub fn position(&self, names: &[impl AsRef<str>]) -> Result<Option<usize>, String> {
        let wanted = match self {
            Self::Nothing => return Ok(None),
            Self::IfPresent(name) => name,
            Self::Named(name) => name.trim(),
        };
        let names = || names.iter().map(|name| name.as_ref().trim());
        let is_exact = names().any(|name| name == wanted);
        let mut matches = names().enumerate().filter(|&(_, name)| {
            if is_exact { name == wanted } else { lowercase(name).eq(lowercase(wanted)) }
        });
        match (matches.next(), matches.next()) {
            (_, Some(_)) => Err(format!("it has {} twice; rename one", excerpt(wanted))),
            (first, None) => Ok(first.map(|(position, _)| position)),
        }
    }

    fn filled<'a>(&self, value: Option<&'a str>) -> Result<Option<&'a str>, String> {
        match (value.filter(|value| !value.is_empty()), self) {
            (None, Self::Named(name)) => Err(format!("it has no value for {}", excerpt(name))),
            (value, _) => Ok(value),
        }
    }
}

impl Columns<Pick> {
    /// Trims all but the body, since a stray space would give a row a group or a tenant of its own.
    pub fn fields(
        &self,
        values: Columns<Option<&str>>,
        whole_row: impl FnOnce() -> String,
    ) -> Result<Fields, String> {
        Ok(Fields {
            group: self.group.filled(values.group.map(str::trim))?.map(String::from),
            id: self.id.filled(values.id.map(str::trim))?.map(String::from),
            tenant: self.tenant.filled(values.tenant.map(str::trim))?.map(String::from),
            body: self.body.filled(values.body)?.map_or_else(whole_row, String::from),
        })
    }
}

impl<T> Columns<T> {
    pub fn map<'a, U>(&'a self, mut convert: impl FnMut(&'a T) -> U) -> Columns<U> {
        Columns {
            group: convert(&self.group),
            id: convert(&self.id),
            tenant: convert(&self.tenant),
            body: convert(&self.body),
        }
    }
}

impl<T, E> Columns<Result<T, E>> {
    pub fn transpose(self) -> Result<Columns<T>, E> {
        Ok(Columns { group: self.group?, id: self.id?, tenant: self.tenant?, body: self.body? })
    }
}

fn lowercase(name: &str) -> impl Iterator<Item = char> {
    name.chars().flat_map(char::to_lowercase)
}
