//! The part of a message that a queue keeps.

use arrayvec::ArrayString;
use bytes::Bytes;

use super::attribute::{AttributeValue, Attributes};
use super::id::MessageId;
use super::options::Options;
use crate::error::{Error, Result};
use crate::rare::Rare;
use crate::sys::time::Time;

/// What a message counts against the backlog limits, beside its own bytes.
pub(crate) const OVERHEAD_BYTES: usize = 200;

/// A string that needs no allocation up to the length of a UUID and a little more.
#[derive(Clone)]
pub(crate) enum Name {
    Short(ArrayString<40>),
    Long(Box<str>),
}

impl Name {
    #[inline]
    pub(crate) fn new(text: &str) -> Self {
        ArrayString::from(text).map_or_else(|_| Self::Long(text.into()), Self::Short)
    }

    #[inline]
    pub(crate) fn as_str(&self) -> &str {
        match self {
            Self::Short(text) => text,
            Self::Long(text) => text,
        }
    }
}

/// The payload of a [`Queue`](crate::Queue)'s engine.
#[derive(Clone)]
pub(crate) struct Content {
    pub(crate) body: Bytes,
    pub(crate) dedup_id: Option<Name>,
    pub(crate) options: Rare<Options>,
    extras: Rare<Extras>,
}

/// The rarely used parts of a message, which are boxed so that the usual message stays small.
#[derive(Clone, Default)]
struct Extras {
    attributes: Attributes,
    dead_letter: Option<Box<StoredDeadLetter>>,
    /// If this is set, the content's own `body` is empty.
    body_on_disk: Option<BodyOnDisk>,
}

/// A [`DeadLetter`](crate::DeadLetter) in broker time, with the ID that the message was sent with.
#[derive(Clone)]
pub(crate) struct StoredDeadLetter {
    pub(crate) id: MessageId,
    pub(crate) source: String,
    pub(crate) receive_count: u32,
    pub(crate) reason: Option<String>,
    pub(crate) sent_at: Time,
    pub(crate) moved_at: Time,
}

/// The place of a body that is stored in a record of its own. A message that moves to another queue
/// keeps the same place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BodyOnDisk {
    /// `queue` and `sequence` name the message that the body was first written for.
    pub(crate) queue: u32,
    pub(crate) sequence: u64,
    pub(crate) bytes: u32,
}

impl Content {
    /// The ID and the receive count of a dead letter, or of a scheduled message that has joined its
    /// group. Its present sequence number does not give its ID.
    #[inline]
    pub(crate) fn origin(&self) -> Option<(MessageId, u32)> {
        let joined = || Some((self.options.as_ref()?.sent_as?, 0));
        self.dead_letter().map(|letter| (letter.id, letter.receive_count)).or_else(joined)
    }

    /// The content of the scheduled message `id`, once it has joined its group.
    pub(crate) fn joined(&self, id: MessageId) -> Self {
        let options = self.options.as_ref().map(|options| options.joined(id));
        Self { options: options.into(), ..self.clone() }
    }

    #[inline]
    pub(crate) fn body_bytes(&self) -> u64 {
        self.body_on_disk().map_or(self.body.len() as u64, |body| body.bytes.into())
    }

    #[inline]
    pub(crate) fn new(body: Bytes) -> Self {
        Self { body, dedup_id: None, options: Rare::NONE, extras: Rare::NONE }
    }

    pub(crate) fn set_attribute(&mut self, name: &str, value: AttributeValue) {
        self.extras.get_or_insert_default().attributes.set(name, value);
    }

    #[inline]
    pub(crate) fn dedup_id(&self) -> Option<&str> {
        self.dedup_id.as_ref().map(Name::as_str)
    }

    #[inline]
    pub(crate) fn tenant(&self) -> Option<&str> {
        self.options.as_ref()?.tenant()
    }

    pub(crate) fn attribute(&self, name: &str) -> Option<&AttributeValue> {
        self.extras.as_ref()?.attributes.get(name)
    }

    pub(crate) fn attributes(&self) -> impl Iterator<Item = (&str, &AttributeValue)> {
        self.extras.iter().flat_map(|extras| extras.attributes.iter())
    }

    pub(crate) fn dead_letter(&self) -> Option<&StoredDeadLetter> {
        self.extras.as_ref()?.dead_letter.as_deref()
    }

    #[inline]
    pub(crate) fn body_on_disk(&self) -> Option<BodyOnDisk> {
        self.extras.as_ref()?.body_on_disk
    }

    /// Records that the body is at `place`, and returns the copy that was in memory.
    pub(crate) fn leave_body_on_disk(&mut self, place: BodyOnDisk) -> Bytes {
        self.extras.get_or_insert_default().body_on_disk = Some(place);
        std::mem::take(&mut self.body)
    }

    /// Undoes [`leave_body_on_disk`](Self::leave_body_on_disk).
    pub(crate) fn take_body_back(&mut self, body: Bytes) {
        self.extras.iter_mut().for_each(|extras| extras.body_on_disk = None);
        self.body = body;
    }

    /// Copies the content, with `dead_letter` in place of its dead-letter record. Of its options,
    /// the copy keeps only the tenant.
    pub(crate) fn with_dead_letter(&self, dead_letter: Option<StoredDeadLetter>) -> Self {
        let attributes = self.extras.as_ref().map(|extras| extras.attributes.clone());
        let extras = Extras {
            attributes: attributes.unwrap_or_default(),
            dead_letter: dead_letter.map(Box::new),
            body_on_disk: self.body_on_disk(),
        };
        let needed = extras.dead_letter.is_some()
            || extras.body_on_disk.is_some()
            || self.attributes().next().is_some();
        let extras = needed.then_some(extras).into();
        let options = self.options.as_ref().and_then(|options| options.copied()).into();
        Self { body: self.body.clone(), dedup_id: self.dedup_id.clone(), options, extras }
    }

    /// Whether it is valid at a glance: a body within the limit, and perhaps an ID.
    #[inline(always)]
    pub(crate) fn is_bare(&self, max_body_bytes: u64) -> bool {
        self.options.is_none() && self.is_light(max_body_bytes)
    }

    /// Whether it holds little but a body of at most this size.
    #[inline(always)]
    pub(crate) fn is_light(&self, max_body_bytes: u64) -> bool {
        self.extras.is_none() && self.body.len() as u64 <= max_body_bytes
    }

    #[inline]
    pub(crate) fn validate(&self, max_body_bytes: u64) -> Result<()> {
        if self.body.len() as u64 > max_body_bytes {
            let remedy = format!("use at most {max_body_bytes} bytes, or raise `max_body_bytes`");
            return Err(Error::invalid("body", format!("{} bytes", self.body.len()), remedy));
        }
        self.options.as_ref().map_or(Ok(()), |options| options.validate())?;
        self.extras.as_ref().map_or(Ok(()), |extras| extras.attributes.validate())
    }

    /// The bytes that the message counts against the backlog limits. For valid content they are far
    /// below `u32::MAX`.
    #[inline(always)]
    pub(crate) fn weight(&self, group: &str) -> u32 {
        let extras = self.extras.as_ref().map_or(0, |extras| {
            let reason = extras.dead_letter.as_ref().and_then(|letter| letter.reason.as_ref());
            let body = extras.body_on_disk.map_or(0, |body| body.bytes as usize);
            extras.attributes.weight() + reason.map_or(0, String::len) + body
        });
        let rest = extras + self.options.as_ref().map_or(0, |options| options.weight());
        self.bare_weight(group, self.dedup_id().unwrap_or_default()).wrapping_add(rest as u32)
    }

    /// The weight of a message that [is bare](Self::is_bare), for a caller that has read its ID.
    #[inline(always)]
    pub(crate) fn bare_weight(&self, group: &str, id: &str) -> u32 {
        (OVERHEAD_BYTES + self.body.len() + group.len() + id.len()) as u32
    }
}
