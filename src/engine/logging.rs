//! What the engine gives the log events of [`crate::rules::events`].

use std::sync::Arc;

use super::{Engine, Payload, View};
use crate::rules::events::{LogThrottle, Logged};
use crate::sys::time::Time;
use crate::types::id::MessageId;

impl<P: Payload> Logged for View<P> {
    fn queue(&self) -> &str {
        self.engine().name()
    }

    fn log(&self) -> (&LogThrottle, Time) {
        (&self.engine().log, self.engine().now())
    }

    fn dead_letter_queue(&self) -> Option<Arc<str>> {
        self.engine().rules.dead_letter_queue()
    }

    fn id(&self) -> MessageId {
        View::id(self)
    }

    fn group(&self) -> &str {
        View::group(self)
    }

    fn receive_count(&self) -> u32 {
        self.receive_count
    }

    fn last_error(&self) -> Option<String> {
        View::last_error(self)
    }
}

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
}
