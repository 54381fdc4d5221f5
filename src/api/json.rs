//! What the feature `serde` adds: bodies as typed JSON, and message IDs as text.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::envelope::Envelope;
use crate::error::{Error, Result};
use crate::types::id::MessageId;
use crate::types::message::Message;
use crate::types::replayed::Replayed;

impl Message {
    /// A message whose body is `value` as JSON. It needs the feature `serde`.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if `value` cannot be written as JSON.
    pub fn json<T: Serialize + ?Sized>(value: &T) -> Result<Self> {
        let remedy = "use a value that JSON can hold, such as a map whose keys are text";
        let invalid = |cause: serde_json::Error| {
            Error::invalid("JSON body", cause.to_string().escape_debug().to_string(), remedy)
        };
        serde_json::to_vec(value).map(Self::new).map_err(invalid)
    }
}

impl Envelope {
    /// The body, parsed as JSON. It needs the feature `serde`.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if the body does not parse as a `T`. The error does not quote the body.
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        parse(self.body())
    }
}

impl Replayed {
    /// The body, parsed as JSON. It needs the feature `serde`.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if the body does not parse as a `T`. The error does not quote the body.
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        parse(self.body())
    }
}

impl Serialize for MessageId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for MessageId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

fn parse<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(|cause| {
        let (line, column) = (cause.line(), cause.column());
        let problem = format!("{} at line {line}, column {column}", without_the_body(&cause));
        let remedy = format!("send JSON that reads as `{}`", std::any::type_name::<T>());
        Error::invalid("JSON body", problem, remedy)
    })
}

/// The parser's message can quote the body, and errors end up in logs. So only the parts that come
/// from the parser or from the type are kept.
fn without_the_body(cause: &serde_json::Error) -> String {
    let message = cause.to_string();
    let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
    let begins = |starts: &[&str]| starts.iter().any(|start| message.starts_with(start));
    if !cause.is_data() || begins(&["missing field `", "duplicate field `"]) {
        return message.to_owned();
    }
    match message.rsplit_once(", expected ") {
        Some((_, wanted)) if begins(&["invalid type: ", "invalid value: ", "invalid length "]) => {
            format!("expected {wanted}")
        }
        _ if begins(&["unknown field `"]) => "an unknown field".to_owned(),
        _ if begins(&["unknown variant `"]) => "an unknown variant".to_owned(),
        _ => "a value that the type refuses".to_owned(),
    }
}
