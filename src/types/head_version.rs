//! The precondition of a repair: the head and the lease that its caller saw.

use std::fmt;
use std::str::FromStr;

use super::id::MessageId;
use crate::error::{Error, Result};
use crate::limits::quote;

/// Names a group's head and its latest lease, so that a repair can require that neither has changed.
///
/// It comes from [`HeadInfo::version`](crate::HeadInfo::version), and goes to the `_if` form of a
/// repair. It changes when another message becomes the head, and each time that the head is
/// received. One that is made from a [`MessageId`] names that message under any lease. It prints,
/// and parses back.
///
/// ```
/// # use laneq::{Broker, Message, QueueConfig};
/// # laneq::blocking::wait(async {
/// # let queue = Broker::memory().create_queue("jobs", QueueConfig::fifo()).await?;
/// # queue.send(Message::new("resize").group("photo-1")).await?;
/// # queue.send(Message::new("publish").group("photo-1")).await?;
/// let slow = queue.receive().await?;
/// let seen = queue.group("photo-1").await?.unwrap().head.unwrap().version;
///
/// slow.ack().await?;
/// let healthy = queue.receive().await?;
/// assert_eq!(queue.revoke_lease_if("photo-1", seen).await?, 0);
/// healthy.ack().await?;
/// # Ok::<(), laneq::Error>(()) }).unwrap();
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct HeadVersion {
    id: MessageId,
    /// The head's receive count and the store's epoch, or `None` for any lease. A power cut can
    /// make a receive count repeat, but never in the same epoch.
    lease: Option<(u32, u32)>,
}

impl HeadVersion {
    pub(crate) fn new(id: MessageId, receive_count: u32, epoch: u32) -> Self {
        Self { id, lease: Some((receive_count, epoch)) }
    }

    /// Whether a repair may act on this head. `only` is the head that the caller required, if any.
    pub(crate) fn is_meant_by(self, only: Option<Self>) -> bool {
        only.is_none_or(|only| only == self || only == self.id.into())
    }

    /// As [`is_meant_by`](Self::is_meant_by), for a group that may have no `head`.
    pub(crate) fn allows(only: Option<Self>, head: Option<Self>) -> bool {
        head.map_or(only.is_none(), |head| head.is_meant_by(only))
    }

    fn parse(text: &str) -> Option<Self> {
        let Some((id, lease)) = text.split_once('.') else {
            return text.parse::<MessageId>().ok().map(Self::from);
        };
        let (receive_count, epoch) = lease.split_once('.')?;
        let lease = (receive_count.parse().ok()?, epoch.parse().ok()?);
        Some(Self { id: id.parse().ok()?, lease: Some(lease) })
    }
}

impl From<MessageId> for HeadVersion {
    fn from(id: MessageId) -> Self {
        Self { id, lease: None }
    }
}

impl fmt::Display for HeadVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.lease {
            Some((receive_count, epoch)) => write!(f, "{}.{receive_count}.{epoch}", self.id),
            None => self.id.fmt(f),
        }
    }
}

impl fmt::Debug for HeadVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HeadVersion({self})")
    }
}

impl FromStr for HeadVersion {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text).ok_or_else(|| {
            let remedy = "pass a printed head version or message ID unchanged";
            Error::invalid("head version", quote(text), remedy)
        })
    }
}
