//! Changing a queue's config: which settings the caller set, which differ, and what a change
//! affects.

use std::collections::BTreeSet;
use std::fmt;

use super::QueueConfig;
use crate::error::Result;

/// The settings and labels that the caller set, as opposed to those left at their defaults.
#[derive(Clone, Default)]
pub(super) struct Explicit {
    /// One bit for each [`Setting`].
    settings: u32,
    /// The names of the labels that were set or removed.
    labels: BTreeSet<Box<str>>,
}

impl Explicit {
    const EVERYTHING: Self = Self { settings: u32::MAX, labels: BTreeSet::new() };

    fn has(&self, setting: Setting) -> bool {
        self.settings & setting.bit() != 0
    }
}

impl Setting {
    fn bit(self) -> u32 {
        1 << self as u32
    }
}

macro_rules! settings {
    ($($field:ident: $setting:ident,)*) => {
        #[derive(Clone, Copy)]
        pub(super) enum Setting {
            $($setting,)*
            /// Each label that the config has, whether or not it was set by name.
            Labels,
        }

        impl QueueConfig {
            fn copy_explicit_settings(&self, target: &mut Self) {
                $(if self.explicit.has(Setting::$setting) {
                    target.$field.clone_from(&self.$field);
                })*
            }

            /// Each setting that differs in `new`, as `name: old -> new`. Labels may be private, so
            /// they are left out.
            pub(crate) fn changes(&self, new: &Self) -> Vec<String> {
                let changes = [$((self.$field != new.$field).then(|| {
                    format!("{}: {:?} -> {:?}", stringify!($field), self.$field, new.$field)
                })),*];
                changes.into_iter().flatten().collect()
            }
        }

        impl PartialEq for QueueConfig {
            fn eq(&self, other: &Self) -> bool {
                // Taking the struct apart makes a forgotten field a compile error.
                let Self { kind, $($field,)* labels, explicit: _, has_former_keys: _ } = self;
                *kind == other.kind $(&& *$field == other.$field)* && *labels == other.labels
            }
        }

        impl fmt::Debug for QueueConfig {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct("QueueConfig")
                    .field("kind", &self.kind)
                    $(.field(stringify!($field), &self.$field))*
                    .field("labels", &self.labels)
                    .finish()
            }
        }
    };
}

settings! {
    visibility_timeout: VisibilityTimeout,
    delay: Delay,
    retention: Retention,
    dedup_window: DedupWindow,
    dedup_scope: DedupScope,
    content_dedup: ContentDedup,
    content_hash: ContentHash,
    require_dedup_id: RequireDedupId,
    poison_policy: PoisonPolicy,
    dead_letter_queue: DeadLetterQueue,
    dead_letter_expired: DeadLetterExpired,
    count_every_receive: CountEveryReceive,
    tenant_defaults: TenantDefaults,
    max_body_bytes: MaxBodyBytes,
    max_backlog_bytes: MaxBacklogBytes,
    max_group_bytes: MaxGroupBytes,
    max_window_bytes: MaxWindowBytes,
    keep_history: KeepHistory,
    max_history_bytes: MaxHistoryBytes,
}

impl Eq for QueueConfig {}

/// Applying a config to a queue that exists.
impl QueueConfig {
    /// Keeps the values so far for a new queue, and no longer counts them as set. So
    /// [`create_queue`](crate::Broker::create_queue) does not apply them to a queue that exists.
    ///
    /// ```
    /// # use std::time::Duration;
    /// // An operator may change the timeout later. The poison policy is the program's own.
    /// let initial = laneq::QueueConfig::fifo().visibility_timeout(Duration::from_secs(120));
    /// let config = initial.into_defaults().hold_after(5);
    /// ```
    pub fn into_defaults(self) -> Self {
        Self { explicit: Explicit::default(), ..self }
    }

    pub(super) fn with_explicit(mut self, setting: Setting) -> Self {
        self.explicit.settings |= setting.bit();
        self
    }

    pub(super) fn with_explicit_label(mut self, name: &str) -> Self {
        self.explicit.labels.insert(name.into());
        self
    }

    /// The config as a user reads it from a queue, which is the same on every store.
    pub(crate) fn read_back(self) -> Self {
        Self { explicit: Explicit::EVERYTHING, has_former_keys: false, ..self }
    }

    /// Returns `stored`, with this config's kind and every setting that the caller set in this
    /// config.
    pub(crate) fn applied_to(&self, mut stored: Self) -> Self {
        stored.kind = self.kind;
        self.copy_explicit_settings(&mut stored);
        let present = self.labels().filter(|_| self.explicit.has(Setting::Labels));
        let named = self.explicit.labels.iter().map(|name| &**name);
        for name in present.map(|(name, _)| name).chain(named) {
            match self.get_label(name) {
                Some(value) => stored.labels.set(name, value),
                None => stored.labels.remove(name),
            }
        }
        stored
    }

    /// Checks that `new` can replace this config on the queue `name`. Checks that need another
    /// queue are left to the store.
    pub(crate) fn checked_change(&self, name: &str, new: Self) -> Result<Self> {
        let new = new.read_back();
        self.kind.check_stays(name, new.kind)?;
        new.validate().map(|()| new)
    }

    /// Whether the dead-letter queue of `new` must be checked. A dead-letter queue that was deleted
    /// after it was named must not block unrelated changes.
    pub(crate) fn affects_dead_letter_queue(&self, new: &Self) -> bool {
        self.dead_letter_queue != new.dead_letter_queue
    }

    /// Whether the change to `new` can change what the first message of a group does next.
    pub(crate) fn affects_heads(&self, new: &Self) -> bool {
        let head_rules = |config: &Self| (config.delay, config.retention, config.poison_policy);
        head_rules(self) != head_rules(new) || self.dead_letter_expired != new.dead_letter_expired
    }

    /// Whether the same send can have another key under `new`.
    pub(crate) fn affects_keys(&self, new: &Self) -> bool {
        (self.dedup_scope, self.content_hash) != (new.dedup_scope, new.content_hash)
    }
}
