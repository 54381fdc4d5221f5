//! What a group is doing, and why.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use super::head_version::HeadVersion;
use super::id::MessageId;
use crate::error::{Error, Result};
use crate::kinds::HoldReason;
use crate::limits::{check_range, quote};

/// The state of one group.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupInfo {
    /// The group's name.
    pub name: String,
    /// Its messages, in flight included.
    pub depth: u64,
    /// Its messages with a live lease.
    pub in_flight: u64,
    /// Why a receive would get nothing from it, or `None` if it is ready.
    pub blocked: Option<Blocked>,
    /// Whether it is paused, whatever else blocks it.
    pub paused: bool,
    /// Its first message. Only a paused group is shown without one.
    pub head: Option<HeadInfo>,
}

/// The first message of a group.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HeadInfo {
    /// Its ID.
    pub id: MessageId,
    /// The version to give to an `_if` repair, so that it acts only on this head and this lease.
    pub version: HeadVersion,
    /// The [tenant](crate::Message::tenant) that it was sent with, which the group belongs to.
    pub tenant: Option<String>,
    /// The time since it was sent.
    pub age: Duration,
    /// How often it has been received.
    pub receive_count: u32,
    /// The attempts that count towards the poison policy, including one in flight.
    pub attempts: u32,
    /// The reason given for its last failure.
    pub last_error: Option<String>,
    /// The time since it was received, if it is in flight.
    pub lease_age: Option<Duration>,
    /// When its lease, delay or backoff ends, if it has one that does.
    pub blocked_until: Option<SystemTime>,
}

/// Why a group yields nothing. Where several apply, the first in this list is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Blocked {
    /// It is stopped until it is resumed or its head is dead-lettered or purged.
    Held(HoldReason),
    /// It was paused.
    Paused,
    /// Its head is in flight.
    InFlight,
    /// Its head was nacked with a delay.
    BackingOff,
    /// Its head was sent with a delay.
    Delayed,
    /// The whole queue was paused.
    QueuePaused,
    /// Its tenant is at its [`max_in_flight`](crate::TenantConfig::max_in_flight) or its
    /// [`rate`](crate::TenantConfig::rate).
    TenantLimited,
}

impl fmt::Display for Blocked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Held(reason) => return write!(f, "held: {reason}"),
            Self::Paused => "the group is paused",
            Self::InFlight => "its head is in flight",
            Self::BackingOff => "its head is waiting to be retried",
            Self::Delayed => "its head is delayed",
            Self::QueuePaused => "the queue is paused",
            Self::TenantLimited => "its tenant is at a limit",
        })
    }
}

/// Which groups to list. By default, the first 100 of all groups.
#[derive(Clone, Debug)]
#[must_use]
pub struct GroupQuery {
    pub(crate) limit: usize,
    pub(crate) after: Option<GroupCursor>,
    pub(crate) blocked_only: bool,
    pub(crate) stuck_first: bool,
}

impl GroupQuery {
    /// The first 100 of all groups.
    pub fn new() -> Self {
        Self { limit: 100, after: None, blocked_only: false, stuck_first: false }
    }

    /// The most groups on the page: 1 or more.
    pub fn limit(mut self, limit: usize) -> Self {
        self.limit = limit;
        self
    }

    /// Continues from an earlier page's [`next`](GroupPage::next).
    pub fn after(mut self, cursor: impl Into<Option<GroupCursor>>) -> Self {
        self.after = cursor.into();
        self
    }

    /// Leaves out the groups that are ready.
    pub fn blocked_only(mut self) -> Self {
        self.blocked_only = true;
        self
    }

    /// Lists groups that are held, paused, failing, in flight, delayed and ready, in that order, and
    /// of each sort the oldest head first. It reads every group, and has one page only.
    pub fn stuck_first(mut self) -> Self {
        self.stuck_first = true;
        self
    }

    pub(crate) fn validate(&self) -> Result<()> {
        if self.stuck_first && self.after.is_some() {
            let remedy = "that order has one page, so raise its limit instead";
            return Err(Error::invalid("cursor", "given with `stuck_first`", remedy));
        }
        check_range("page limit", self.limit as u64, 1, u64::MAX)
    }
}

impl Default for GroupQuery {
    fn default() -> Self {
        Self::new()
    }
}

/// One page of groups, by default in an order that is arbitrary but fixed for the queue.
///
/// A group that exists throughout a listing appears on exactly one page.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupPage {
    /// The groups.
    pub groups: Vec<GroupInfo>,
    /// Where the next page starts, or `None` if this is the last.
    pub next: Option<GroupCursor>,
}

/// A position in the list of groups. It prints and parses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupCursor(pub(crate) u128);

impl fmt::Display for GroupCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl FromStr for GroupCursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let position = u128::from_str_radix(text, 16).ok().filter(|_| text.len() == 32);
        position.map(Self).ok_or_else(|| {
            Error::invalid("cursor", quote(text), "pass the `next` of an earlier page unchanged")
        })
    }
}

/// What one message is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MessageState {
    /// It waits for its turn.
    Visible,
    /// It has a live lease.
    InFlight,
    /// It waits out a send delay or a nack delay.
    Delayed,
    /// It is the head of a held group.
    Held(HoldReason),
    /// It waits outside its group for its [`enqueue_at`](crate::Message::enqueue_at).
    Scheduled,
}
