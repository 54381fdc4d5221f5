//! A queue's config in the form that the hot path reads: one word a setting, and no lock.

use std::sync::Arc;

use crossbeam_utils::atomic::AtomicCell;

use super::fingerprint::{Fingerprint, Secret};
use crate::atomic::LeaseState;
use crate::config::{
    ContentHash, DedupScope, PoisonPolicy, QueueConfig, QueueKind, WINDOW_BYTES_PER_KEY,
};
use crate::error::{Error, Limit, Result};
use crate::limits::{self, check_name, quote};
use crate::sync::Mutex;
use crate::time::{Span, Time};
use crate::timeline::Timeline;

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
    pub(crate) visibility: AtomicCell<Span>,
    pub(crate) delay: AtomicCell<Span>,
    /// The longest delay that any message has had, which bounds the search for delayed ones.
    pub(crate) longest_delay: AtomicCell<u64>,
    pub(crate) retention: AtomicCell<Span>,
    pub(crate) window: AtomicCell<Span>,
    pub(crate) group_scope: AtomicCell<bool>,
    /// `None` without content deduplication.
    content_hash: AtomicCell<Option<ContentHash>>,
    /// Keys that were made under another scope or content hash can be live until this time.
    pub(crate) former_keys_until: AtomicCell<Time>,
    require_id: AtomicCell<bool>,
    /// Zero for no limit.
    max_attempts: AtomicCell<u32>,
    dead_letter_poison: AtomicCell<bool>,
    /// Has a lock of its own, because a lane's owner must not wait for the config's.
    dead_letter_queue: Mutex<Option<Arc<str>>>,
    pub(crate) count_every_receive: AtomicCell<bool>,
    pub(crate) max_body: AtomicCell<u64>,
    pub(crate) max_backlog: AtomicCell<u64>,
    pub(crate) max_group: AtomicCell<u64>,
    pub(crate) max_keys: AtomicCell<u64>,
    /// How long acked messages are kept.
    pub(crate) history: AtomicCell<Span>,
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
            content_hash: AtomicCell::default(),
            former_keys_until: AtomicCell::new(former_keys_until),
            require_id: AtomicCell::default(),
            max_attempts: AtomicCell::default(),
            dead_letter_poison: AtomicCell::default(),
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
        let delay = Span::rounded_up(config.get_delay());
        self.note_delay(delay);
        self.delay.store(delay);
        self.visibility
            .store(config.get_visibility_timeout().map_or(Span::UNLIMITED, Span::rounded_up));
        self.retention.store(config.get_retention().map_or(Span::UNLIMITED, Span::rounded_up));
        self.window.store(Self::window_of(config));
        self.group_scope.store(config.get_dedup_scope() == DedupScope::Group);
        self.content_hash.store(config.get_content_dedup().then(|| config.get_content_hash()));
        self.require_id.store(config.get_require_dedup_id());
        *self.dead_letter_queue.lock() = config.get_dead_letter_queue().map(Arc::from);
        self.dead_letter_poison.store(matches!(policy, PoisonPolicy::DeadLetterAfter(_)));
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
        self.history.store(Span::rounded_up(config.get_keep_history()));
    }

    pub(crate) fn window_of(config: &QueueConfig) -> Span {
        Span::rounded_up(config.get_dedup_window())
    }

    pub(crate) fn dead_letter_queue(&self) -> Option<Arc<str>> {
        self.dead_letter_queue.lock().clone()
    }

    pub(crate) fn note_delay(&self, delay: Span) {
        if delay.millis() > self.longest_delay.load() {
            self.longest_delay.fetch_max(delay.millis());
        }
    }

    #[inline]
    pub(crate) fn check_group(&self, group: Option<&str>) -> Result<()> {
        match group {
            Some(group) => check_name("group", group, limits::GROUP_BYTES),
            None if self.kind == QueueKind::Standard => Ok(()),
            None => {
                let remedy = "a FIFO queue orders by group, so set one with `Message::group`";
                Err(Error::invalid("group", "not set", remedy))
            }
        }
    }

    /// What a message is deduplicated by, if anything. `secret` is that of its scope.
    #[inline]
    pub(crate) fn key_of(
        &self,
        secret: Secret,
        id: Option<&str>,
        body: Option<&[u8]>,
    ) -> Result<Option<Fingerprint>> {
        let window_is_on = self.window.load() != Span::ZERO;
        if let Some(id) = id {
            if self.kind == QueueKind::Standard {
                let remedy = "a standard queue does not deduplicate, so leave it out or use FIFO";
                return Err(Error::invalid("dedup_id", quote(id), remedy));
            }
            check_name("dedup_id", id, limits::DEDUP_ID_BYTES)?;
            Ok(window_is_on.then(|| secret.fingerprint(id.as_bytes())))
        } else if let Some((body, hash)) = body.zip(self.content_hash.load()) {
            Ok(window_is_on.then(|| secret.fingerprint(hash.hex(body).as_bytes())))
        } else if self.require_id.load() {
            let remedy = "this queue requires one, so set it or turn on `content_dedup`";
            Err(Error::invalid("dedup_id", "not set", remedy))
        } else {
            Ok(None)
        }
    }

    /// Whether a send must look for its [`possible_keys`](Self::possible_keys) too.
    #[inline]
    pub(crate) fn has_former_keys(&self, now: impl FnOnce() -> Time) -> bool {
        let until = self.former_keys_until.load();
        until != Time::ZERO && now() < until
    }

    /// The keys that a send which has one would have in each scope, and by each content hash.
    pub(crate) fn possible_keys(
        &self,
        secret: Secret,
        group: &str,
        id: Option<&str>,
        body: &[u8],
    ) -> Vec<Fingerprint> {
        // The SQS server gives the hash of the body as the ID.
        let may_be_hash =
            |id: &str| id.len() == ContentHash::HEX_DIGITS && self.content_hash.load().is_some();
        let hashes = id.is_none_or(may_be_hash).then(|| ContentHash::ALL.map(|h| h.hex(body)));
        let mut ids = Vec::from_iter(hashes.iter().flatten().map(|hash| &**hash));
        if let Some(own) = id.filter(|id| !ids.contains(id)) {
            ids = vec![own];
        }
        let scopes = [secret, secret.within(secret.fingerprint(group.as_bytes()))];
        ids.iter().flat_map(|id| scopes.map(|scope| scope.fingerprint(id.as_bytes()))).collect()
    }

    /// The error for a message that met a limit, unless waiting would not cure it.
    #[cold]
    pub(crate) fn refusal(&self, weight: u32, limit: Limit, max: u64) -> Error {
        let largest = self.max_group.load().min(self.max_backlog.load());
        if u64::from(weight) > largest {
            let remedy = format!(
                "the backlog limits leave room for at most {largest}, so send less or raise \
                 `max_backlog_bytes` and `max_group_bytes`"
            );
            return Error::invalid("message size", format!("{weight} bytes"), remedy);
        }
        let unit = if limit == Limit::Window { "keys" } else { self.unit.name() };
        Error::Full { limit, max, unit }
    }

    pub(crate) fn check_keeps_history(&self) -> Result<()> {
        if self.history.load() != Span::ZERO {
            return Ok(());
        }
        let remedy = "this queue keeps no acked messages, so set `QueueConfig::keep_history`";
        Err(Error::invalid("keep_history", "not set", remedy))
    }

    /// Whether a poisoned head in this state is dead-lettered. If not, its group is held.
    pub(crate) fn dead_letters(&self, head: LeaseState) -> bool {
        self.dead_letter_poison.load()
            || (head == LeaseState::Rejected && self.dead_letter_queue().is_some())
    }

    #[inline]
    pub(crate) fn is_poison(&self, attempts: u32) -> bool {
        let max_attempts = self.max_attempts.load();
        max_attempts != 0 && attempts >= max_attempts
    }
}
