//! Replies in the Query protocol: the tree of elements, and its text.

use std::io;

use quick_xml::Writer;
use quick_xml::escape::escape;
use quick_xml::events::{BytesDecl, BytesText, Event};
use serde_json::{Map, Value, json};

use super::party;
use super::query::MAPS;
use crate::sqs::{Fault, Reply};

const NAMESPACE: (&str, &str) = ("xmlns", "http://queue.amazonaws.com/doc/2012-11-05/");

pub(super) fn reply(action: &str, reply: &Reply, request_id: &str) -> Value {
    let mut response = json!({ "ResponseMetadata": { "RequestId": request_id } });
    if let Ok(result @ Value::Object(_)) = serde_json::to_value(reply) {
        response[format!("{action}Result")] = as_elements(result, action);
    }
    Value::Object(Map::from_iter([(format!("{action}Response"), response)]))
}

pub(super) fn refusal(fault: &Fault, request_id: &str) -> Value {
    let (party, code) = (party(fault.code), fault.code.query_code());
    let error = json!({ "Type": party, "Code": code, "Message": fault.message, "Detail": {} });
    json!({ "ErrorResponse": { "Error": error, "RequestId": request_id } })
}

/// Names each list after its items, and makes each map a list of entries.
fn as_elements(value: Value, action: &str) -> Value {
    let field =
        |(name, value): (String, Value)| match (MAPS.iter().find(|map| map.0 == name), value) {
            (Some(&(_, item, key_name)), Value::Object(entries)) => {
                let entry = |(key, value)| json!({ key_name: key, "Value": value });
                (item.to_owned(), entries.into_iter().map(entry).collect())
            }
            (_, value) => (item_name(name, action), as_elements(value, action)),
        };
    match value {
        Value::Object(fields) => Value::Object(fields.into_iter().map(field).collect()),
        Value::Array(items) => items.into_iter().map(|item| as_elements(item, action)).collect(),
        scalar => scalar,
    }
}

fn item_name(field: String, action: &str) -> String {
    match field.as_str() {
        "Messages" => "Message".into(),
        "QueueUrls" | "queueUrls" => "QueueUrl".into(),
        "Successful" | "Results" => format!("{action}ResultEntry"),
        "Failed" => "BatchResultErrorEntry".into(),
        _ => field,
    }
}

pub(super) fn render(tree: &Value) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new());
    let mut write = || {
        writer.write_event(Event::Decl(BytesDecl::new("1.0", None, None)))?;
        tree.as_object().into_iter().flatten().try_for_each(|(name, root)| {
            let element = writer.create_element(name).with_attribute(NAMESPACE);
            element.write_inner_content(|writer| write_fields(writer, root)).map(drop)
        })
    };
    // A write to a `Vec` cannot fail.
    _ = write();
    writer.into_inner()
}

fn write_fields(writer: &mut Writer<Vec<u8>>, object: &Value) -> io::Result<()> {
    let mut fields = Vec::from_iter(object.as_object().into_iter().flatten());
    // Some clients read the elements in SQS's order.
    fields.sort_by_key(|(name, _)| match name.as_str() {
        "Type" => 0,
        "Detail" | "RequestId" | "ResponseMetadata" => 2,
        _ => 1,
    });
    fields.into_iter().try_for_each(|(name, value)| write_element(writer, name, value))
}

fn write_element(writer: &mut Writer<Vec<u8>>, name: &str, value: &Value) -> io::Result<()> {
    if let Value::Array(items) = value {
        return items.iter().try_for_each(|item| write_element(writer, name, item));
    }
    let element = writer.create_element(name);
    match value {
        Value::Object(fields) if fields.is_empty() => element.write_empty(),
        Value::Object(_) => element.write_inner_content(|writer| write_fields(writer, value)),
        Value::String(text) => element.write_inner_content(|writer| write_text(writer, text)),
        scalar => element.write_text_content(BytesText::new(&scalar.to_string())),
    }
    .map(drop)
}

/// Escapes a piece at a time, since whole copies of a large body would fragment the heap.
fn write_text(writer: &mut Writer<Vec<u8>>, mut text: &str) -> io::Result<()> {
    while let Some(length) = (1..=text.len().min(8192)).rfind(|&end| text.is_char_boundary(end)) {
        let (piece, rest) = text.split_at(length);
        // A carriage return is escaped too, or the client's parser would make it a line feed.
        let escaped = escape(piece).replace("&#13;", "&#xD;");
        writer.write_event(Event::Text(BytesText::from_escaped(escaped)))?;
        text = rest;
    }
    Ok(())
}
