//! Moving a message between queues: to its dead-letter queue, and back by redrive.
//!
//! Neither looks at the target's window, so neither is ever dropped as a duplicate.

use std::sync::{Arc, Weak};

use super::Registry;
use crate::config::QueueKind;
use crate::engine::{Arrival, DeadLetters, Engine, Outgoing, Past, View};
use crate::envelope::DeadLetter;
use crate::error::{Error, Result};
use crate::group::HoldReason;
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
        let dead_letter = DeadLetter {
            source: message.engine().name().to_owned(),
            receive_count: message.receive_count,
            reason: message.last_error(),
            sent_at: message.sent_at().to_system(),
            moved_at: now.to_system(),
            id: message.id(),
        };
        let past = Past {
            // As in SQS, the retention period starts again only on a FIFO queue.
            sent_at: if target.kind() == QueueKind::Fifo { now } else { message.sent_at() },
            first_received_at: message.first_received_at(),
            receive_count: message.receive_count,
        };
        copy(message, &target, Some((dead_letter, &past)), now).map_err(|error| match error {
            Error::Full { .. } | Error::Invalid { .. } => HoldReason::DeadLetterQueueFull,
            _ => HoldReason::DeadLetterQueueGone,
        })
    }
}

/// Enqueues `message` as a new one, in `target` or else where it came from.
pub(crate) fn redrive_one(
    registry: &Registry,
    target: Option<&Arc<Engine<Content>>>,
    message: &View<Content>,
    now: Time,
) -> Result<Arrival<Content>> {
    match (target, message.payload().dead_letter()) {
        (Some(target), _) => copy(message, target, None, now),
        (None, Some(letter)) => copy(message, &registry.find(&letter.source)?, None, now),
        (None, None) => {
            let remedy = "a message here is no dead letter, so call `redrive` on the dead-letter \
                          queue, or name a target with `Redrive::to`";
            Err(Error::invalid("redrive target", "not set", remedy))
        }
    }
}

fn copy(
    message: &View<Content>,
    target: &Arc<Engine<Content>>,
    history: Option<(DeadLetter, &Past)>,
    now: Time,
) -> Result<Arrival<Content>> {
    target.check_kind(message.engine().kind(), "move messages only between queues of one kind")?;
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
