//! Changing the settings of a running queue.

use super::waiters::Waiters;
use super::{Engine, PAUSED, Pacer, Payload, Recorder};
use crate::rules::backlog::Head;
use crate::rules::settings::Rules;
use crate::sys::sizes::SLICE;
use crate::sys::sync::Ordering::SeqCst;
use crate::sys::sync::fence;
use crate::sys::time::{Millis, Time};
use crate::types::config::QueueConfig;

impl<P: Payload> Engine<P> {
    /// Replaces `old` with a validated config of the same kind. Returns false, and changes nothing,
    /// if `old` is no longer the queue's config.
    #[must_use]
    pub(crate) fn replace_config(
        &self,
        old: &QueueConfig,
        mut new: QueueConfig,
        pacer: &mut Pacer<'_>,
    ) -> bool {
        // The history is trimmed under the old rules first, so that a longer one revives nothing.
        let had_history = self.keeps_history();
        if had_history {
            self.trim_history(self.now(), pacer);
        }
        let mut config = self.config.lock();
        if *config != *old || *old == new {
            return *config == *old;
        }
        // The atomic batch begins before the clock is read, so that the store drops no key by the
        // old window after `now`.
        let atomic_batch = self.atomic_batch();
        let (window, now) = (Rules::window_of(&new), self.now());
        new.has_former_keys = old.affects_keys(&new) || self.rules.has_former_keys(|| now);
        self.record(|recorder| recorder.configured(&new, self.has_status(PAUSED), now));
        if window.min(Rules::window_of(old)) == Millis::ZERO {
            self.record_keys_forgotten();
        }
        drop(atomic_batch);
        // A send that sees the new rules must find its shard ready, and must look for former keys.
        if new.has_former_keys {
            self.rules.former_keys_until.store(Time::NEVER);
        }
        self.keys_freed(self.window.reset(window, now, &self.admission.keys));
        self.rules.apply(&new);
        self.limit_former_keys();
        let tenants_change = old.get_tenant_defaults() != new.get_tenant_defaults();
        let is_first_limit = tenants_change && self.set_tenant_defaults(new.get_tenant_defaults());
        *config = new.clone();
        drop(config);

        if old.get_visibility_timeout() != new.get_visibility_timeout() {
            self.counters.clear_watermarks();
        }
        fence(SeqCst);
        self.arm_timer(self.window_due());
        Waiters::wake_all([&self.senders]);
        if tenants_change {
            self.after_tenants_changed(is_first_limit);
        }
        if had_history || !old.get_keep_history().is_zero() {
            self.trim_history(now, pacer);
        }
        if old.affects_heads(&new) {
            self.directory.for_each(|lane| {
                while lane.with_lane_no_catch_up(|guard| guard.advance()) == Head::Unfinished {
                    pacer.add_records(SLICE);
                }
                // A lower limit on attempts can move or hold every head.
                pacer.add_records(1);
            });
        }
        true
    }

    /// Ends an open-ended search for former keys one window from now, when all have expired.
    pub(super) fn limit_former_keys(&self) {
        if self.rules.former_keys_until.load() == Time::NEVER {
            self.rules.former_keys_until.store(self.now().after(self.rules.window.load()));
        }
    }
}
