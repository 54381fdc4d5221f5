//! The `tracing` events of the engine. Users' text is logged with `?`, which escapes it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Engine, Payload, View};
use crate::group::HoldReason;
use crate::time::{Span, Time};

/// A queue gives each kind of warning at most once in this time.
const QUIET_PERIOD: Span = Span::from_millis(10_000);

#[derive(Default)]
pub(super) struct Log {
    lease_expired: Throttle,
    late_ack: Throttle,
    held: Throttle,
    dead_lettered: Throttle,
    history_full: Throttle,
}

#[derive(Default)]
struct Throttle {
    quiet_until: AtomicU64,
    suppressed: AtomicU64,
}

impl Throttle {
    /// If a warning is allowed now, how many were left out since the last.
    fn admit(&self, now: Time) -> Option<u64> {
        let next = |until: u64| (until <= now.micros()).then(|| now.after(QUIET_PERIOD).micros());
        if self.quiet_until.fetch_update(Relaxed, Relaxed, next).is_ok() {
            return Some(self.suppressed.swap(0, Relaxed));
        }
        self.suppressed.fetch_add(1, Relaxed);
        None
    }
}

macro_rules! event {
    ($level:ident, $view:expr, $($rest:tt)*) => {
        tracing::$level!(
            target: "laneq",
            queue = ?$view.engine().name(),
            message_id = %$view.id(),
            group = ?$view.group(),
            receive_count = $view.receive_count,
            $($rest)*
        )
    };
}

macro_rules! warning {
    ($throttle:ident, $view:expr, $($rest:tt)*) => {
        if let Some(suppressed) = $view.engine().log.$throttle.admit($view.engine().now()) {
            event!(warn, $view, suppressed, $($rest)*);
        }
    };
}

impl<P: Payload> View<P> {
    #[inline]
    pub(super) fn log_received(&self) {
        event!(debug, self, "received");
    }

    pub(super) fn warn_lease_expired(&self) {
        warning!(
            lease_expired,
            self,
            "a lease expired with no ack or nack, so the work may run twice; settle every \
             delivery, and extend the lease or raise the visibility timeout if the work is slow"
        );
    }

    pub(super) fn warn_late_ack(&self, late_by: Duration) {
        warning!(late_ack, self, ?late_by, "{LATE_ACK}");
    }

    pub(super) fn warn_held(&self, reason: HoldReason) {
        warning!(held, self, last_error = ?self.last_error().unwrap_or_default(), "a group is held: {reason}");
    }

    pub(super) fn warn_dead_lettered(&self) {
        warning!(
            dead_lettered,
            self,
            dead_letter_queue = ?self.engine().rules.dead_letter_queue().unwrap_or_default(),
            last_error = ?self.last_error().unwrap_or_default(),
            "a message was moved to the dead-letter queue; fix the cause of its last error, \
             then redrive it"
        );
    }
}

const LATE_ACK: &str = "an ack came after its lease had ended, so the work may run twice; \
                        extend the lease or raise the visibility timeout";

impl<P: Payload> Engine<P> {
    pub(super) fn warn_abandoned(&self, messages: usize) {
        tracing::warn!(
            target: "laneq",
            queue = ?self.name(),
            messages,
            "the last handle was dropped, and these messages with it; close the queue and let it \
             drain first"
        );
    }

    pub(super) fn warn_history_full(&self) {
        if let Some(suppressed) = self.log.history_full.admit(self.now()) {
            tracing::warn!(
                target: "laneq",
                queue = ?self.name(),
                suppressed,
                "the history is full, so its oldest messages go early and cannot be replayed; \
                 raise `max_history_bytes`, or shorten `keep_history`"
            );
        }
    }

    /// For a receipt whose message has gone, so that nothing more is known of it.
    pub(super) fn warn_late_ack(&self, sequence: u64, late_by: Duration) {
        if let Some(suppressed) = self.log.late_ack.admit(self.now()) {
            let queue = self.name();
            tracing::warn!(target: "laneq", ?queue, sequence, suppressed, ?late_by, "{LATE_ACK}");
        }
    }
}
