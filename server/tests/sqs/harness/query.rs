//! Translates between the shapes of the JSON protocol and the Query protocol, as an SDK would.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use quick_xml::Reader;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::Event;
use serde_json::{Map, Value, json};

pub fn form(action: &str, input: &Value) -> String {
    let mut form = format!("Action={action}&Version=2012-11-05");
    flatten(action, "", input, &mut form);
    form
}

/// `name` is empty at the root, and otherwise begins with a dot.
fn flatten(action: &str, name: &str, value: &Value, form: &mut String) {
    let Value::Object(fields) = value else {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        return form.extend(["&", &name[1..], "="].into_iter().chain(encode(&text)));
    };
    for (field, value) in fields {
        let (item, key_name) = match field.as_str() {
            "Entries" => (format!("{action}RequestEntry"), ""),
            "Actions" => ("ActionName".to_owned(), ""),
            "Tags" | "tags" => ("Tag".to_owned(), "Key"),
            plural => (plural.trim_end_matches('s').to_owned(), "Name"),
        };
        let items = match value {
            Value::Array(items) => items.clone(),
            Value::Object(map) if field.ends_with('s') => {
                map.iter().map(|(key, value)| json!({ key_name: key, "Value": value })).collect()
            }
            single => {
                flatten(action, &format!("{name}.{field}"), single, form);
                continue;
            }
        };
        for (number, value) in (1..).zip(items) {
            flatten(action, &format!("{name}.{item}.{number}"), &value, form);
        }
    }
}

fn encode(text: &str) -> impl Iterator<Item = &str> {
    utf8_percent_encode(text, NON_ALPHANUMERIC)
}

/// The document, as an object with one field.
pub fn read(action: &str, xml: &str) -> Value {
    assert!(xml.contains(r#" xmlns="http://queue.amazonaws.com/doc/2012-11-05/">"#), "{xml}");
    read_element(action, &mut Reader::from_str(xml))
}

fn read_element(action: &str, reader: &mut Reader<&[u8]>) -> Value {
    let (mut fields, mut text) = (Map::new(), String::new());
    loop {
        match reader.read_event().unwrap() {
            Event::Start(tag) => {
                add(action, &mut fields, tag.name().0, read_element(action, reader));
            }
            Event::Empty(tag) => add(action, &mut fields, tag.name().0, json!({})),
            // This makes a line feed of a bare carriage return, as every parser must.
            Event::Text(part) => text.push_str(&part.xml10_content()),
            Event::GeneralRef(name) => match name.resolve_char_ref().unwrap() {
                Some(character) => text.push(character),
                None => text.push_str(resolve_xml_entity(&name).unwrap()),
            },
            Event::Decl(_) => {}
            Event::End(_) | Event::Eof => break,
            other => panic!("SQS writes no {other:?}"),
        }
    }
    assert!(fields.is_empty() || text.is_empty(), "there is text between elements: {text:?}");
    if fields.is_empty() { text.into() } else { fields.into() }
}

fn add(action: &str, fields: &mut Map<String, Value>, name: &str, value: Value) {
    let list = match (action, name) {
        (_, "Attribute" | "MessageAttribute" | "Tag") => {
            let key = value[if name == "Tag" { "Key" } else { "Name" }].as_str().unwrap();
            fields.entry(format!("{name}s")).or_insert(json!({}))[key] = value["Value"].clone();
            return;
        }
        (_, "Message") if value.is_object() => "Messages",
        (_, "BatchResultErrorEntry") => "Failed",
        ("ListQueues", "QueueUrl") => "QueueUrls",
        ("ListDeadLetterSourceQueues", "QueueUrl") => "queueUrls",
        ("ListMessageMoveTasks", "ListMessageMoveTasksResultEntry") => "Results",
        _ if name == format!("{action}ResultEntry") => "Successful",
        _ => {
            let is_text = !name.starts_with("ApproximateNumberOfMessages")
                && !matches!(
                    name,
                    "SenderFault" | "StartedTimestamp" | "MaxNumberOfMessagesPerSecond"
                );
            let value = if is_text { value } else { value.as_str().unwrap().parse().unwrap() };
            return assert_eq!(fields.insert(name.to_owned(), value), None, "{name} is repeated");
        }
    };
    fields.entry(list).or_insert(json!([])).as_array_mut().unwrap().push(value);
}
