//! One thing that is wrong.

use std::fmt;
use std::time::Duration;

/// Something that is wrong, and what to do about it. It prints as one line.
///
/// The words are for people, and can change. Users' text in them is quoted and escaped.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What sort of trouble it is.
    pub kind: FindingKind,
    /// The queue to act on, unless it is about the whole store.
    pub queue: Option<String>,
    /// The group to act on. If several have this trouble, it is the worst of them.
    pub group: Option<String>,
    /// For [`TenantLimited`](FindingKind::TenantLimited), the tenant that has waited longest.
    pub tenant: Option<String>,
    /// What was seen, with the figures.
    pub problem: String,
    /// What to do.
    pub remedy: String,
    /// For [`SlowWork`](FindingKind::SlowWork), a visibility timeout that the work would fit in,
    /// if the queue's own is shorter.
    pub suggested_timeout: Option<Duration>,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(queue) = &self.queue {
            write!(f, "{queue:?}: ")?;
        }
        write!(f, "{} {}", self.problem, self.remedy)
    }
}

/// What a [`Finding`] is about. It prints as a name that never changes, such as `held_group`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FindingKind {
    /// The disk has not answered for seconds, and every change waits for it.
    DiskStalled,
    /// A file of the store is missing or cannot be read.
    StoreDamaged,
    /// The store's file system is nearly full, or so full that sends are refused.
    DiskNearLimit,
    /// A queue or one of its groups is near its limit, where sends are refused.
    BacklogNearLimit,
    /// The deduplication window is near its limit, where sends are refused.
    WindowNearLimit,
    /// Messages have been dropped at the end of their retention.
    RetentionDrops,
    /// A group is stopped until someone repairs it.
    HeldGroup,
    /// A message fails again and again, and its group waits behind it.
    FailingGroup,
    /// Work outlasts its lease, so it can run twice.
    SlowWork,
    /// Leases run out and no ack follows, as when consumers crash.
    LeasesExpiring,
    /// A message has been in flight for far longer than any other took.
    LongLease,
    /// A queue names a dead-letter queue that has been deleted, so its failures will hold groups.
    DeadLetterQueueGone,
    /// Dead letters wait that nobody has received or redriven.
    DeadLetters,
    /// Messages wait in a queue or a group that was paused.
    Paused,
    /// Messages wait long for a consumer.
    FallingBehind,
    /// Most of the backlog is in one group, which more consumers cannot speed up.
    HotGroup,
    /// A session of the PostgreSQL database keeps dead rows from being removed.
    OldSnapshot,
    /// A tenant's messages wait long because it is at its `max_in_flight` or its `rate`.
    TenantLimited,
}

impl FindingKind {
    pub(super) const OF_THE_DISK: [Self; 3] =
        [Self::DiskStalled, Self::StoreDamaged, Self::DiskNearLimit];

    pub(super) const OF_QUEUES: [Self; 14] = [
        Self::BacklogNearLimit,
        Self::WindowNearLimit,
        Self::RetentionDrops,
        Self::HeldGroup,
        Self::FailingGroup,
        Self::SlowWork,
        Self::LeasesExpiring,
        Self::LongLease,
        Self::DeadLetterQueueGone,
        Self::DeadLetters,
        Self::Paused,
        Self::FallingBehind,
        Self::HotGroup,
        Self::TenantLimited,
    ];
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::DiskStalled => "disk_stalled",
            Self::StoreDamaged => "store_damaged",
            Self::DiskNearLimit => "disk_near_limit",
            Self::BacklogNearLimit => "backlog_near_limit",
            Self::WindowNearLimit => "window_near_limit",
            Self::RetentionDrops => "retention_drops",
            Self::HeldGroup => "held_group",
            Self::FailingGroup => "failing_group",
            Self::SlowWork => "slow_work",
            Self::LeasesExpiring => "leases_expiring",
            Self::LongLease => "long_lease",
            Self::DeadLetterQueueGone => "dead_letter_queue_gone",
            Self::DeadLetters => "dead_letters",
            Self::Paused => "paused",
            Self::FallingBehind => "falling_behind",
            Self::HotGroup => "hot_group",
            Self::OldSnapshot => "old_snapshot",
            Self::TenantLimited => "tenant_limited",
        })
    }
}
