//! A message in a queue, as a receiver or an inspector sees it.

use std::fmt;
use std::sync::OnceLock;
use std::time::SystemTime;

use bytes::Bytes;

use crate::store::AnyMessage;
use crate::sys::timeline::Timeline;
use crate::types::attribute::AttributeValue;
use crate::types::content::Content;
use crate::types::id::MessageId;

/// A message and its metadata. [`Delivery`](crate::Delivery) and [`Peeked`](crate::Peeked) both
/// dereference to it.
pub struct Envelope(
    pub(crate) AnyMessage,
    /// The dead-letter record is built on first use, so that its times follow the wall clock as it
    /// is then.
    OnceLock<Box<DeadLetter>>,
);

impl Envelope {
    #[inline]
    pub(crate) fn new(message: AnyMessage) -> Self {
        Self(message, OnceLock::new())
    }

    #[inline]
    fn content(&self) -> &Content {
        dispatch!(&self.0, |message| message.content())
    }

    pub(crate) fn timeline(&self) -> &Timeline {
        dispatch!(&self.0, |message| message.timeline())
    }

    /// The ID that its send returned.
    pub fn id(&self) -> MessageId {
        dispatch!(&self.0, |message| message.id())
    }

    /// The body. Cloning it copies no bytes.
    #[inline]
    pub fn body(&self) -> &Bytes {
        dispatch!(&self.0, |message| message.body())
    }

    /// Its group. Empty if it was sent to a standard queue without one.
    #[inline]
    pub fn group(&self) -> &str {
        dispatch!(&self.0, |message| message.group())
    }

    /// The deduplication ID that it was sent with.
    pub fn dedup_id(&self) -> Option<&str> {
        self.content().dedup_id()
    }

    /// The [tenant](crate::Message::tenant) that it was sent with.
    pub fn tenant(&self) -> Option<&str> {
        self.content().tenant()
    }

    /// One attribute.
    pub fn attribute(&self, name: &str) -> Option<&AttributeValue> {
        self.content().attribute(name)
    }

    /// All its attributes, in the order of their names.
    pub fn attributes(&self) -> impl Iterator<Item = (&str, &AttributeValue)> {
        self.content().attributes()
    }

    /// A number that rises within its group and never repeats in its queue.
    #[inline]
    pub fn sequence(&self) -> u64 {
        dispatch!(&self.0, |message| message.sequence())
    }

    /// How often it has been received: 1 on its first delivery. A dead letter keeps counting.
    pub fn receive_count(&self) -> u32 {
        dispatch!(&self.0, |message| message.receive_count())
    }

    /// The receives that count towards this queue's poison policy, the current one included.
    pub fn attempts(&self) -> u32 {
        dispatch!(&self.0, |message| message.attempts())
    }

    /// When it was sent, or if it was scheduled, when it joined its group. In a FIFO dead-letter
    /// queue, when it arrived there.
    pub fn sent_at(&self) -> SystemTime {
        self.timeline().to_wall(dispatch!(&self.0, |message| message.sent_at()))
    }

    /// When it was first received. A delivery always has this.
    pub fn first_received_at(&self) -> Option<SystemTime> {
        let time = dispatch!(&self.0, |message| message.first_received_at());
        time.finite().map(|time| self.timeline().to_wall(time))
    }

    /// The reason for its last failure in this queue, which may be later than this delivery or
    /// peek. The reason that made it a dead letter is in [`dead_letter`](Self::dead_letter).
    pub fn last_error(&self) -> Option<String> {
        dispatch!(&self.0, |message| message.last_error())
    }

    /// Where it came from and why, if it is a dead letter.
    pub fn dead_letter(&self) -> Option<&DeadLetter> {
        let stored = self.content().dead_letter()?;
        Some(self.1.get_or_init(|| {
            Box::new(DeadLetter {
                source: stored.source.clone(),
                receive_count: stored.receive_count,
                reason: stored.reason.clone(),
                sent_at: self.timeline().to_wall(stored.sent_at),
                moved_at: self.timeline().to_wall(stored.moved_at),
            })
        }))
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
}
