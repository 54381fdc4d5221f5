//! A message in a queue, as a receiver or an inspector sees it.

use std::fmt;
use std::time::SystemTime;

use bytes::Bytes;

use crate::attribute::AttributeValue;
use crate::engine::{Grant, View};
use crate::id::MessageId;
use crate::message::Content;
use crate::time::Time;

/// A message and its history. [`Delivery`](crate::Delivery) and [`Peeked`](crate::Peeked) both
/// dereference to it.
pub struct Envelope {
    pub(crate) grant: Grant<Content>,
    /// Here and not in the queue, so that it is freed when the caller has finished with it.
    pub(crate) body_from_disk: Option<Box<Bytes>>,
}

impl Envelope {
    #[inline]
    pub(crate) fn new(grant: Grant<Content>) -> Self {
        Self { grant, body_from_disk: None }
    }

    #[inline]
    fn view(&self) -> &View<Content> {
        &self.grant.view
    }

    /// The ID that its send returned.
    pub fn id(&self) -> MessageId {
        self.view().id()
    }

    /// The body. Cloning it copies no bytes.
    #[inline]
    pub fn body(&self) -> &Bytes {
        self.body_from_disk.as_deref().unwrap_or(&self.view().payload().body)
    }

    /// Its group. Empty if it was sent to a standard queue without one.
    #[inline]
    pub fn group(&self) -> &str {
        self.view().group()
    }

    /// The deduplication ID that it was sent with.
    pub fn dedup_id(&self) -> Option<&str> {
        self.view().payload().dedup_id()
    }

    /// One attribute.
    pub fn attribute(&self, name: &str) -> Option<&AttributeValue> {
        self.view().payload().attribute(name)
    }

    /// All its attributes, in the order of their names.
    pub fn attributes(&self) -> impl Iterator<Item = (&str, &AttributeValue)> {
        self.view().payload().attributes()
    }

    /// A number that rises within its group and never repeats in its queue.
    #[inline]
    pub fn sequence(&self) -> u64 {
        self.view().sequence()
    }

    /// How often it has been received: 1 on its first delivery. A dead letter keeps counting.
    pub fn receive_count(&self) -> u32 {
        self.view().receive_count
    }

    /// The receives that count towards this queue's poison policy, the current one included.
    pub fn attempts(&self) -> u32 {
        self.view().attempts
    }

    /// When it was sent. In a FIFO dead-letter queue, when it arrived there.
    pub fn sent_at(&self) -> SystemTime {
        self.view().sent_at().to_system()
    }

    /// When it was first received. A delivery always has this.
    pub fn first_received_at(&self) -> Option<SystemTime> {
        self.view().first_received_at().finite().map(Time::to_system)
    }

    /// The reason for its last failure in this queue, which may be later than this delivery or
    /// peek. That of a dead letter is in [`dead_letter`](Self::dead_letter).
    pub fn last_error(&self) -> Option<String> {
        self.view().last_error()
    }

    /// Where it came from and why, if it is a dead letter.
    pub fn dead_letter(&self) -> Option<&DeadLetter> {
        self.view().payload().dead_letter()
    }

    pub(crate) fn debug<'a, 'b>(
        &self,
        name: &str,
        f: &'a mut fmt::Formatter<'b>,
    ) -> fmt::DebugStruct<'a, 'b> {
        let mut fields = f.debug_struct(name);
        fields
            .field("id", &self.id())
            .field("group", &self.group())
            .field("sequence", &self.sequence())
            .field("receive_count", &self.receive_count())
            .field("body_bytes", &self.body().len());
        fields
    }
}

impl fmt::Debug for Envelope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.debug("Envelope", f).finish_non_exhaustive()
    }
}

/// How a message came to be in a dead-letter queue.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeadLetter {
    /// The queue that gave up on it, and that a redrive returns it to.
    pub source: String,
    /// How often it had been received by then.
    pub receive_count: u32,
    /// The reason for its last failure: that of the nack, or that its lease expired.
    pub reason: Option<String>,
    /// When it was sent to its source.
    pub sent_at: SystemTime,
    /// When it was moved.
    pub moved_at: SystemTime,
    pub(crate) id: MessageId,
}
