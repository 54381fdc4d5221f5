//! Bodies as typed JSON.

use serde::{Deserialize, Serialize};

use crate::envelope::Envelope;
use crate::error::{Error, Result};
use crate::message::Message;
use crate::replayed::Replayed;

impl Message {
    /// A message whose body is `value` as JSON. It needs the feature `serde`.
    pub fn json<T: Serialize + ?Sized>(value: &T) -> Result<Self> {
        let remedy = "use a value that JSON can hold, such as a map whose keys are text";
        serde_json::to_vec(value).map(Self::new).map_err(|cause| invalid(&cause, remedy))
    }
}

impl Envelope {
    /// The body, parsed as JSON. It needs the feature `serde`.
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        parse(self.body())
    }
}

impl Replayed {
    /// The body, parsed as JSON. It needs the feature `serde`.
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        parse(self.body())
    }
}

fn parse<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(|cause| {
        invalid(&cause, format!("send JSON that reads as `{}`", std::any::type_name::<T>()))
    })
}

/// The cause can quote the body, so it is shortened and escaped.
fn invalid(cause: &serde_json::Error, remedy: impl Into<Box<str>>) -> Error {
    let mut value = String::new();
    for character in cause.to_string().chars().take(500) {
        match character {
            '"' | '\'' | '\\' => value.push(character),
            _ => value.extend(character.escape_debug()),
        }
    }
    Error::invalid("JSON body", value, remedy)
}
