//! A message to send.

use std::fmt;
use std::time::{Duration, SystemTime};

use bytes::Bytes;

use super::attribute::AttributeValue;
use super::content::{Content, Name};
use super::options::Options;

/// A message to send. It is checked against the [`limits`](crate::limits) when it is sent.
///
/// ```
/// let message = laneq::Message::new("debit 20")
///     .group("account-7")
///     .dedup_id("txn-91")
///     .attribute("currency", "EUR")
///     .attribute("priority", 3);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Message {
    pub(crate) group: Option<Name>,
    pub(crate) delay: Option<Duration>,
    pub(crate) content: Content,
}

impl Message {
    /// A message with this body, which may be any bytes, or none.
    #[inline]
    pub fn new(body: impl Into<Bytes>) -> Self {
        Self { group: None, delay: None, content: Content::new(body.into()) }
    }

    /// The group within which it keeps its order. A FIFO queue requires one.
    #[inline]
    pub fn group(mut self, group: impl AsRef<str>) -> Self {
        self.group = Some(Name::new(group.as_ref()));
        self
    }

    /// Drops this send if another with the same ID was accepted inside the queue's window.
    #[inline]
    pub fn dedup_id(mut self, id: impl AsRef<str>) -> Self {
        self.content.dedup_id = Some(Name::new(id.as_ref()));
        self
    }

    /// Delivers it no sooner than `delay` after the send, in place of the queue's delay. On a FIFO
    /// queue the later messages of its group wait behind it.
    pub fn delay(mut self, delay: Duration) -> Self {
        self.delay = Some(delay);
        self
    }

    /// Whose work it is. [Tenants](crate::TenantConfig) take turns, so one with many groups cannot
    /// crowd out the others. A FIFO group belongs to the tenant of its head.
    ///
    /// On a standard queue the default is the group. Messages with no tenant share one.
    #[inline]
    pub fn tenant(mut self, tenant: impl AsRef<str>) -> Self {
        self.options().tenant = Some(Name::new(tenant.as_ref()));
        self
    }

    /// Keeps it outside its group until `time`, so that, unlike a [`delay`](Self::delay), it blocks
    /// nothing. It cannot have both.
    ///
    /// It is deduplicated, given its ID and counted against the limits at the send. At `time` it
    /// joins the end of its group with a new sequence number and no delay, and its retention
    /// begins. Those of a group that are due together join in the order of their sends.
    pub fn enqueue_at(mut self, time: SystemTime) -> Self {
        self.options().enqueue_at = Some(time);
        self
    }

    /// Removes it once `length` has passed since it joined its group and it is not in flight. It is
    /// [counted](crate::Totals::expired), or
    /// [dead-lettered](crate::QueueConfig::dead_letter_expired).
    ///
    /// As with retention, the time for which the store is closed does not count, so that a wrong
    /// clock at a restart removes nothing.
    pub fn expires_after(mut self, length: Duration) -> Self {
        self.options().expires_after = Some(length);
        self
    }

    /// Replaces the last message of its group, if that was also sent so and has never been
    /// received. A busy group then does its current work and after it only the latest.
    ///
    /// The message that is replaced is [counted](crate::Totals::superseded), and its key stays in
    /// the window. The limits must have room for both. It needs a FIFO queue. Only the group
    /// counts, so tenants that must not replace each other's messages need groups of their own.
    pub fn supersede(mut self) -> Self {
        self.options().supersedes = true;
        self
    }

    #[inline]
    fn options(&mut self) -> &mut Options {
        self.content.options.get_or_insert_default()
    }

    /// Sets an attribute, replacing any of the same name. Content deduplication ignores them.
    pub fn attribute(mut self, name: impl AsRef<str>, value: impl Into<AttributeValue>) -> Self {
        self.content.set_attribute(name.as_ref(), value.into());
        self
    }

    /// The body.
    pub fn body(&self) -> &Bytes {
        &self.content.body
    }

    /// The value of [`group`](Self::group).
    #[inline]
    pub fn get_group(&self) -> Option<&str> {
        self.group.as_ref().map(Name::as_str)
    }

    /// The value of [`dedup_id`](Self::dedup_id).
    #[inline]
    pub fn get_dedup_id(&self) -> Option<&str> {
        self.content.dedup_id()
    }

    /// The value of [`delay`](Self::delay).
    pub fn get_delay(&self) -> Option<Duration> {
        self.delay
    }

    /// The value of [`tenant`](Self::tenant).
    pub fn get_tenant(&self) -> Option<&str> {
        self.content.tenant()
    }

    /// The value of one [`attribute`](Self::attribute).
    pub fn get_attribute(&self, name: &str) -> Option<&AttributeValue> {
        self.content.attribute(name)
    }

    pub(crate) fn weight(&self) -> u32 {
        self.content.weight(self.get_group().unwrap_or_default())
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message")
            .field("group", &self.get_group())
            .field("dedup_id", &self.get_dedup_id())
            .field("body_bytes", &self.body().len())
            .finish_non_exhaustive()
    }
}
