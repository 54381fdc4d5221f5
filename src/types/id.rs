//! The identity of a message, and the reply to a send.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};
use crate::limits::quote;

/// Names one message, and never another. It prints in the shape of a UUID, and parses back.
///
/// A message keeps its ID in a dead-letter queue. A redrive gives it a new one. IDs sort, but not
/// in the order of sending. With the feature `serde`, an ID serializes as its printed text.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MessageId {
    queue: u64,
    sequence: u64,
}

impl MessageId {
    pub(crate) fn new(queue: u64, sequence: u64) -> Self {
        Self { queue, sequence }
    }

    pub(crate) fn parts(self) -> (u64, u64) {
        (self.queue, self.sequence)
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Five padded `{:x}`s take several times as long, and a server prints two IDs a message.
        let (mut text, mut bits) =
            ([b'-'; 36], u128::from(self.queue) << 64 | u128::from(self.sequence));
        for place in (0..text.len()).rev().filter(|place| !matches!(place, 8 | 13 | 18 | 23)) {
            text[place] = b"0123456789abcdef"[bits as usize & 15];
            bits >>= 4;
        }
        f.write_str(str::from_utf8(&text).map_err(|_| fmt::Error)?)
    }
}

impl FromStr for MessageId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let bits = u128::from_str_radix(&text.replacen('-', "", 4), 16).ok();
        let id = bits.map(|bits| Self::new((bits >> 64) as u64, bits as u64));
        id.filter(|id| id.to_string().eq_ignore_ascii_case(text)).ok_or_else(|| {
            Error::invalid("message ID", quote(text), "pass the 36 characters of a printed ID")
        })
    }
}

impl fmt::Debug for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MessageId({self})")
    }
}

/// The reply to a successful send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sent {
    id: MessageId,
    duplicate: bool,
}

impl Sent {
    pub(crate) fn new(id: MessageId, duplicate: bool) -> Self {
        Self { id, duplicate }
    }

    /// The message's ID. For a duplicate, the original's.
    pub fn id(&self) -> MessageId {
        self.id
    }

    /// A number that rises within a group and never repeats in a queue. For a duplicate, the
    /// original's.
    pub fn sequence(&self) -> u64 {
        self.id.sequence
    }

    /// Whether the window already held this key, so that nothing was enqueued.
    pub fn is_duplicate(&self) -> bool {
        self.duplicate
    }
}
