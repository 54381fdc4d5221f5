//! The settings of a queue.

mod content_hash;
mod update;

use std::time::Duration;

pub use self::content_hash::ContentHash;
use self::update::{Explicit, Setting};
use super::labels::Labels;
use super::tenant::TenantConfig;
use crate::error::{Error, Result};
use crate::kinds::QueueKind;
use crate::limits::{self, check_name, check_range, quote};
use crate::sys::time::Millis;

/// What one key is charged against [`QueueConfig::max_window_bytes`].
pub(crate) const WINDOW_BYTES_PER_KEY: u64 = 40;

/// Checks that the queue `name`, whose kind is `self`, suits an operation.
impl QueueKind {
    pub(crate) fn check_has_groups(self, name: &str) -> Result<()> {
        self.check(name, Self::Fifo, "only a FIFO queue has groups, so act on the whole queue")
    }

    fn check_stays(self, name: &str, new: Self) -> Result<()> {
        self.check(name, new, "a kind cannot change, so use another name or delete the queue")
    }

    pub(crate) fn check_takes_from(self, name: &str, source: Self) -> Result<()> {
        self.check(name, source, "move messages only between queues of one kind")
    }

    fn check(self, name: &str, needed: Self, remedy: &'static str) -> Result<()> {
        if self == needed {
            return Ok(());
        }
        Err(Error::WrongKind { name: name.to_owned(), kind: self, remedy })
    }
}

/// Where a deduplication key must be unique.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DedupScope {
    /// The same key in another group is a duplicate.
    #[default]
    Queue,
    /// Each group has its own keys.
    Group,
}

/// What happens to a message that keeps failing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PoisonPolicy {
    /// It is retried in place for ever.
    #[default]
    Retry,
    /// After this many attempts it stays at the head, and its group stops until it is repaired.
    HoldAfter(u32),
    /// After this many attempts it moves to the dead-letter queue, and its group goes on.
    DeadLetterAfter(u32),
}

impl PoisonPolicy {
    pub(crate) fn max_attempts(self) -> Option<u32> {
        match self {
            Self::Retry => None,
            Self::HoldAfter(attempts) | Self::DeadLetterAfter(attempts) => Some(attempts),
        }
    }
}

/// The settings of a queue. The defaults never lose or reorder a message.
///
/// Values are checked when the config is applied. Durations round up to whole milliseconds.
///
/// A config remembers which setters were called, because
/// [`create_queue`](crate::Broker::create_queue) applies only those to a queue that exists. In one
/// that was read from a queue, every setting counts as set. Equality compares the values alone.
///
/// ```
/// # use std::time::Duration;
/// let config = laneq::QueueConfig::fifo()
///     .visibility_timeout(Duration::from_secs(120))
///     .dedup_window(Duration::from_secs(3600))
///     .hold_after(5);
/// ```
#[derive(Clone)]
#[must_use]
pub struct QueueConfig {
    kind: QueueKind,
    visibility_timeout: Option<Duration>,
    delay: Duration,
    retention: Option<Duration>,
    dedup_window: Duration,
    dedup_scope: DedupScope,
    content_dedup: bool,
    content_hash: ContentHash,
    require_dedup_id: bool,
    poison_policy: PoisonPolicy,
    dead_letter_queue: Option<String>,
    dead_letter_expired: bool,
    count_every_receive: bool,
    tenant_defaults: TenantConfig,
    max_body_bytes: u64,
    max_backlog_bytes: u64,
    max_group_bytes: Option<u64>,
    max_window_bytes: u64,
    keep_history: Duration,
    max_history_bytes: u64,
    labels: Labels,
    explicit: Explicit,
    /// Whether the window may hold keys that were made under another scope or content hash. It is
    /// stored with the settings, and is false in every config that a user has.
    pub(crate) has_former_keys: bool,
}

impl QueueConfig {
    /// A queue that keeps each group in order and drops repeated sends.
    pub fn fifo() -> Self {
        Self {
            kind: QueueKind::Fifo,
            visibility_timeout: Some(Duration::from_secs(30)),
            delay: Duration::ZERO,
            retention: None,
            dedup_window: Duration::from_secs(5 * 60),
            dedup_scope: DedupScope::Queue,
            content_dedup: false,
            content_hash: ContentHash::Blake3,
            require_dedup_id: false,
            poison_policy: PoisonPolicy::Retry,
            dead_letter_queue: None,
            dead_letter_expired: false,
            count_every_receive: false,
            tenant_defaults: TenantConfig::new(),
            max_body_bytes: 1 << 20,
            max_backlog_bytes: 1 << 30,
            max_group_bytes: None,
            max_window_bytes: 2 << 30,
            keep_history: Duration::ZERO,
            max_history_bytes: 1 << 30,
            labels: Labels::default(),
            explicit: Explicit::default(),
            has_former_keys: false,
        }
    }

    /// A queue of independent messages, with no order and no deduplication.
    pub fn standard() -> Self {
        Self { kind: QueueKind::Standard, dedup_window: Duration::ZERO, ..Self::fifo() }
    }

    /// How long a receiver has before the message is offered again. Default: 30 seconds.
    ///
    /// With `None` a lease never expires, so a dropped delivery blocks its group until
    /// [`revoke_lease`](crate::Queue::revoke_lease).
    pub fn visibility_timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
        self.visibility_timeout = timeout.into();
        self.with_explicit(Setting::VisibilityTimeout)
    }

    /// How long a message waits before its first delivery, unless it has its own delay.
    /// Default: none.
    ///
    /// On a FIFO queue a change also applies to the messages that are already waiting.
    pub fn delay(mut self, delay: Duration) -> Self {
        self.delay = delay;
        self.with_explicit(Setting::Delay)
    }

    /// Removes messages this long after they were sent, even in flight or held. The time for
    /// which the store is closed does not count. Default: never.
    pub fn retention(mut self, retention: impl Into<Option<Duration>>) -> Self {
        self.retention = retention.into();
        self.with_explicit(Setting::Retention)
    }

    /// How long a key is remembered, from its accepted send. Zero turns deduplication off.
    /// Default: 5 minutes.
    ///
    /// A change applies to the keys that are live, and revives none that has expired.
    pub fn dedup_window(mut self, window: Duration) -> Self {
        self.dedup_window = window;
        self.with_explicit(Setting::DedupWindow)
    }

    /// Where a key must be unique. Default: the whole queue.
    ///
    /// After a change, each live key lasts out its window in the scope in which it was accepted.
    pub fn dedup_scope(mut self, scope: DedupScope) -> Self {
        self.dedup_scope = scope;
        self.with_explicit(Setting::DedupScope)
    }

    /// Treats a message with no ID as if its ID were the [hash](Self::content_hash) of its body,
    /// in lowercase hex. Default: off.
    pub fn content_dedup(mut self, enabled: bool) -> Self {
        self.content_dedup = enabled;
        self.with_explicit(Setting::ContentDedup)
    }

    /// The hash of [`content_dedup`](Self::content_dedup), for the library's sends and for those of
    /// SQS clients. A change forgets no key. Default: BLAKE3.
    pub fn content_hash(mut self, hash: ContentHash) -> Self {
        self.content_hash = hash;
        self.with_explicit(Setting::ContentHash)
    }

    /// Refuses a message that has no ID, unless content deduplication gives it one. Default: off.
    pub fn require_dedup_id(mut self, required: bool) -> Self {
        self.require_dedup_id = required;
        self.with_explicit(Setting::RequireDedupId)
    }

    /// After `attempts` failures, stops the group with the message at its head, so that order is
    /// never broken. [`resume_group`](crate::Queue::resume_group) or
    /// [`dead_letter_head`](crate::Queue::dead_letter_head) starts it again.
    pub fn hold_after(self, attempts: u32) -> Self {
        self.poison_policy(PoisonPolicy::HoldAfter(attempts))
    }

    /// After `attempts` failures, moves the message to `queue` and lets its group go on.
    pub fn dead_letter_after(self, attempts: u32, queue: impl Into<String>) -> Self {
        self.poison_policy(PoisonPolicy::DeadLetterAfter(attempts)).dead_letter_queue(queue)
    }

    /// What happens to a message that keeps failing. Default: it is retried in place.
    pub fn poison_policy(mut self, policy: PoisonPolicy) -> Self {
        self.poison_policy = policy;
        self.with_explicit(Setting::PoisonPolicy)
    }

    /// Where dead letters go, by policy or by hand. It must exist and be of the same kind.
    /// If it is this queue itself, they go to the end of their group.
    pub fn dead_letter_queue(mut self, queue: impl Into<String>) -> Self {
        self.dead_letter_queue = Some(queue.into());
        self.with_explicit(Setting::DeadLetterQueue)
    }

    /// Undoes [`dead_letter_queue`](Self::dead_letter_queue). A policy that needs one must be
    /// changed too.
    pub fn without_dead_letter_queue(mut self) -> Self {
        self.dead_letter_queue = None;
        self.with_explicit(Setting::DeadLetterQueue)
    }

    /// Moves a message to the [dead-letter queue](Self::dead_letter_queue) at the end of its
    /// [`expires_after`](crate::Message::expires_after) or its [retention](Self::retention), in
    /// place of removing it. Default: off.
    ///
    /// A message that the dead-letter queue refuses stays, and holds its group once it is the head.
    pub fn dead_letter_expired(mut self, enabled: bool) -> Self {
        self.dead_letter_expired = enabled;
        self.with_explicit(Setting::DeadLetterExpired)
    }

    /// The settings of each tenant that has [none of its own](crate::Queue::set_tenant), including
    /// the one that messages with no tenant share. Default: a weight of 1, and no limit.
    pub fn tenant_defaults(mut self, config: TenantConfig) -> Self {
        self.tenant_defaults = config;
        self.with_explicit(Setting::TenantDefaults)
    }

    /// Counts a failure against every message of a leading run, as Amazon SQS does. By default it
    /// counts only against the one at the head, because the others were never started.
    pub fn count_every_receive(mut self, enabled: bool) -> Self {
        self.count_every_receive = enabled;
        self.with_explicit(Setting::CountEveryReceive)
    }

    /// The largest body. Default: 1 MiB.
    pub fn max_body_bytes(mut self, bytes: u64) -> Self {
        self.max_body_bytes = bytes;
        self.with_explicit(Setting::MaxBodyBytes)
    }

    /// The most that the queue holds, in flight included. Default: 1 GiB.
    ///
    /// A message counts as its body, group, ID, tenant and attributes, plus 200 bytes, 64 for each
    /// attribute, and the reason of a dead letter. It counts 128 more if it has a tenant, is
    /// scheduled, expires or supersedes.
    pub fn max_backlog_bytes(mut self, bytes: u64) -> Self {
        self.max_backlog_bytes = bytes;
        self.with_explicit(Setting::MaxBacklogBytes)
    }

    /// The most that one group holds, so that a stuck group cannot fill the queue.
    /// Default, and with `None`: half of the backlog limit.
    pub fn max_group_bytes(mut self, bytes: impl Into<Option<u64>>) -> Self {
        self.max_group_bytes = bytes.into();
        self.with_explicit(Setting::MaxGroupBytes)
    }

    /// The memory of the deduplication window, at 40 bytes a key. At the limit, sends with a new
    /// key are refused: no key is ever evicted. Default: 2 GiB.
    pub fn max_window_bytes(mut self, bytes: u64) -> Self {
        self.max_window_bytes = bytes;
        self.with_explicit(Setting::MaxWindowBytes)
    }

    /// Keeps each message for this long after its ack, to [replay](crate::Queue::replay).
    /// Default: zero, which keeps none.
    ///
    /// A change applies to what is kept already, and revives nothing. A purge leaves it alone.
    pub fn keep_history(mut self, length: Duration) -> Self {
        self.keep_history = length;
        self.with_explicit(Setting::KeepHistory)
    }

    /// The most that the history holds, counted as the backlog is. Default: 1 GiB.
    ///
    /// An ack is never refused, so at the limit the oldest messages go early, with a warning, and
    /// are [counted](crate::Totals::history_evicted). On disk about 200 bytes of each are in memory.
    pub fn max_history_bytes(mut self, bytes: u64) -> Self {
        self.max_history_bytes = bytes;
        self.with_explicit(Setting::MaxHistoryBytes)
    }

    /// Stores a text of your own with the queue, such as its owner. It has no effect there, and a
    /// change is not logged.
    pub fn label(mut self, name: impl AsRef<str>, value: impl AsRef<str>) -> Self {
        self.labels.set(name.as_ref(), value.as_ref());
        self.with_explicit_label(name.as_ref())
    }

    /// Removes a [`label`](Self::label), also from the existing queue that this config is applied to.
    pub fn without_label(mut self, name: impl AsRef<str>) -> Self {
        self.labels.remove(name.as_ref());
        self.with_explicit_label(name.as_ref())
    }

    /// Checks everything that does not depend on other queues.
    pub(crate) fn validate(&self) -> Result<()> {
        Millis::or_unlimited("visibility_timeout", self.visibility_timeout)?;
        Millis::checked("delay", self.delay)?;
        Millis::checked("dedup_window", self.dedup_window)?;
        Millis::checked("keep_history", self.keep_history)?;
        check_range("max_history_bytes", self.max_history_bytes, 1, u64::MAX)?;
        if Millis::or_unlimited("retention", self.retention)? == Millis::ZERO {
            let remedy = "use 1ms or more, or `None` to keep messages until they are acked";
            return Err(Error::invalid("retention", "0s", remedy));
        }
        check_range("max_body_bytes", self.max_body_bytes, 1, limits::BODY_BYTES)?;
        check_range("max_backlog_bytes", self.max_backlog_bytes, 1, u64::MAX)?;
        check_range("max_group_bytes", self.get_max_group_bytes(), 1, u64::MAX)?;
        check_range("max_window_bytes", self.max_window_bytes, WINDOW_BYTES_PER_KEY, u64::MAX)?;
        if let Some(attempts) = self.poison_policy.max_attempts() {
            check_range("attempts of the poison policy", attempts.into(), 1, u64::MAX)?;
        }
        match (&self.dead_letter_queue, self.poison_policy) {
            (Some(name), _) => check_name("dead_letter_queue", name, limits::QUEUE_NAME_BYTES)?,
            (None, PoisonPolicy::DeadLetterAfter(_)) => return Err(no_dead_letter_queue()),
            (None, _) if self.dead_letter_expired => return Err(no_dead_letter_queue()),
            (None, _) => {}
        }
        self.tenant_defaults.validate()?;
        self.labels.validate()?;
        self.validate_kind()
    }

    fn validate_kind(&self) -> Result<()> {
        let fifo_only = [
            ("dedup_window", !self.dedup_window.is_zero()),
            ("dedup_scope", self.dedup_scope != DedupScope::Queue),
            ("content_dedup", self.content_dedup),
            ("content_hash", self.content_hash != ContentHash::Blake3),
            ("require_dedup_id", self.require_dedup_id),
            ("max_group_bytes", self.max_group_bytes.is_some()),
        ];
        match fifo_only.into_iter().find(|&(_, set)| set) {
            Some((field, _)) if self.kind == QueueKind::Standard => {
                let remedy = "leave it out, or use `QueueConfig::fifo()`";
                Err(Error::invalid(field, "set on a standard queue", remedy))
            }
            _ => Ok(()),
        }
    }

    /// Returns the dead-letter queue, unless it is the queue `name` itself.
    pub(crate) fn other_dead_letter_queue(&self, name: &str) -> Option<&str> {
        self.get_dead_letter_queue().filter(|&target| target != name)
    }

    /// Checks that the dead-letter queue `target` exists and is of this config's kind. `found` is
    /// its kind, or `None` if there is no such queue.
    pub(crate) fn check_dead_letter_queue(
        &self,
        target: &str,
        found: Option<QueueKind>,
    ) -> Result<()> {
        let remedy = match found {
            Some(kind) if kind == self.kind => return Ok(()),
            Some(kind) => format!("it is a {kind} queue, so name a {} one", self.kind),
            None => "there is no such queue, so create it first".to_owned(),
        };
        Err(Error::invalid("dead_letter_queue", quote(target), remedy))
    }

    /// The group limit that was set, or `None` if it is derived from the backlog limit.
    pub(crate) fn own_max_group_bytes(&self) -> Option<u64> {
        self.max_group_bytes
    }
}

pub(crate) fn no_dead_letter_queue() -> Error {
    Error::invalid("dead_letter_queue", "not set", "name one with `QueueConfig::dead_letter_queue`")
}

macro_rules! getters {
    ($($getter:ident => $field:ident: $type:ty,)*) => {$(
        #[doc = concat!("The value of [`", stringify!($field), "`](Self::", stringify!($field), ").")]
        pub fn $getter(&self) -> $type {
            self.$field
        }
    )*};
}

/// Reading a config back.
impl QueueConfig {
    /// FIFO or standard.
    pub fn kind(&self) -> QueueKind {
        self.kind
    }

    getters! {
        get_visibility_timeout => visibility_timeout: Option<Duration>,
        get_delay => delay: Duration,
        get_retention => retention: Option<Duration>,
        get_dedup_window => dedup_window: Duration,
        get_dedup_scope => dedup_scope: DedupScope,
        get_content_dedup => content_dedup: bool,
        get_content_hash => content_hash: ContentHash,
        get_require_dedup_id => require_dedup_id: bool,
        get_poison_policy => poison_policy: PoisonPolicy,
        get_dead_letter_expired => dead_letter_expired: bool,
        get_count_every_receive => count_every_receive: bool,
        get_max_body_bytes => max_body_bytes: u64,
        get_max_backlog_bytes => max_backlog_bytes: u64,
        get_max_window_bytes => max_window_bytes: u64,
        get_keep_history => keep_history: Duration,
        get_max_history_bytes => max_history_bytes: u64,
    }

    /// The value of [`max_group_bytes`](Self::max_group_bytes), or its default.
    pub fn get_max_group_bytes(&self) -> u64 {
        self.max_group_bytes.unwrap_or(self.max_backlog_bytes.div_ceil(2))
    }

    /// The value of [`dead_letter_queue`](Self::dead_letter_queue).
    pub fn get_dead_letter_queue(&self) -> Option<&str> {
        self.dead_letter_queue.as_deref()
    }

    /// The value of [`tenant_defaults`](Self::tenant_defaults).
    pub fn get_tenant_defaults(&self) -> &TenantConfig {
        &self.tenant_defaults
    }

    /// The value of one [`label`](Self::label).
    pub fn get_label(&self, name: impl AsRef<str>) -> Option<&str> {
        self.labels.get(name.as_ref())
    }

    /// Every [`label`](Self::label), in the order of their names.
    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.labels.iter()
    }
}
