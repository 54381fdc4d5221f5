//! One queue's state, and its settings.

use std::collections::BTreeMap;

use laneq::{DedupScope, PoisonPolicy, QueueConfig, QueueKind, TenantConfig, Totals, limits};

use super::group::{Group, Stored};
use super::history::History;
use super::tenants::{Bursts, check_tenant_config};
use super::turns::Turns;
use super::{
    Answer, Applied, Model, QueueNo, Refusal, Time, check_duration, check_name, end_of, require,
};

/// A group's name, and 0. On a standard queue each message is a group: its label and its number.
pub type GroupKey = (String, u64);
/// The group, if the scope was the group when the key was accepted, and the deduplication ID.
pub type DedupKey = (Option<String>, String);

#[derive(Clone, Debug, PartialEq)]
pub struct Queue {
    pub name: String,
    pub config: QueueConfig,
    pub groups: BTreeMap<GroupKey, Group>,
    /// The sequence number and the time of the send that each live key came from.
    pub window: BTreeMap<DedupKey, (u64, Time)>,
    /// For each acked message, its receive count at the time.
    pub acked: BTreeMap<u64, u32>,
    pub history: History,
    /// The tenants that have settings of their own.
    pub tenants: BTreeMap<String, TenantConfig>,
    pub bursts: Bursts,
    pub turns: Turns,
    pub applied: Applied,
    pub last_sequence: u64,
    pub totals: Totals,
    pub paused: bool,
    pub closed: bool,
    pub deleted: bool,
}

impl Queue {
    pub fn new(name: &str, config: QueueConfig, last_sequence: u64) -> Self {
        Self {
            name: name.to_owned(),
            config,
            groups: BTreeMap::new(),
            window: BTreeMap::new(),
            acked: BTreeMap::new(),
            history: History::default(),
            tenants: BTreeMap::new(),
            bursts: Bursts::new(),
            turns: Turns::default(),
            applied: Applied::default(),
            last_sequence,
            totals: Totals::default(),
            paused: false,
            closed: false,
            deleted: false,
        }
    }

    pub fn is_fifo(&self) -> bool {
        self.config.kind() == QueueKind::Fifo
    }

    pub fn messages(&self) -> impl Iterator<Item = &Stored> {
        self.groups.values().flat_map(|group| &group.messages)
    }

    pub fn with_scheduled(&self) -> impl Iterator<Item = &Stored> {
        self.groups.values().flat_map(Group::all)
    }

    pub fn backlog(&self) -> u64 {
        self.groups.values().map(Group::weight).sum()
    }

    pub fn is_drained(&self) -> bool {
        self.closed && self.with_scheduled().next().is_none()
    }

    pub fn expire_keys(&mut self, now: Time) {
        let length = self.config.get_dedup_window();
        self.window.retain(|_, &mut (_, accepted)| now < end_of(accepted, length));
    }

    /// For an operation that names a group.
    pub fn group_key(&self, name: &str) -> Answer<GroupKey> {
        if !self.is_fifo() {
            return Err(Refusal::WrongKind);
        }
        check_name(name, limits::GROUP_BYTES, "group")?;
        Ok((name.to_owned(), 0))
    }

    /// The groups that a filter selects. On a standard queue it matches labels.
    pub fn select(&self, name: Option<&str>) -> Answer<Vec<GroupKey>> {
        if let Some(name) = name.filter(|_| self.is_fifo()) {
            self.group_key(name)?;
        }
        Ok(self.groups.keys().filter(|key| name.is_none_or(|n| key.0 == n)).cloned().collect())
    }
}

/// The getters cannot tell a default from the same value set by the caller, so on a queue that
/// exists, the cases set only these settings, and only to other values.
fn with_what_is_set(mut stored: QueueConfig, given: &QueueConfig) -> QueueConfig {
    let is_fifo = given.kind() == QueueKind::Fifo;
    let default = if is_fifo { QueueConfig::fifo() } else { QueueConfig::standard() };
    macro_rules! copy {
        ($($setter:ident = $getter:ident,)*) => {$(
            if given.$getter() != default.$getter() {
                stored = stored.$setter(given.$getter());
            }
        )*};
    }
    copy! {
        visibility_timeout = get_visibility_timeout,
        delay = get_delay,
        retention = get_retention,
        poison_policy = get_poison_policy,
        keep_history = get_keep_history,
    }
    if given.get_tenant_defaults() != default.get_tenant_defaults() {
        stored = stored.tenant_defaults(given.get_tenant_defaults().clone());
    }
    stored
}

impl Model {
    pub fn find(&self, name: &str) -> Answer<QueueNo> {
        self.check_open()?;
        let found = self.queues.iter().position(|queue| queue.name == name && !queue.deleted);
        found.ok_or(Refusal::QueueNotFound)
    }

    pub(super) fn check_open(&self) -> Answer<()> {
        if self.closed { Err(Refusal::BrokerClosed) } else { Ok(()) }
    }

    /// The queue, unless it is deleted or the broker is closed.
    pub(super) fn alive(&mut self, queue: QueueNo) -> Answer<&mut Queue> {
        if self.queues[queue].deleted {
            return Err(Refusal::QueueDeleted);
        }
        self.check_open()?;
        Ok(&mut self.queues[queue])
    }

    pub fn create_queue(&mut self, name: &str, config: &QueueConfig) -> Answer<QueueNo> {
        self.check_open()?;
        if let Ok(existing) = self.find(name) {
            if self.queues[existing].config.kind() != config.kind() {
                return Err(Refusal::WrongKind);
            }
            let merged = with_what_is_set(self.queues[existing].config.clone(), config);
            return self.reconfigure(existing, &merged).map(|()| existing);
        }
        self.check_config(name, config)?;
        self.queues.push(Queue::new(name, config.clone(), self.sequence_base));
        Ok(self.queues.len() - 1)
    }

    pub fn reconfigure(&mut self, queue: QueueNo, config: &QueueConfig) -> Answer<()> {
        if self.alive(queue)?.config.kind() != config.kind() {
            return Err(Refusal::WrongKind);
        }
        self.check_config(&self.queues[queue].name, config)?;
        let queue = &mut self.queues[queue];
        if queue.config.get_tenant_defaults() != config.get_tenant_defaults() {
            queue.turns = Turns::default();
        }
        queue.config = config.clone();
        Ok(())
    }

    fn check_config(&self, name: &str, config: &QueueConfig) -> Answer<()> {
        check_duration(config.get_visibility_timeout(), "visibility_timeout")?;
        check_duration(config.get_delay(), "delay")?;
        check_duration(config.get_dedup_window(), "dedup_window")?;
        check_duration(config.get_keep_history(), "keep_history")?;
        require(config.get_max_history_bytes() > 0, "max_history_bytes")?;
        check_duration(config.get_retention(), "retention")?;
        require(config.get_retention() != Some(Time::ZERO), "retention")?;
        require((1..=limits::BODY_BYTES).contains(&config.get_max_body_bytes()), "max_body_bytes")?;
        require(config.get_max_backlog_bytes() > 0, "max_backlog_bytes")?;
        require(config.get_max_group_bytes() > 0, "max_group_bytes")?;
        require(config.get_max_window_bytes() >= 40, "max_window_bytes")?;
        let (policy, target) = (config.get_poison_policy(), config.get_dead_letter_queue());
        let none = matches!(policy, PoisonPolicy::HoldAfter(0) | PoisonPolicy::DeadLetterAfter(0));
        require(!none, "attempts of the poison policy")?;
        let moves = matches!(policy, PoisonPolicy::DeadLetterAfter(_));
        let moves = moves || config.get_dead_letter_expired();
        require(target.is_some() || !moves, "dead_letter_queue")?;
        check_tenant_config(config.get_tenant_defaults())?;
        if config.kind() == QueueKind::Standard {
            require(config.get_dedup_window().is_zero(), "dedup_window")?;
            require(config.get_dedup_scope() == DedupScope::Queue, "dedup_scope")?;
            require(!config.get_content_dedup(), "content_dedup")?;
            require(!config.get_require_dedup_id(), "require_dedup_id")?;
        }
        let Some(target) = target.filter(|&target| target != name) else { return Ok(()) };
        let current =
            self.find(name).map(|queue| self.queues[queue].config.get_dead_letter_queue());
        if current == Ok(Some(target)) {
            return Ok(());
        }
        let kind = self.find(target).map(|target| self.queues[target].config.kind());
        require(kind == Ok(config.kind()), "dead_letter_queue")
    }

    pub fn delete_queue(&mut self, name: &str) -> Answer<()> {
        let queue = self.find(name)?;
        self.queues[queue].deleted = true;
        Ok(())
    }

    pub fn close_queue(&mut self, queue: QueueNo) -> Answer<()> {
        self.alive(queue).map(|queue| queue.closed = true)
    }

    /// `None` while the caller must go on waiting.
    pub fn drained(&mut self, queue: QueueNo) -> Option<Answer<()>> {
        if self.queues[queue].is_drained() {
            return Some(Ok(()));
        }
        self.alive(queue).err().map(Err)
    }
}
