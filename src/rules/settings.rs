//! A queue's config in the form that the hot path reads: one word a setting, and no lock.

use std::sync::Arc;

use crossbeam_utils::atomic::AtomicCell;

use super::backlog::PoisonAction;
use crate::atomic::LeaseState;
use crate::error::{Error, Result};
use crate::kinds::QueueKind;
use crate::sys::sync::Mutex;
use crate::sys::time::{Millis, Time};
use crate::sys::timeline::Timeline;
use crate::types::config::{
    ContentHash, DedupScope, PoisonPolicy, QueueConfig, WINDOW_BYTES_PER_KEY,
};

/// What the backlog limits count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Bytes,
    Messages,
}

impl Unit {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Bytes => "bytes",
            Self::Messages => "messages",
        }
    }
}

/// During a change a reader may see some settings old and some new. Each stands alone.
pub(crate) struct Rules {
    pub(crate) kind: QueueKind,
    pub(crate) unit: Unit,
    pub(crate) visibility: AtomicCell<Millis>,
    pub(crate) delay: AtomicCell<Millis>,
    /// The longest delay that any message has had, which bounds the search for delayed ones.
    pub(crate) longest_delay: AtomicCell<u64>,
    pub(crate) retention: AtomicCell<Millis>,
    pub(crate) window: AtomicCell<Millis>,
    pub(crate) group_scope: AtomicCell<bool>,
    /// A FIFO queue with a window across the queue, so that a key follows from an ID alone.
    pub(super) keys_by_id: AtomicCell<bool>,
    /// `None` without content deduplication.
    pub(super) content_hash: AtomicCell<Option<ContentHash>>,
    /// Keys that were made under another scope or content hash can be live until this time.
    pub(crate) former_keys_until: AtomicCell<Time>,
    pub(super) require_id: AtomicCell<bool>,
    /// Zero means no limit.
    max_attempts: AtomicCell<u32>,
    dead_letter_poison: AtomicCell<bool>,
    pub(crate) dead_letter_expired: AtomicCell<bool>,
    /// The name has a lock of its own, because a lane's owner must not wait for the config's.
    dead_letter_queue: Mutex<Option<Arc<str>>>,
    pub(crate) count_every_receive: AtomicCell<bool>,
    pub(crate) max_body: AtomicCell<u64>,
    pub(crate) max_backlog: AtomicCell<u64>,
    pub(crate) max_group: AtomicCell<u64>,
    pub(crate) max_keys: AtomicCell<u64>,
    /// How long acked messages are kept.
    pub(crate) history: AtomicCell<Millis>,
    pub(crate) max_history: AtomicCell<u64>,
    /// Says which time counts towards retention.
    pub(crate) timeline: Arc<Timeline>,
}

impl Rules {
    pub(crate) fn new(config: &QueueConfig, unit: Unit) -> Self {
        let former_keys_until = if config.has_former_keys { Time::NEVER } else { Time::ZERO };
        let rules = Self {
            kind: config.kind(),
            unit,
            visibility: AtomicCell::default(),
            delay: AtomicCell::default(),
            longest_delay: AtomicCell::default(),
            retention: AtomicCell::default(),
            window: AtomicCell::default(),
            group_scope: AtomicCell::default(),
            keys_by_id: AtomicCell::default(),
            content_hash: AtomicCell::default(),
            former_keys_until: AtomicCell::new(former_keys_until),
            require_id: AtomicCell::default(),
            max_attempts: AtomicCell::default(),
            dead_letter_poison: AtomicCell::default(),
            dead_letter_expired: AtomicCell::default(),
            dead_letter_queue: Mutex::default(),
            count_every_receive: AtomicCell::default(),
            max_body: AtomicCell::default(),
            max_backlog: AtomicCell::default(),
            max_group: AtomicCell::default(),
            max_keys: AtomicCell::default(),
            history: AtomicCell::default(),
            max_history: AtomicCell::default(),
            timeline: Arc::default(),
        };
        rules.apply(config);
        rules
    }

    pub(crate) fn apply(&self, config: &QueueConfig) {
        let policy = config.get_poison_policy();
        let delay = Millis::rounded_up(config.get_delay());
        self.note_delay(delay);
        self.delay.store(delay);
        self.visibility
            .store(config.get_visibility_timeout().map_or(Millis::UNLIMITED, Millis::rounded_up));
        self.retention.store(config.get_retention().map_or(Millis::UNLIMITED, Millis::rounded_up));
        self.window.store(Self::window_of(config));
        self.group_scope.store(config.get_dedup_scope() == DedupScope::Group);
        let has_window = self.kind == QueueKind::Fifo && self.window.load() != Millis::ZERO;
        self.keys_by_id.store(has_window && !self.group_scope.load());
        self.content_hash.store(config.get_content_dedup().then(|| config.get_content_hash()));
        self.require_id.store(config.get_require_dedup_id());
        *self.dead_letter_queue.lock() = config.get_dead_letter_queue().map(Arc::from);
        self.dead_letter_poison.store(matches!(policy, PoisonPolicy::DeadLetterAfter(_)));
        self.dead_letter_expired.store(config.get_dead_letter_expired());
        self.max_attempts.store(policy.max_attempts().unwrap_or(0));
        self.count_every_receive.store(config.get_count_every_receive());
        self.max_body.store(config.get_max_body_bytes());
        self.max_backlog.store(config.get_max_backlog_bytes());
        self.max_group.store(match self.kind {
            QueueKind::Fifo => config.get_max_group_bytes(),
            QueueKind::Standard => u64::MAX,
        });
        self.max_keys.store(config.get_max_window_bytes() / WINDOW_BYTES_PER_KEY);
        self.max_history.store(config.get_max_history_bytes());
        self.history.store(Millis::rounded_up(config.get_keep_history()));
    }

    pub(crate) fn window_of(config: &QueueConfig) -> Millis {
        Millis::rounded_up(config.get_dedup_window())
    }

    pub(crate) fn dead_letter_queue(&self) -> Option<Arc<str>> {
        self.dead_letter_queue.lock().clone()
    }

    pub(crate) fn note_delay(&self, delay: Millis) {
        if delay.millis() > self.longest_delay.load() {
            self.longest_delay.fetch_max(delay.millis());
        }
    }

    pub(crate) fn check_keeps_history(&self) -> Result<()> {
        if self.history.load() != Millis::ZERO {
            return Ok(());
        }
        let remedy = "this queue keeps no acked messages, so set `QueueConfig::keep_history`";
        Err(Error::invalid("keep_history", "not set", remedy))
    }

    #[cold]
    pub(crate) fn poison_action(&self, head: LeaseState) -> PoisonAction {
        let can_be_moved = head == LeaseState::Rejected && self.dead_letter_queue().is_some();
        if self.dead_letter_poison.load() || can_be_moved {
            PoisonAction::DeadLetter
        } else {
            PoisonAction::Hold
        }
    }

    #[inline]
    pub(crate) fn is_poison(&self, attempts: u32) -> bool {
        let max_attempts = self.max_attempts.load();
        max_attempts != 0 && attempts >= max_attempts
    }
}
