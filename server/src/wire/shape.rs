//! Limits on the shape of a request. A few bytes can stand for a large struct, so they must be
//! checked before anything is built.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

/// The deepest nesting. An attribute in a batch has 6 levels.
const DEPTH: usize = 16;

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// The most values in the whole request.
    pub(crate) values: usize,
    /// The most entries in one list.
    pub(crate) entries: usize,
}

impl Limits {
    pub(super) fn check(self, depth: usize, values: usize) -> Result<(), String> {
        if depth <= DEPTH && values <= self.values {
            return Ok(());
        }
        Err(format!("it has over {DEPTH} levels or {} values", self.values))
    }

    /// Checks JSON, and returns how many values it has.
    pub(crate) fn measure(self, json: &[u8]) -> serde_json::Result<usize> {
        let (mut input, mut values) = (serde_json::Deserializer::from_slice(json), 0);
        Measure { limits: self, depth: 0, values: &mut values }.deserialize(&mut input)?;
        input.end().map(|()| values)
    }
}

/// A visitor that counts values and levels, and builds nothing.
struct Measure<'a> {
    limits: Limits,
    depth: usize,
    values: &'a mut usize,
}

impl Measure<'_> {
    fn inner(&mut self) -> Measure<'_> {
        Measure { limits: self.limits, depth: self.depth + 1, values: self.values }
    }
}

impl<'de> DeserializeSeed<'de> for Measure<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        *self.values += 1;
        self.limits.check(self.depth, *self.values).map_err(D::Error::custom)?;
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
        let most = self.limits.entries;
        for _ in 0..=most {
            if items.next_element_seed(self.inner())?.is_none() {
                return Ok(());
            }
        }
        Err(A::Error::custom(format!("it has a list of over {most} entries")))
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<(), A::Error> {
        while fields.next_key::<IgnoredAny>()?.is_some() {
            fields.next_value_seed(self.inner())?;
        }
        Ok(())
    }
}
