//! Short forms for the calls on one queue.

use serde_json::{Value, json};

use super::client::Pending;
use super::{Fixture, Reply};

pub struct Queue<'a> {
    pub(super) t: &'a Fixture,
    pub url: String,
    pub arn: String,
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("expected text, got {value}"))
}

/// A list that is absent has none.
pub fn items(list: &Value) -> Vec<Value> {
    list.as_array().cloned().unwrap_or_default()
}

/// With spaces between them.
pub fn bodies(messages: &[Value]) -> String {
    Vec::from_iter(messages.iter().map(|message| text(&message["Body"]))).join(" ")
}

/// The entry of a batch that sends `name` to a FIFO queue.
pub fn entry(name: &str) -> Value {
    merged(message(name), json!({ "Id": name, "MessageDeduplicationId": name }))
}

fn message(name: &str) -> Value {
    json!({ "MessageBody": name, "MessageGroupId": name[..1] })
}

fn merged(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

impl Queue<'_> {
    pub fn call(&self, action: &str, input: Value) -> Reply {
        self.t.call(action, merged(input, json!({ "QueueUrl": self.url })))
    }

    pub fn begin(&self, action: &str, input: Value) -> Pending {
        self.t.begin(action, merged(input, json!({ "QueueUrl": self.url })))
    }

    /// Sends `name` in the group of its first letter, and on a FIFO queue with itself as its ID.
    pub fn send(&self, name: &str, overrides: Value) -> Reply {
        let mut input = message(name);
        if self.url.ends_with(".fifo") {
            input["MessageDeduplicationId"] = json!(name);
        }
        self.call("SendMessage", merged(input, overrides))
    }

    /// Sends each of `names`, such as `"A1 A2 B1"`.
    #[track_caller]
    pub fn put(&self, names: &str) {
        for name in names.split(' ') {
            self.send(name, json!({})).ok();
        }
    }

    /// By default up to 10 messages, with all their attributes.
    #[track_caller]
    pub fn receive(&self, overrides: Value) -> Vec<Value> {
        let all = json!({
            "MaxNumberOfMessages": 10,
            "MessageSystemAttributeNames": ["All"],
            "MessageAttributeNames": ["All"],
        });
        items(&self.call("ReceiveMessage", merged(all, overrides)).ok()["Messages"])
    }

    /// Receives as many messages as there are `names`, and they must be those.
    #[track_caller]
    pub fn take<const N: usize>(&self, names: &str) -> [Value; N] {
        let messages = self.receive(json!({ "MaxNumberOfMessages": N }));
        assert_eq!(bodies(&messages), names, "the next messages");
        messages.try_into().unwrap()
    }

    /// The bodies that one receive gets. They stay in flight.
    #[track_caller]
    pub fn offers(&self) -> String {
        bodies(&self.receive(json!({})))
    }

    /// Receives and deletes until nothing is visible.
    #[track_caller]
    pub fn consume(&self) -> Vec<Value> {
        let batches = std::iter::repeat_with(|| self.receive(json!({})));
        let messages = batches.take_while(|batch| !batch.is_empty()).flatten();
        messages.inspect(|message| _ = self.delete(message).ok()).collect()
    }

    /// Receives and releases each of `names` in turn.
    #[track_caller]
    pub fn fail(&self, names: &str) {
        for name in names.split(' ') {
            let [message] = self.take(name);
            self.hide(&message, 0).ok();
        }
    }

    /// Starts a long poll of 20 seconds, and fails unless it waits.
    #[track_caller]
    pub fn waiting(&self, more: Value) -> Pending {
        let poll = self.begin("ReceiveMessage", merged(json!({ "WaitTimeSeconds": 20 }), more));
        self.t.catch_up();
        assert!(poll.still_waits(), "the poll returned without waiting");
        poll
    }

    pub fn delete(&self, message: &Value) -> Reply {
        self.call("DeleteMessage", json!({ "ReceiptHandle": message["ReceiptHandle"] }))
    }

    pub fn hide(&self, message: &Value, seconds: i64) -> Reply {
        let input =
            json!({ "ReceiptHandle": message["ReceiptHandle"], "VisibilityTimeout": seconds });
        self.call("ChangeMessageVisibility", input)
    }

    pub fn set(&self, attributes: Value) -> Reply {
        self.call("SetQueueAttributes", json!({ "Attributes": attributes }))
    }

    #[track_caller]
    pub fn attributes(&self) -> Value {
        self.call("GetQueueAttributes", json!({ "AttributeNames": ["All"] })).ok()["Attributes"]
            .take()
    }

    /// An attribute that holds JSON.
    #[track_caller]
    pub fn policy(&self, name: &str) -> Value {
        text(&self.attributes()[name]).parse().unwrap()
    }

    #[track_caller]
    pub fn tags(&self) -> Value {
        self.call("ListQueueTags", json!({})).ok()["Tags"].take()
    }

    /// The numbers of visible, in-flight and delayed messages.
    #[track_caller]
    pub fn counts(&self) -> [u64; 3] {
        let attributes = self.attributes();
        let count =
            |which| text(&attributes[format!("ApproximateNumberOfMessages{which}")]).parse();
        ["", "NotVisible", "Delayed"].map(|which| count(which).unwrap())
    }

    /// The attributes of a queue that sends its dead letters here after `receives`.
    pub fn as_target(&self, receives: u32) -> Value {
        let policy = json!({ "deadLetterTargetArn": self.arn, "maxReceiveCount": receives });
        json!({ "RedrivePolicy": policy.to_string() })
    }

    pub fn start_move(&self, more: Value) -> Reply {
        self.t.call("StartMessageMoveTask", merged(json!({ "SourceArn": self.arn }), more))
    }

    /// The newest move task, once its `field` has `value`.
    #[track_caller]
    pub fn task_with(&self, field: &str, value: impl Into<Value>) -> Value {
        let (mut task, value) = (Value::Null, value.into());
        super::eventually(|| {
            let listed = self.t.call("ListMessageMoveTasks", json!({ "SourceArn": self.arn }));
            task = listed.ok()["Results"][0].take();
            task[field] == value || task["Status"] != "RUNNING"
        });
        assert_eq!(task[field], value, "{task}");
        task
    }
}
