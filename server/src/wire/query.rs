//! Requests in the Query protocol. Their flat parameters become the tree that JSON would have had.

use std::collections::BTreeMap;

use hyper::Uri;
use serde_json::{Map, Value};

use super::{LIMITS, form};
use crate::sqs::{Code, Fault, Request, Result, quote};

const INTEGERS: [&str; 6] = [
    "DelaySeconds",
    "MaxNumberOfMessages",
    "MaxNumberOfMessagesPerSecond",
    "MaxResults",
    "VisibilityTimeout",
    "WaitTimeSeconds",
];
/// Each list's name in JSON, and the name of one of its items in the Query protocol.
const LISTS: [(&str, &str); 11] = [
    ("AWSAccountIds", "AWSAccountId"),
    ("Actions", "ActionName"),
    ("AttributeNames", "AttributeName"),
    ("BinaryListValues", "BinaryListValue"),
    ("Entries", "ChangeMessageVisibilityBatchRequestEntry"),
    ("Entries", "DeleteMessageBatchRequestEntry"),
    ("Entries", "SendMessageBatchRequestEntry"),
    ("MessageAttributeNames", "MessageAttributeName"),
    ("MessageSystemAttributeNames", "MessageSystemAttributeName"),
    ("StringListValues", "StringListValue"),
    ("TagKeys", "TagKey"),
];
/// Each map's name in JSON, and the names of one of its items and of its key in the Query protocol.
pub(super) const MAPS: [(&str, &str, &str); 4] = [
    ("Attributes", "Attribute", "Name"),
    ("MessageAttributes", "MessageAttribute", "Name"),
    ("MessageSystemAttributes", "MessageSystemAttribute", "Name"),
    ("Tags", "Tag", "Key"),
];

pub(super) fn decode(uri: &Uri, body: &[u8]) -> Result<Request> {
    let query = uri.query().unwrap_or_default().as_bytes();
    let mut root = Node::root(form::pairs(query).chain(form::pairs(body)))?;
    let is_on_a_queue = uri.path() != "/";
    match root.take("Action").text.as_str() {
        "" if is_on_a_queue => Err(Code::UnknownOperation.fault("The request has no Action.")),
        "" => Err(Code::MissingAction.fault("The request must contain the parameter Action.")),
        action @ ("CreateQueue" | "ListQueues") if is_on_a_queue => Err(Code::InvalidAction
            .fault(format!("The action {action} is not valid for this endpoint. Send it to /."))),
        action => Request::decode(action, root.into_object()?),
    }
}

/// The parameters whose names begin with the same dotted parts.
#[derive(Default)]
struct Node {
    text: String,
    parts: BTreeMap<String, Node>,
}

impl Node {
    /// Each node counts towards the limit on values, because two bytes of a name can allocate a
    /// node of a kilobyte.
    fn root(pairs: impl Iterator<Item = Result<(String, String)>>) -> Result<Self> {
        let (mut root, mut nodes) = (Self::default(), 0);
        for (count, pair) in (1..).zip(pairs) {
            let ((name, value), mut node) = (pair?, &mut root);
            for (depth, part) in (1..).zip(name.split('.')) {
                node = node.parts.entry(part.into()).or_insert_with(|| {
                    nodes += 1;
                    Self::default()
                });
                LIMITS.check(depth, nodes.max(count)).map_err(Fault::malformed)?;
            }
            if !node.text.is_empty() && node.text != value {
                return Err(Fault::malformed(format!("{} has two values", quote(&name))));
            }
            node.text = value;
        }
        Ok(root)
    }

    fn take(&mut self, part: &str) -> Self {
        self.parts.remove(part).unwrap_or_default()
    }

    fn into_value(self) -> Result<Value> {
        if self.parts.is_empty() { Ok(self.text.into()) } else { self.into_object() }
    }

    fn into_object(self) -> Result<Value> {
        let fields = self.parts.into_iter().map(|(name, node)| node.into_field(name));
        fields.collect::<Result<Map<_, _>>>().map(Value::Object)
    }

    /// Some clients give a list or a map its JSON name, above all when it is empty.
    fn into_field(self, name: String) -> Result<(String, Value)> {
        if let Some((list, _)) = LISTS.iter().find(|(list, item)| name == *list || name == *item) {
            let items = self.into_items().map(Self::into_value);
            return Ok(((*list).into(), items.collect::<Result<_>>()?));
        }
        if let Some((map, _, key)) =
            MAPS.iter().find(|(map, item, _)| name == *map || name == *item)
        {
            let entry =
                |mut item: Self| Ok((item.take(key).text, item.take("Value").into_value()?));
            let entries = self.into_items().map(entry).collect::<Result<Map<_, _>>>()?;
            return Ok(((*map).into(), entries.into()));
        }
        if INTEGERS.contains(&name.as_str()) {
            let number = self.text.parse::<i64>();
            let number = number
                .map_err(|_| Fault::invalid(&name, quote(&self.text), "Use a whole number"))?;
            return Ok((name, number.into()));
        }
        Ok((name, self.into_value()?))
    }

    /// Returns the items in the order of their numbers. A single item may have no number.
    fn into_items(mut self) -> impl Iterator<Item = Self> {
        let mut numbered =
            Vec::from_iter(self.parts.extract_if(.., |part, _| part.parse::<u64>().is_ok()));
        numbered.sort_by_key(|(number, _)| number.parse::<u64>().ok());
        let single = Some(self).filter(|rest| !rest.text.is_empty() || !rest.parts.is_empty());
        single.into_iter().chain(numbered.into_iter().map(|(_, item)| item))
    }
}
