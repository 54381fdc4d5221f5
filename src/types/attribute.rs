//! Typed values that travel beside a body.

use bytes::Bytes;

use crate::error::{Error, Result};
use crate::limits::{self, check_name, check_range};

/// The value of a message attribute.
///
/// An integer of up to 64 bits converts to [`Integer`](Self::Integer). One above [`i64::MAX`] does
/// not fit there, and becomes [`Text`](Self::Text) with its decimal digits.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum AttributeValue {
    /// UTF-8 text.
    Text(String),
    /// A whole number.
    Integer(i64),
    /// A floating-point number.
    Float(f64),
    /// True or false.
    Bool(bool),
    /// Any bytes.
    Binary(Bytes),
}

impl AttributeValue {
    /// The text, if this is text.
    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The number, if this is an integer.
    pub fn as_integer(&self) -> Option<i64> {
        if let Self::Integer(number) = *self { Some(number) } else { None }
    }

    /// The number, if this is a float.
    pub fn as_float(&self) -> Option<f64> {
        if let Self::Float(number) = *self { Some(number) } else { None }
    }

    /// The truth value, if this is one.
    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(value) = *self { Some(value) } else { None }
    }

    /// The bytes, if this is binary.
    pub fn as_binary(&self) -> Option<&Bytes> {
        if let Self::Binary(bytes) = self { Some(bytes) } else { None }
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Binary(bytes) => bytes.len(),
            Self::Integer(_) | Self::Float(_) => 8,
            Self::Bool(_) => 1,
        }
    }
}

macro_rules! conversions {
    ($($variant:ident: $($source:ty),+;)*) => {$($(
        impl From<$source> for AttributeValue {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )+)*};
}

conversions! {
    Text: String, &String, &str;
    Integer: i64, i32, i16, i8, u32, u16, u8;
    Float: f64;
    Bool: bool;
    Binary: Bytes, Vec<u8>;
}

/// Converts the integer types that can hold more than an `i64` does.
macro_rules! wide_conversions {
    ($($source:ty),+) => {$(
        impl From<$source> for AttributeValue {
            fn from(value: $source) -> Self {
                i64::try_from(value).map_or_else(|_| Self::Text(value.to_string()), Self::Integer)
            }
        }
    )+};
}

wide_conversions!(u64, usize, isize);

/// What each attribute counts against the backlog limits, beside its name and value.
const OVERHEAD_BYTES: usize = 64;

/// A message's attributes, sorted by name. They are in a `Vec` because a map's smallest allocation
/// is many times the size of the usual few attributes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Attributes(Vec<(Box<str>, AttributeValue)>);

impl Attributes {
    pub(crate) fn set(&mut self, name: &str, value: AttributeValue) {
        // Past the limit the send will be refused, so this appends, and avoids the quadratic cost
        // of keeping the order.
        let place =
            if self.0.len() > limits::ATTRIBUTES { Err(self.0.len()) } else { self.find(name) };
        match place {
            Ok(index) => self.0[index].1 = value,
            Err(index) => self.0.insert(index, (name.into(), value)),
        }
    }

    fn find(&self, name: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(other, _)| (**other).cmp(name))
    }

    pub(crate) fn get(&self, name: &str) -> Option<&AttributeValue> {
        self.find(name).ok().map(|index| &self.0[index].1)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &AttributeValue)> {
        self.0.iter().map(|(name, value)| (&**name, value))
    }

    pub(crate) fn validate(&self) -> Result<()> {
        check_range("number of attributes", self.0.len() as u64, 0, limits::ATTRIBUTES as u64)?;
        for (name, _) in self.iter() {
            check_name("attribute name", name, limits::ATTRIBUTE_NAME_BYTES)?;
        }
        if self.bytes() > limits::ATTRIBUTE_BYTES {
            let remedy = format!("use at most {} bytes in all", limits::ATTRIBUTE_BYTES);
            return Err(Error::invalid("attributes", format!("{} bytes", self.bytes()), remedy));
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.iter().map(|(name, value)| name.len() + value.bytes()).sum()
    }

    pub(crate) fn weight(&self) -> usize {
        self.bytes() + self.0.len() * OVERHEAD_BYTES
    }
}
