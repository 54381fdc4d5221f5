//! The JSON protocol.

use std::fmt;

use hyper::header::HeaderValue;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::json;

use super::check_limits;
use crate::sqs::{Code, Fault, Reply, Request, Result};

pub(super) fn decode(target: Option<&HeaderValue>, body: &[u8]) -> Result<Request> {
    let missing =
        || Code::MissingAction.fault("Name an action, as in X-Amz-Target: AmazonSQS.ListQueues.");
    let target = target.ok_or_else(missing)?.to_str().unwrap_or_default();
    let action = target.strip_prefix("AmazonSQS.").ok_or_else(|| {
        Code::InvalidAction.fault("X-Amz-Target must begin with AmazonSQS., the only service here.")
    })?;
    let text =
        str::from_utf8(if body.is_empty() { b"{}" } else { body }).map_err(Fault::malformed)?;
    if !text.trim_start().starts_with('{') {
        return Err(Fault::malformed("it is not a JSON object"));
    }
    let mut input = serde_json::Deserializer::from_str(text);
    let measured = Measure { depth: 0, values: &mut 0 }.deserialize(&mut input);
    measured.and_then(|()| input.end()).map_err(Fault::malformed)?;
    Request::decode(action, &mut serde_json::Deserializer::from_str(text))
}

pub(super) fn reply(reply: &Reply) -> Vec<u8> {
    let json = serde_json::to_vec(reply).ok().filter(|json| json != b"null");
    json.unwrap_or_else(|| b"{}".into())
}

pub(super) fn refusal(fault: &Fault) -> Vec<u8> {
    json!({ "__type": fault.code.json_type(), "message": fault.message }).to_string().into()
}

/// A pass that keeps nothing. A few bytes of JSON can stand for a large struct, so the limits must
/// be checked before anything is built.
struct Measure<'a> {
    depth: usize,
    values: &'a mut usize,
}

impl Measure<'_> {
    fn inner(&mut self) -> Measure<'_> {
        Measure { depth: self.depth + 1, values: self.values }
    }
}

impl<'de> DeserializeSeed<'de> for Measure<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        *self.values += 1;
        check_limits(self.depth, *self.values).map_err(D::Error::custom)?;
        input.deserialize_any(self)
    }
}

macro_rules! accept {
    ($($method:ident($($type:ty)?))*) => {$(
        fn $method<E>(self $(, _: $type)?) -> Result<(), E> {
            Ok(())
        }
    )*};
}

impl<'de> Visitor<'de> for Measure<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    accept! { visit_unit() visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) visit_str(&str) }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(self.inner())?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<(), A::Error> {
        while fields.next_key::<IgnoredAny>()?.is_some() {
            fields.next_value_seed(self.inner())?;
        }
        Ok(())
    }
}
