//! An acked message, as a replay gives it.

use std::fmt;
use std::time::SystemTime;

use bytes::Bytes;

use super::attribute::AttributeValue;
use super::content::Content;
use super::id::MessageId;
use super::message::Message;

/// A message from a queue's history. It has no lease, and needs no ack.
#[derive(Clone)]
pub struct Replayed {
    pub(crate) id: MessageId,
    pub(crate) sequence: u64,
    pub(crate) sent_at: SystemTime,
    pub(crate) acked_at: SystemTime,
    pub(crate) group: Box<str>,
    /// The content always has its body in memory.
    pub(crate) content: Content,
}

impl Replayed {
    /// The ID that its send returned.
    pub fn id(&self) -> MessageId {
        self.id
    }

    /// Its sequence number, which rises through a replay.
    pub fn sequence(&self) -> u64 {
        self.sequence
    }

    /// When it was sent.
    pub fn sent_at(&self) -> SystemTime {
        self.sent_at
    }

    /// When it was acked.
    pub fn acked_at(&self) -> SystemTime {
        self.acked_at
    }

    /// Its group. Empty if it was sent to a standard queue without one.
    pub fn group(&self) -> &str {
        &self.group
    }

    /// The body. Cloning it copies no bytes.
    pub fn body(&self) -> &Bytes {
        &self.content.body
    }

    /// The deduplication ID that it was sent with.
    pub fn dedup_id(&self) -> Option<&str> {
        self.content.dedup_id()
    }

    /// The [tenant](crate::Message::tenant) that it was sent with.
    pub fn tenant(&self) -> Option<&str> {
        self.content.tenant()
    }

    /// One attribute.
    pub fn attribute(&self, name: &str) -> Option<&AttributeValue> {
        self.content.attribute(name)
    }

    /// All its attributes, in the order of their names.
    pub fn attributes(&self) -> impl Iterator<Item = (&str, &AttributeValue)> {
        self.content.attributes()
    }

    /// A message to send, with the same body, group, tenant, deduplication ID and attributes.
    pub fn into_message(self) -> Message {
        let content = self.content.with_dead_letter(None);
        let message = Message { group: None, delay: None, content };
        if self.group.is_empty() { message } else { message.group(self.group) }
    }
}

impl fmt::Debug for Replayed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replayed")
            .field("id", &self.id)
            .field("group", &self.group)
            .field("sequence", &self.sequence)
            .field("body_bytes", &self.body().len())
            .finish_non_exhaustive()
    }
}
