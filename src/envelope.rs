//! A message in a queue, as a receiver or an inspector sees it.

use std::fmt;
use std::sync::OnceLock;
use std::time::SystemTime;

use bytes::Bytes;

use crate::attribute::AttributeValue;
use crate::content::Content;
use crate::engine::Grant;
use crate::home::Home;
use crate::id::MessageId;
use crate::timeline::Timeline;

/// A message and its metadata. [`Delivery`](crate::Delivery) and [`Peeked`](crate::Peeked) both
/// dereference to it.
pub struct Envelope(
    pub(crate) home!(Resident, Fetched),
    /// Made when it is first asked for, so that its times follow the wall clock as it is then.
    pub(crate) OnceLock<Box<DeadLetter>>,
);

/// A message of an engine in this process.
pub(crate) struct Resident {
    pub(crate) grant: Grant<Content>,
    /// Here and not in the queue, so that it is freed when the caller has finished with it.
    pub(crate) body_from_disk: Option<Box<Bytes>>,
}

impl Resident {
    #[inline]
    pub(crate) fn new(grant: Grant<Content>) -> Self {
        Self { grant, body_from_disk: None }
    }
}

impl From<Resident> for Envelope {
    #[inline]
    fn from(message: Resident) -> Self {
        Self(Home::Process(message), OnceLock::new())
    }
}

/// Reads one thing of a message, from the engine's view of it or from a fetched copy.
macro_rules! read {
    ($envelope:expr, |$view:ident| $here:expr, |$copy:ident| $there:expr) => {
        either!(&$envelope.0, |Resident { grant: Grant { view: $view, .. }, .. }| $here, |$copy| {
            $there
        })
    };
}

impl Envelope {
    #[cfg(feature = "postgres")]
    pub(crate) fn fetched(message: crate::postgres::Fetched) -> Self {
        Self(Home::Postgres(message.into()), OnceLock::new())
    }

    #[inline]
    fn content(&self) -> &Content {
        read!(self, |view| view.payload(), |copy| &copy.content)
    }

    pub(crate) fn timeline(&self) -> &Timeline {
        read!(self, |view| view.engine().timeline(), |copy| copy.queue.timeline())
    }

    /// The ID that its send returned.
    pub fn id(&self) -> MessageId {
        read!(self, |view| view.id(), |copy| copy.id)
    }

    /// The body. Cloning it copies no bytes.
    #[inline]
    pub fn body(&self) -> &Bytes {
        let from_disk = either!(&self.0, |message| message.body_from_disk.as_deref(), |_| None);
        from_disk.unwrap_or(&self.content().body)
    }

    /// Its group. Empty if it was sent to a standard queue without one.
    #[inline]
    pub fn group(&self) -> &str {
        read!(self, |view| view.group(), |copy| &copy.group)
    }

    /// The deduplication ID that it was sent with.
    pub fn dedup_id(&self) -> Option<&str> {
        self.content().dedup_id()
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
        read!(self, |view| view.sequence(), |copy| copy.sequence)
    }

    /// How often it has been received: 1 on its first delivery. A dead letter keeps counting.
    pub fn receive_count(&self) -> u32 {
        read!(self, |view| view.receive_count, |copy| copy.receive_count)
    }

    /// The receives that count towards this queue's poison policy, the current one included.
    pub fn attempts(&self) -> u32 {
        read!(self, |view| view.attempts, |copy| copy.attempts)
    }

    /// When it was sent. In a FIFO dead-letter queue, when it arrived there.
    pub fn sent_at(&self) -> SystemTime {
        self.timeline().to_wall(read!(self, |view| view.sent_at(), |copy| copy.sent_at))
    }

    /// When it was first received. A delivery always has this.
    pub fn first_received_at(&self) -> Option<SystemTime> {
        let time = read!(self, |view| view.first_received_at(), |copy| copy.first_received_at);
        time.finite().map(|time| self.timeline().to_wall(time))
    }

    /// The reason for its last failure in this queue, which may be later than this delivery or
    /// peek. That of a dead letter is in [`dead_letter`](Self::dead_letter).
    pub fn last_error(&self) -> Option<String> {
        read!(self, |view| view.last_error(), |copy| copy.last_error.clone())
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
