//! The rules for a dead letter and a redrive, which every store shares.

use crate::config::QueueKind;
use crate::content::{Content, StoredDeadLetter};
use crate::engine::Past;
use crate::engine::stored::Stored;
use crate::error::{Error, Result};
use crate::group::HoldReason;
use crate::id::MessageId;
use crate::time::Time;

/// What a message takes along from `source` to its dead-letter queue.
pub(crate) fn dead_letter_of<P>(
    message: &Stored<P>,
    id: MessageId,
    (source, kind): (&str, QueueKind),
    now: Time,
) -> (StoredDeadLetter, Past) {
    let receive_count = message.lease.receive_count();
    let dead_letter = StoredDeadLetter {
        source: source.to_owned(),
        receive_count,
        reason: message.last_error(),
        sent_at: message.sent_at,
        moved_at: now,
        id,
    };
    let past = Past {
        // As in SQS, the retention period starts again only on a FIFO queue.
        sent_at: if kind == QueueKind::Fifo { now } else { message.sent_at },
        first_received_at: message.first_received_at.load(),
        receive_count,
    };
    (dead_letter, past)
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
