//! Which limit was met and how a lease ended, with the remedy for each.

use std::fmt;
use std::time::Duration;

/// A limit that a send or a claim can meet.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Limit {
    /// The backlog of the whole queue.
    Backlog,
    /// The backlog of the named group. Other groups can still be sent to.
    GroupBacklog(String),
    /// The backlog of the named tenant. Other tenants can still send.
    TenantBacklog(String),
    /// The memory of the deduplication window.
    Window,
    /// The memory of a fact store.
    Facts,
    /// The disk that the store is on. There is still room to receive, ack and purge.
    Disk,
}

impl Limit {
    pub(super) fn remedy(&self) -> &'static str {
        match self {
            Self::Backlog => {
                "ack messages, wait with `send_wait`, or raise `max_backlog_bytes` (on `Lanes`, `capacity`)"
            }
            Self::GroupBacklog(_) => {
                "see whether the group is blocked, wait with `send_wait`, or raise \
                 `max_group_bytes` (on `Lanes`, `group_capacity`)"
            }
            Self::TenantBacklog(_) => {
                "ack its messages, wait with `send_wait`, or raise the tenant's `max_backlog_bytes`"
            }
            Self::Disk => "ack or purge messages, or free some space on that disk",
            Self::Facts => "raise `FactConfig::max_bytes`, or shorten its `retention`",
            Self::Window => {
                "raise `max_window_bytes`, shorten `dedup_window`, or wait with `send_wait`"
            }
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Backlog => f.write_str("the queue's backlog"),
            Self::GroupBacklog(group) => write!(f, "the backlog of group {group:?}"),
            Self::TenantBacklog(tenant) => write!(f, "the backlog of tenant {tenant:?}"),
            Self::Window => f.write_str("the deduplication window"),
            Self::Disk => f.write_str("the store's disk"),
            Self::Facts => f.write_str("the fact store"),
        }
    }
}

/// How a lease ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LeaseEnd {
    /// Its deadline passed.
    Expired,
    /// It was nacked or revoked, and the message waits to be received again.
    Released,
    /// The message has been received again since.
    Superseded,
    /// The message has left the queue: acked, dead-lettered, purged, cancelled or expired.
    Removed,
}

pub(super) fn describe_lost_lease(
    cause: LeaseEnd,
    late_by: Duration,
    receive_count: Option<u32>,
) -> String {
    const TOO_SLOW: &str = "extend the lease, or raise the visibility timeout";
    let (cause, remedy) = match cause {
        LeaseEnd::Expired => ("the lease expired", TOO_SLOW),
        LeaseEnd::Superseded => ("the lease ended and the message was received again", TOO_SLOW),
        LeaseEnd::Released => ("the lease was nacked or revoked", "settle each delivery once"),
        LeaseEnd::Removed => ("the message has left the queue", "there is nothing left to settle"),
    };
    let lateness = (!late_by.is_zero()).then(|| format!("{late_by:?} past the deadline"));
    let count = receive_count.map(|count| format!("receive count {count}"));
    let details = Vec::from_iter(lateness.into_iter().chain(count)).join(", ");
    let details = if details.is_empty() { details } else { format!(" ({details})") };
    format!("{cause}{details}, so nothing changed; {remedy}")
}
