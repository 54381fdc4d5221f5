//! JSON Lines: an object on each line.

use std::fmt;
use std::io::BufRead;

use anyhow::Result;
use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use super::lines::Lines;
use super::{Columns, Fields, Pick, Row, Rows, excerpt, utf8};

pub struct Objects<'a, R> {
    lines: Lines<R>,
    picks: &'a Columns<Pick>,
    used: Columns<Option<String>>,
}

impl<'a, R: BufRead> Objects<'a, R> {
    pub fn new(lines: Lines<R>, picks: &'a Columns<Pick>) -> Self {
        Self { lines, picks, used: Columns::default() }
    }

    fn fields(&mut self) -> Result<Fields, String> {
        let line = utf8(self.lines.text())?;
        let (names, values) = members(line)?;
        let positions = self.picks.map(|pick| pick.position(&names)).transpose()?;
        let mut found = positions.map(|position| position.map(|at| (&names[at], values[at])));
        let is_nested = |value: &RawValue| value.get().starts_with(['{', '[']);
        // An object that is called `tenant`, and that nobody has named, is just part of the body.
        found
            .tenant
            .take_if(|(_, value)| is_nested(value) && !matches!(self.picks.tenant, Pick::Named(_)));
        let Columns { group, id, tenant, .. } = &mut self.used;
        for (used, member) in [(group, found.group), (id, found.id), (tenant, found.tenant)] {
            let Some((name, value)) = member else { continue };
            if is_nested(value) {
                return Err(format!("{} must be a string or a number", excerpt(name)));
            }
            used.get_or_insert_with(|| name.clone());
        }
        let texts = found.map(|member| member.map_or(Ok(None), text)).transpose()?;
        self.picks.fields(texts.map(Option::as_deref), || line.trim_ascii().into())
    }
}

impl<R: BufRead> Rows for Objects<'_, R> {
    fn next(&mut self) -> Result<Option<Row>> {
        while self.lines.advance()? {
            if !self.lines.text().trim_ascii().is_empty() {
                let line = self.lines.number;
                return Ok(Some(Row { lines: line..=line, fields: self.fields() }));
            }
        }
        Ok(None)
    }

    fn used(&self) -> Columns<Option<String>> {
        self.used.clone()
    }
}

/// Returns a string's content, or any other value as it is written, since long IDs would collide as
/// floats.
fn text((name, value): (&String, &RawValue)) -> Result<Option<String>, String> {
    match value.get() {
        "null" => Ok(None),
        json if json.starts_with('"') => serde_json::from_str(json)
            .map_err(|_| format!("{} has half of a surrogate pair", excerpt(name))),
        json => Ok(Some(json.into())),
    }
}

/// The names and values of an object, with repeated names kept.
fn members(line: &str) -> Result<(Vec<String>, Vec<&RawValue>), String> {
    const REMEDY: &str = "put one whole, valid object on each line";
    if !line.trim_ascii_start().starts_with('{') {
        return Err(format!("{} is not a JSON object; {REMEDY}", excerpt(line.trim_ascii())));
    }
    let mut parser = serde_json::Deserializer::from_str(line);
    let parsed = parser.deserialize_map(Members).and_then(|all| parser.end().map(|()| all));
    parsed.map_err(|error| {
        let cause = error.to_string().replace(" at line 1 column ", " at byte ");
        format!("it is not valid JSON ({cause}); {REMEDY}")
    })
}

struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = (Vec<String>, Vec<&'de RawValue>);

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| object.next_entry::<String, &RawValue>().transpose()).collect()
    }
}
