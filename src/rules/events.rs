//! The `tracing` events of a queue. Users' text is logged with `?`, which escapes it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::kinds::HoldReason;
use crate::sys::time::{Millis, Time};
use crate::types::id::MessageId;
use crate::types::receipt::Receipt;

/// A queue gives each kind of warning at most once in this time.
const QUIET_PERIOD: Millis = Millis::from_millis(10_000);

#[derive(Default)]
pub(crate) struct LogThrottle {
    lease_expired: Throttle,
    late_ack: Throttle,
    held: Throttle,
    dead_lettered: Throttle,
    history_full: Throttle,
    retention: Throttle,
}

#[derive(Default)]
struct Throttle {
    quiet_until: AtomicU64,
    suppressed: AtomicU64,
}

impl Throttle {
    /// If a warning is allowed now, how many were left out since the last.
    fn admit(&self, now: Time) -> Option<u64> {
        self.admit_many(1, now)
    }

    /// As `admit`, for a warning that stands for `count` events.
    fn admit_many(&self, count: u64, now: Time) -> Option<u64> {
        let next = |until: u64| (until <= now.micros()).then(|| now.after(QUIET_PERIOD).micros());
        if self.quiet_until.fetch_update(Relaxed, Relaxed, next).is_ok() {
            return Some(self.suppressed.swap(0, Relaxed));
        }
        self.suppressed.fetch_add(count, Relaxed);
        None
    }
}

macro_rules! event {
    ($level:ident, $message:expr, $($rest:tt)*) => {
        tracing::$level!(
            target: "laneq",
            queue = ?$message.queue(),
            message_id = %$message.id(),
            group = ?$message.group(),
            receive_count = $message.receive_count(),
            $($rest)*
        )
    };
}

macro_rules! warning {
    ($throttle:ident, $message:expr, $($rest:tt)*) => {
        let (log, now) = $message.log();
        if let Some(suppressed) = log.$throttle.admit(now) {
            event!(warn, $message, suppressed, $($rest)*);
        }
    };
}

/// False only if no subscriber wants [`Event::Received`].
#[inline(always)]
pub(crate) fn logs_receives() -> bool {
    tracing::level_enabled!(tracing::Level::DEBUG)
}

/// What can be logged about one message.
#[derive(Clone, Copy)]
#[allow(dead_code, reason = "only PostgreSQL uses all of it")]
pub(crate) enum Event {
    Received,
    LeaseExpired,
    LateAck(Duration),
    Held(HoldReason),
    DeadLettered,
}

/// A message that events can be about.
pub(crate) trait Logged {
    fn queue(&self) -> &str;
    /// The throttle of the message's queue, and that queue's time.
    fn log(&self) -> (&LogThrottle, Time);
    fn dead_letter_queue(&self) -> Option<Arc<str>>;
    fn id(&self) -> MessageId;
    fn group(&self) -> &str;
    fn receive_count(&self) -> u32;
    fn last_error(&self) -> Option<String>;

    fn log_event(&self, event: Event) {
        match event {
            Event::Received => self.log_received(),
            Event::LeaseExpired => self.warn_lease_expired(),
            Event::LateAck(late_by) => self.warn_late_ack(late_by),
            Event::Held(reason) => self.warn_held(reason),
            Event::DeadLettered => self.warn_dead_lettered(),
        }
    }

    #[inline]
    fn log_received(&self) {
        event!(debug, self, "received");
    }

    fn warn_lease_expired(&self) {
        warning!(
            lease_expired,
            self,
            "a lease expired with no ack or nack, so the work may run twice; settle every \
             delivery, and extend the lease or raise the visibility timeout if the work is slow"
        );
    }

    fn warn_late_ack(&self, late_by: Duration) {
        warning!(late_ack, self, ?late_by, "{}", late_ack(late_by));
    }

    fn warn_held(&self, reason: HoldReason) {
        warning!(held, self, last_error = ?self.last_error().unwrap_or_default(), "a group is held: {reason}");
    }

    fn warn_dead_lettered(&self) {
        warning!(
            dead_lettered,
            self,
            dead_letter_queue = ?self.dead_letter_queue().unwrap_or_default(),
            last_error = ?self.last_error().unwrap_or_default(),
            "a message was moved to the dead-letter queue; fix the cause of its last error, \
             then redrive it"
        );
    }
}

fn late_ack(late_by: Duration) -> String {
    let advice = if late_by.is_zero() {
        "it had not run out, so look for a revocation, a purge or a nack"
    } else {
        "extend the lease or raise the visibility timeout"
    };
    format!("an ack came after its lease had ended, so the work may run twice; {advice}")
}

impl LogThrottle {
    pub(crate) fn warn_history_full(&self, queue: &str, now: Time) {
        if let Some(suppressed) = self.history_full.admit(now) {
            tracing::warn!(
                target: "laneq",
                ?queue,
                suppressed,
                "the history is full, so its oldest messages go early and cannot be replayed; \
                 raise `max_history_bytes`, or shorten `keep_history`"
            );
        }
    }

    pub(crate) fn warn_retention(&self, queue: &str, messages: u64, now: Time) {
        if let Some(suppressed) = self.retention.admit_many(messages, now) {
            tracing::warn!(
                target: "laneq",
                ?queue,
                messages,
                suppressed,
                "messages were dropped at the end of their retention, with no ack; see that \
                 consumers keep up, or raise the retention"
            );
        }
    }

    /// Warns of a late ack by a receipt whose message has gone, so that nothing more is known of
    /// it.
    pub(crate) fn warn_late_ack(&self, queue: &str, receipt: &Receipt, now: Time) {
        if let Some(suppressed) = self.late_ack.admit(now) {
            let (sequence, late_by) = (receipt.sequence, now.since(receipt.deadline));
            tracing::warn!(target: "laneq", ?queue, sequence, suppressed, ?late_by, "{}", late_ack(late_by));
        }
    }
}

pub(crate) fn log_changes(queue: &str, changes: &[String]) {
    if !changes.is_empty() {
        tracing::info!(target: "laneq", ?queue, changes = %changes.join(", "), "reconfigured");
    }
}
