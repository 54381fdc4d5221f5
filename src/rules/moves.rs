//! The rules for a dead letter and a redrive, which every store shares.

use super::counters::Counter;
use super::message::{Carried, DeadLetterOrigin, Stored};
use super::settings::Rules;
use crate::atomic::Snapshot;
use crate::error::{Error, Result};
use crate::kinds::{HoldReason, QueueKind};
use crate::limits;
use crate::sys::time::Time;
use crate::types::content::{Content, StoredDeadLetter};
use crate::types::id::MessageId;

/// What a message takes along from `source` to its dead-letter queue.
pub(crate) fn dead_letter_of<P: Carried>(
    message: &Stored<P>,
    id: MessageId,
    source: &str,
    rules: &Rules,
    now: Time,
) -> (StoredDeadLetter, DeadLetterOrigin) {
    let receive_count = message.lease.receive_count();
    let expiry = message.expiry(message.lease.load(), rules, now);
    let expiry = expiry.filter(|_| rules.dead_letter_expired.load());
    let dead_letter = StoredDeadLetter {
        source: source.to_owned(),
        receive_count,
        reason: reason(expiry, message.last_error()),
        sent_at: message.sent_at,
        moved_at: now,
        id,
    };
    let origin = DeadLetterOrigin {
        // As in SQS, the retention period starts again only on a FIFO queue. A message that has
        // expired is an exception, or it could expire again on arrival.
        sent_at: if rules.kind == QueueKind::Fifo || expiry.is_some() {
            now
        } else {
            message.sent_at
        },
        first_received_at: message.first_received_at.load(),
        receive_count,
    };
    (dead_letter, origin)
}

fn reason(expiry: Option<Counter>, last_error: Option<String>) -> Option<String> {
    let mut reason = match expiry {
        None => return last_error,
        Some(Counter::Expired) => "it expired".to_owned(),
        Some(_) => "its retention ended".to_owned(),
    };
    reason.extend(last_error.map(|error| format!("; its last error was: {error}")));
    reason.truncate(reason.floor_char_boundary(limits::REASON_BYTES));
    Some(reason)
}

/// Why a group is held after its dead-letter queue gave this refusal.
pub(crate) fn hold_reason(refusal: &Error) -> HoldReason {
    match refusal {
        Error::Full { .. } | Error::Invalid { .. } => HoldReason::DeadLetterQueueFull,
        _ => HoldReason::DeadLetterQueueGone,
    }
}

/// The queue that a redrive with no target returns a message to.
pub(crate) fn source_of(content: &Content) -> Result<&str> {
    content.dead_letter().map(|letter| &*letter.source).ok_or_else(|| {
        let remedy = "a message here is no dead letter, so call `redrive` on the dead-letter \
                      queue, or name a target with `Redrive::to`";
        Error::invalid("redrive target", "not set", remedy)
    })
}

/// Refuses to redrive or cancel a message that a receiver has. A final `word` means that its receiver acked it
/// an instant ago.
pub(crate) fn check_movable(word: Snapshot, group: &str) -> Result<()> {
    if word.is_leased() || word.is_final() {
        return Err(Error::InFlight { group: group.to_owned() });
    }
    Ok(())
}

/// How far a redrive has got. Each group stops at its first refusal, and the others go on.
#[derive(Default)]
pub(crate) struct RedriveProgress {
    pub(crate) moved: u64,
    remaining: u64,
    first_obstacle: Option<Error>,
}

impl RedriveProgress {
    /// Notes that `obstacle` has stopped a group with `remaining` messages still to move.
    pub(crate) fn stop_group(&mut self, remaining: u64, obstacle: Error) {
        self.remaining += remaining;
        self.first_obstacle.get_or_insert(obstacle);
    }

    #[allow(dead_code, reason = "only PostgreSQL uses all of it")]
    pub(crate) fn add(&mut self, later: Self) {
        self.moved += later.moved;
        if let Some(obstacle) = later.first_obstacle {
            self.stop_group(later.remaining, obstacle);
        }
    }

    /// Notes that `cause` has ended the whole redrive, which was to move `wanted` messages.
    #[allow(dead_code, reason = "only PostgreSQL uses all of it")]
    pub(crate) fn interrupt(&mut self, wanted: u64, cause: Error) {
        (self.remaining, self.first_obstacle) = (wanted.saturating_sub(self.moved), Some(cause));
    }

    pub(crate) fn finish(self) -> Result<u64> {
        let Self { moved, remaining, first_obstacle } = self;
        match first_obstacle {
            None => Ok(moved),
            Some(cause) => Err(Error::RedriveIncomplete { moved, remaining, cause: cause.into() }),
        }
    }
}
