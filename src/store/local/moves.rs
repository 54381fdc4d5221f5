//! Moving a message between engines: to its dead-letter queue, and back by redrive.
//!
//! Neither looks at the target's window, so neither is ever dropped as a duplicate.

use std::sync::{Arc, Weak};

use super::Registry;
use crate::engine::{Arrival, DeadLetters, Engine, Outgoing, View};
use crate::error::Result;
use crate::kinds::HoldReason;
use crate::rules::message::DeadLetterOrigin;
use crate::rules::moves::{dead_letter_of, hold_reason, source_of};
use crate::sys::time::{Millis, Time};
use crate::types::content::{Content, StoredDeadLetter};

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
        let source = message.engine();
        let (dead_letter, origin) =
            dead_letter_of(message.stored(), message.id(), source.name(), message.rules(), now);
        copy(message, &target, Some((dead_letter, &origin)), now)
            .map_err(|error| hold_reason(&error))
    }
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
    dead_letter: Option<(StoredDeadLetter, &DeadLetterOrigin)>,
    now: Time,
) -> Result<Arrival<Content>> {
    target.kind().check_takes_from(target.name(), message.engine().kind())?;
    let (dead_letter, origin) = dead_letter.unzip();
    let content = message.payload().with_dead_letter(dead_letter);
    let group = message.group();
    let outgoing = Outgoing {
        route: target.route_without_key(Some(group).filter(|group| !group.is_empty()))?,
        group,
        weight: content.weight(group),
        // A dead letter has waited enough. A redriven message is a new send.
        delay: origin.map(|_| Millis::ZERO),
        origin,
    };
    target.enqueue(&outgoing, content, now)
}
