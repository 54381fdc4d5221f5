//! Which messages a peek or a redrive covers.

/// Which messages to [`peek`](crate::Queue::peek) at. By default, the oldest 10 of the whole queue.
#[derive(Clone, Debug)]
#[must_use]
pub struct PeekQuery {
    pub(crate) group: Option<String>,
    pub(crate) after: u64,
    pub(crate) limit: usize,
    /// Whether the caller needs the bodies. A peek without bodies reads nothing from disk.
    pub(crate) needs_bodies: bool,
}

impl PeekQuery {
    /// The oldest 10 of the whole queue.
    pub fn new() -> Self {
        Self { group: None, after: 0, limit: 10, needs_bodies: true }
    }

    /// Only this group.
    pub fn group(mut self, group: impl AsRef<str>) -> Self {
        self.group = Some(group.as_ref().to_owned());
        self
    }

    /// Only messages with a higher [`sequence`](crate::Envelope::sequence), for the next page.
    pub fn after(mut self, sequence: u64) -> Self {
        self.after = sequence;
        self
    }

    /// The most messages to return: 1 or more.
    pub fn limit(mut self, limit: usize) -> Self {
        self.limit = limit;
        self
    }
}

impl Default for PeekQuery {
    fn default() -> Self {
        Self::new()
    }
}

/// Which messages a [`redrive`](crate::Queue::redrive) moves, and where.
#[derive(Clone, Debug)]
#[must_use]
pub struct Redrive {
    pub(crate) group: Option<String>,
    pub(crate) target: Option<String>,
    pub(crate) limit: u64,
}

impl Redrive {
    /// Every message that is in the queue when the redrive starts.
    pub fn all() -> Self {
        Self { group: None, target: None, limit: u64::MAX }
    }

    /// Only this group.
    pub fn group(mut self, group: impl AsRef<str>) -> Self {
        self.group = Some(group.as_ref().to_owned());
        self
    }

    /// To this queue, which must be of the same kind, rather than to each message's source.
    pub fn to(mut self, queue: impl AsRef<str>) -> Self {
        self.target = Some(queue.as_ref().to_owned());
        self
    }

    /// At most this many messages.
    pub fn limit(mut self, limit: u64) -> Self {
        self.limit = limit;
        self
    }
}
