//! Message attributes: SQS's rules and digest, and how they are kept in the library's types.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use laneq::{AttributeValue, Bytes, Envelope, Message, limits};
use md5::{Digest, Md5};
use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::text::{first_forbidden, replace_forbidden};
use super::{Code, Fault, Result, number, quote};

const ATTRIBUTES: usize = 10;
const NAME_CHARACTERS: usize = 256;
/// SQS refuses names that begin so, which leaves them free for what the server adds.
const RESERVED: &str = "AWS.";
/// The prefix of an extra attribute that stores an attribute's SQS type, when its value does not
/// imply the type.
const TYPE_PREFIX: &str = "AWS.DataType.";
pub(super) const TRACE_HEADER: &str = "AWS.TraceHeader";
/// The attribute that names a message's tenant. Receivers get it as they get any other.
const TENANT: &str = "laneq.tenant";

/// Attributes by name. The digest needs them sorted bytewise.
pub(super) type Attributes = BTreeMap<String, Attribute>;

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Attribute {
    data_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) string_value: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    binary_value: Option<Base64>,
    #[serde(skip_serializing)]
    string_list_values: Option<Vec<IgnoredAny>>,
    #[serde(skip_serializing)]
    binary_list_values: Option<Vec<IgnoredAny>>,
}

#[derive(Clone)]
struct Base64(Bytes);

impl<'de> Deserialize<'de> for Base64 {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let bytes = STANDARD.decode(String::deserialize(input)?);
        bytes
            .map(|bytes| Self(bytes.into()))
            .map_err(|_| D::Error::custom("BinaryValue is not base64"))
    }
}

impl Serialize for Base64 {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_str(&STANDARD.encode(&self.0))
    }
}

impl Attribute {
    pub(super) fn text(data_type: &str, value: impl ToString) -> Self {
        let (data_type, string_value) = (Some(data_type.into()), Some(value.to_string()));
        Self { data_type, string_value, ..Self::default() }
    }

    fn binary(bytes: Bytes) -> Self {
        Self {
            data_type: Some("Binary".into()),
            binary_value: Some(Base64(bytes)),
            ..Self::default()
        }
    }

    pub(super) fn data_type(&self) -> &str {
        self.data_type.as_deref().unwrap_or_default()
    }

    /// Returns the data type without its custom label, such as `Number` for `Number.float`.
    fn base_type(&self) -> &str {
        self.data_type().split('.').next().unwrap_or_default()
    }

    fn value(&self) -> &[u8] {
        match self.base_type() {
            "Binary" => self.binary_value.as_ref().map_or(&[], |value| &value.0),
            _ => self.string_value.as_deref().unwrap_or_default().as_bytes(),
        }
    }

    /// Validates the attribute, and converts it to the library's value.
    fn checked(&self, name: &str) -> Result<AttributeValue> {
        let invalid = |rule: &str| invalid(name, rule);
        if self.string_list_values.iter().chain(&self.binary_list_values).any(|l| !l.is_empty()) {
            return Err(Code::UnsupportedOperation
                .fault("Message attribute list values are not supported."));
        }
        let data_type = self.data_type();
        if !matches!(self.base_type(), "String" | "Number" | "Binary")
            || data_type.ends_with('.')
            || data_type.chars().count() > NAME_CHARACTERS
            || first_forbidden(data_type).is_some()
        {
            return Err(invalid(
                "must have a type of up to 256 characters: String, Number or Binary, and \
                 optionally a dot and a label",
            ));
        }
        if self.value().is_empty() {
            return Err(invalid(&format!(
                "must contain a non-empty value of type {}",
                self.base_type()
            )));
        }
        match (self.base_type(), &self.string_value, &self.binary_value) {
            ("Binary", None, Some(bytes)) => Ok(bytes.0.clone().into()),
            ("Number", Some(text), None) => {
                number::normalise(text).map(exact_number).ok_or_else(|| {
                    invalid("must be a number of up to 38 digits, between 1e-128 and 1e126")
                })
            }
            ("String", Some(text), None) if first_forbidden(text).is_none() => Ok(text.into()),
            ("String", Some(_), None) => {
                Err(invalid("contains invalid binary characters, so use the type Binary"))
            }
            _ => Err(invalid("must have a StringValue or a BinaryValue, not both")),
        }
    }
}

fn invalid(name: &str, rule: &str) -> Fault {
    Code::InvalidParameterValue.fault(format!("The message attribute {} {rule}.", quote(name)))
}

/// Converts a number to an integer or a float, or keeps it as text if neither holds it exactly.
fn exact_number(text: String) -> AttributeValue {
    let float = || text.parse().ok().filter(|float: &f64| float.to_string() == text);
    let number = text.parse().ok().map(AttributeValue::Integer);
    number.or_else(|| float().map(AttributeValue::Float)).unwrap_or(text.into())
}

fn natural_type(value: &AttributeValue) -> &'static str {
    match value {
        AttributeValue::Integer(_) => "Number",
        AttributeValue::Float(number) if number.is_finite() => "Number",
        AttributeValue::Binary(_) => "Binary",
        _ => "String",
    }
}

fn check_name(name: &str) -> Result<()> {
    let is_allowed = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-');
    let is_part = |part: &str| !part.is_empty() && part.chars().all(is_allowed);
    if name.chars().count() > NAME_CHARACTERS || !name.split('.').all(is_part) {
        let rule = "must have a name of 1 to 256 letters, digits, hyphens and underscores, with \
                    single dots between them";
        return Err(invalid(name, rule));
    }
    let prefix = name.split_once('.').map_or("", |(prefix, _)| prefix);
    if ["AWS", "Amazon"].iter().any(|reserved| prefix.eq_ignore_ascii_case(reserved)) {
        return Err(invalid(name, "must not begin with AWS. or Amazon., which are reserved"));
    }
    Ok(())
}

/// Returns the bytes that the attributes add to the size of a message.
pub(super) fn size(attributes: &Attributes) -> usize {
    attributes
        .iter()
        .map(|(name, one)| name.len() + one.data_type().len() + one.value().len())
        .sum()
}

/// Returns SQS's MD5 digest of the attributes, or `None` if there are none.
pub(super) fn digest(attributes: &Attributes) -> Option<String> {
    let add = |md5: Md5, bytes: &[u8]| {
        md5.chain_update((bytes.len() as u32).to_be_bytes()).chain_update(bytes)
    };
    let add_attribute = |md5, (name, one): (&String, &Attribute)| {
        let transport: u8 = if one.base_type() == "Binary" { 2 } else { 1 };
        let md5 = add(add(md5, name.as_bytes()), one.data_type().as_bytes());
        add(md5.chain_update([transport]), one.value())
    };
    (!attributes.is_empty())
        .then(|| hex::encode(attributes.iter().fold(Md5::new(), add_attribute).finalize()))
}

pub(super) fn attach(mut message: Message, attributes: &Attributes) -> Result<Message> {
    if attributes.len() > ATTRIBUTES {
        return Err(Code::InvalidParameterValue.fault(format!(
            "Number of message attributes [{}] exceeds the allowed maximum [{ATTRIBUTES}].",
            attributes.len()
        )));
    }
    for (name, attribute) in attributes {
        check_name(name)?;
        let value = attribute.checked(name)?;
        if attribute.data_type() != natural_type(&value) {
            message = message.attribute(format!("{TYPE_PREFIX}{name}"), attribute.data_type());
        }
        if name == TENANT {
            message = message.tenant(tenant(attribute)?);
        }
        message = message.attribute(name, value);
    }
    Ok(message)
}

fn tenant(attribute: &Attribute) -> Result<&str> {
    let most = limits::TENANT_BYTES;
    let name = attribute.string_value.as_deref().filter(|_| attribute.base_type() == "String");
    name.filter(|name| name.len() <= most)
        .ok_or_else(|| invalid(TENANT, &format!("must be a String of 1 to {most} bytes")))
}

/// The attributes of `message` that one of `patterns` asks for.
pub(super) fn select(message: &Envelope, patterns: &[String]) -> Attributes {
    let is_wanted = |name: &str| {
        !name.starts_with(RESERVED)
            && patterns.iter().any(|pattern| match pattern.strip_suffix(".*") {
                Some(prefix) => name.starts_with(prefix),
                None => pattern == name || pattern == "All" || pattern == "*",
            })
    };
    let convert = |(name, value): (&str, &AttributeValue)| {
        let declared = message.attribute(&format!("{TYPE_PREFIX}{name}")).and_then(|t| t.as_text());
        let attribute = from_library(value)?;
        let data_type = declared.map(|t| replace_forbidden(t).into()).or(attribute.data_type);
        Some((replace_forbidden(name).into(), Attribute { data_type, ..attribute }))
    };
    message.attributes().filter(|(name, _)| is_wanted(name)).filter_map(convert).collect()
}

/// Returns `None` for an empty value, which SQS's clients would refuse.
fn from_library(value: &AttributeValue) -> Option<Attribute> {
    let data_type = natural_type(value);
    let attribute = match value {
        AttributeValue::Text(text) if first_forbidden(text).is_some() => {
            Attribute::binary(text.clone().into())
        }
        AttributeValue::Text(text) => Attribute::text(data_type, text),
        AttributeValue::Integer(number) => Attribute::text(data_type, number),
        AttributeValue::Float(number) => Attribute::text(data_type, number),
        AttributeValue::Bool(flag) => Attribute::text(data_type, flag),
        AttributeValue::Binary(bytes) => Attribute::binary(bytes.clone()),
        _ => return None,
    };
    (!attribute.value().is_empty()).then_some(attribute)
}
