//! Moving a message between queues: to its dead-letter queue, and back by redrive.
//!
//! Neither looks at the target's window, so neither is ever dropped as a duplicate.

use std::sync::{Arc, Weak};

use super::Registry;
use crate::config::QueueKind;
use crate::engine::stored::Stored;
use crate::engine::{Arrival, DeadLetters, Engine, Outgoing, Past, View};
use crate::envelope::DeadLetter;
use crate::error::{Error, Result};
use crate::group::HoldReason;
use crate::id::MessageId;
use crate::message::Content;
use crate::time::{Span, Time};

pub(super) struct DeadLetterMover(pub(super) Weak<Registry>);

impl DeadLetters<Content> for DeadLetterMover {
    fn accept(
        &self,
        target: &str,
        message: &View<Content>,
        now: Time,
    ) -> Result<Arrival<Content>, HoldReason> {
        let target = self.0.upgrade().and_then(|registry| registry.find(target).ok());
        let target = target.ok_or(HoldReason::DeadLetterQueueGone)?;
        let source = (message.engine().name(), message.engine().kind());
        let (dead_letter, past) = dead_letter_of(message.stored(), message.id(), source, now);
        copy(message, &target, Some((dead_letter, &past)), now).map_err(|error| hold_reason(&error))
    }
}

/// What a message takes along from `source` to its dead-letter queue.
pub(crate) fn dead_letter_of<P>(
    message: &Stored<P>,
    id: MessageId,
    (source, kind): (&str, QueueKind),
    now: Time,
) -> (DeadLetter, Past) {
    let receive_count = message.lease.receive_count();
    let dead_letter = DeadLetter {
        source: source.to_owned(),
        receive_count,
        reason: message.last_error(),
        sent_at: message.sent_at.to_system(),
        moved_at: now.to_system(),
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

/// Enqueues `message` as a new one, in `target` or else where it came from.
pub(crate) fn redrive_one(
    registry: &Registry,
    target: Option<&Arc<Engine<Content>>>,
    message: &View<Content>,
    now: Time,
) -> Result<Arrival<Content>> {
    match target {
        Some(target) => copy(message, target, None, now),
        None => copy(message, &registry.find(source_of(message.payload())?)?, None, now),
    }
}

fn copy(
    message: &View<Content>,
    target: &Arc<Engine<Content>>,
    history: Option<(DeadLetter, &Past)>,
    now: Time,
) -> Result<Arrival<Content>> {
    target.kind().check_takes_from(target.name(), message.engine().kind())?;
    let (dead_letter, past) = history.unzip();
    let content = message.payload().with_dead_letter(dead_letter);
    let group = message.group();
    let outgoing = Outgoing {
        route: target.route_without_key(Some(group).filter(|group| !group.is_empty()))?,
        group,
        weight: content.weight(group),
        // A dead letter has waited enough. A redriven message is a new send.
        delay: past.map(|_| Span::ZERO),
        past,
    };
    Ok(target.enqueue(&outgoing, content, now)?)
}
