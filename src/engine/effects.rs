//! What a turn leaves to do once nothing is locked or owned, because it runs the user's code or
//! takes long.

use std::sync::Arc;

use smallvec::SmallVec;

use super::lane::Lane;
use super::stored::Node;
use super::waiters::Topic;
use super::{Arrival, Payload, View};
use crate::group::HoldReason;

/// The deferred work of one lane.
#[must_use]
pub(super) struct Effects<P: Payload> {
    /// The lane was put in the ready queue.
    pub(super) readied: bool,
    pub(super) freed_room: bool,
    pub(super) tidy_ready_queue: bool,
    discarded: SmallVec<[Node<P>; 2]>,
    events: Vec<Event<P>>,
}

pub(super) enum Event<P: Payload> {
    LeaseExpired(View<P>),
    Held(View<P>, HoldReason),
    DeadLettered(View<P>),
    /// A message was moved to another lane, which has effects of its own.
    Arrived(Arrival<P>),
}

impl<P: Payload> Effects<P> {
    #[inline]
    pub(super) fn new() -> Self {
        Self {
            readied: false,
            freed_room: false,
            tidy_ready_queue: false,
            discarded: SmallVec::new(),
            events: Vec::new(),
        }
    }

    #[inline]
    pub(super) fn discard(&mut self, message: Node<P>) {
        self.discarded.push(message);
    }

    pub(super) fn push(&mut self, event: Event<P>) {
        self.events.push(event);
    }

    /// Wakes first and drops last, so that a payload's destructor cannot cost a wake-up.
    #[inline]
    pub(super) fn run(self, lane: &Arc<Lane<P>>) {
        let engine = &lane.engine;
        if self.readied {
            engine.receivers.wake_one(Topic::Message);
        }
        if self.freed_room {
            engine.announce_room(lane.key);
        }
        if self.tidy_ready_queue {
            engine.tidy_ready_queue();
        }
        if !self.events.is_empty() {
            run_events(self.events);
        }
    }
}

#[cold]
fn run_events<P: Payload>(events: Vec<Event<P>>) {
    for event in events {
        match event {
            Event::LeaseExpired(message) => message.warn_lease_expired(),
            Event::Held(message, reason) => message.warn_held(reason),
            Event::DeadLettered(message) => message.warn_dead_lettered(),
            Event::Arrived(arrival) => arrival.finish(),
        }
    }
}
