//! What goes into the model and comes out of it, as plain values that can be compared.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use laneq::{Blocked, HoldReason, LeaseEnd, Limit, MessageState, Stats, TenantInfo};

use super::{Kept, Time};

/// Queues are numbered as they are created. One that is created again gets a new number.
pub type QueueNo = usize;
/// A message ID: the queue that first took the message, and its sequence number there.
pub type Id = (QueueNo, u64);
pub type Answer<T> = Result<T, Refusal>;

/// A message, as its sender wrote it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Letter {
    pub body: Vec<u8>,
    pub group: Option<String>,
    pub dedup_id: Option<String>,
    pub delay: Option<Duration>,
    pub attributes: BTreeMap<String, String>,
    pub tenant: Option<String>,
    pub enqueue_at: Option<Time>,
    pub expires_after: Option<Duration>,
    pub supersedes: bool,
}

impl Letter {
    /// What a receiver is told of it, which is also what a copy keeps.
    pub fn as_seen(&self) -> Self {
        Self {
            delay: None,
            enqueue_at: None,
            expires_after: None,
            supersedes: false,
            ..self.clone()
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Accepted {
    pub id: Id,
    pub duplicate: bool,
}

/// [`laneq::Error`] without its prose.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    Invalid(&'static str),
    Full(Limit, u64),
    LeaseLost { cause: LeaseEnd, late_by: Duration, receive_count: Option<u32> },
    QueueNotFound,
    GroupNotFound,
    WrongKind,
    DeadLetterRefused(HoldReason),
    RedriveIncomplete { moved: u64, remaining: u64, cause: Box<Refusal> },
    ClaimLost { completed: bool },
    FactStoreNotFound,
    FactStoreDeleted,
    ReplayIncomplete { sent: u64, last_sequence: u64, cause: Box<Refusal> },
    InFlight,
    QueueClosed,
    Drained,
    QueueDeleted,
    BrokerClosed,
}

/// Refuses `field` unless it is `valid`.
pub fn require(valid: bool, field: &'static str) -> Answer<()> {
    if valid { Ok(()) } else { Err(Refusal::Invalid(field)) }
}

pub fn check_duration(duration: impl Into<Option<Duration>>, field: &'static str) -> Answer<()> {
    require(duration.into().is_none_or(|duration| duration <= laneq::limits::DURATION), field)
}

pub fn check_name(name: &str, max: usize, field: &'static str) -> Answer<()> {
    require(!name.is_empty() && name.len() <= max, field)
}

/// What a receiver or a peek sees of a message.
#[derive(Clone, Debug, PartialEq)]
pub struct Seen {
    pub id: Id,
    pub sequence: u64,
    /// Only [what a receiver is told](Letter::as_seen).
    pub letter: Letter,
    pub receive_count: u32,
    pub attempts: u32,
    pub sent_at: Time,
    pub first_received_at: Option<Time>,
    pub last_error: Option<String>,
    pub origin: Option<Origin>,
}

/// Where a dead letter came from.
#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    pub source: String,
    pub receive_count: u32,
    pub reason: Option<String>,
    pub sent_at: Time,
    pub moved_at: Time,
}

/// What a receive asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Request {
    pub max: usize,
    pub leading_run: bool,
    /// Only with `leading_run`.
    pub one_group: bool,
    /// `None` is the queue's own, and `Some(None)` is unlimited.
    pub visibility: Option<Option<Duration>>,
    /// `None` waits for ever.
    pub wait: Option<Duration>,
}

/// What a delivery or a receipt knows of its lease.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Claim {
    pub queue: QueueNo,
    pub sequence: u64,
    pub receive_count: u32,
    pub deadline: Time,
    pub by_receipt: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Ack,
    Nack {
        delay: Duration,
        counted: bool,
        reason: Option<String>,
    },
    /// A permanent nack, with its reason.
    Reject(Option<String>),
    Extend(Duration),
}

#[derive(Clone, Debug, PartialEq)]
pub struct GroupState {
    pub name: String,
    pub depth: u64,
    pub in_flight: u64,
    pub blocked: Option<Blocked>,
    pub paused: bool,
    pub head: Option<HeadState>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct HeadState {
    pub id: Id,
    pub tenant: Option<String>,
    pub age: Duration,
    pub receive_count: u32,
    pub attempts: u32,
    pub last_error: Option<String>,
    pub lease_age: Option<Duration>,
    pub blocked_until: Option<Time>,
}

/// All that inspection shows of a queue.
#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot {
    pub stats: Stats,
    pub messages: Vec<(Seen, MessageState)>,
    /// By name. A standard queue has none.
    pub groups: Vec<GroupState>,
    /// A closed broker replays none.
    pub history: Vec<Kept>,
    pub tenants: Vec<TenantInfo>,
}

/// How many things a broker has that it will forget in time.
#[derive(Clone, Copy, Default)]
pub struct Remembered {
    pub facts: u64,
    pub claims: u64,
    pub acked: usize,
}

/// The rules that the model has applied and that no answer shows, so that a test can tell that it
/// reached them. They are no part of the state, so any two are equal.
#[derive(Clone, Debug, Default)]
pub struct Applied(pub BTreeSet<&'static str>);

impl Applied {
    pub fn note(&mut self, rule: &'static str, happened: bool) {
        self.0.extend(happened.then_some(rule));
    }
}

impl PartialEq for Applied {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
