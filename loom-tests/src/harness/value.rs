//! A payload that counts how many of its kind are alive.

use std::sync::Arc;
use std::sync::atomic::AtomicIsize;

use bytes::Bytes;

use crate::engine::Payload;
use crate::rules::message::Carried;
use crate::sys::sync::Ordering::Relaxed;
use crate::types::id::MessageId;
use crate::types::options::Options;

pub(super) struct Value {
    pub(super) number: u32,
    options: Option<Options>,
    alive: Arc<AtomicIsize>,
}

impl Value {
    pub(super) fn new(number: u32, alive: &Arc<AtomicIsize>) -> Self {
        alive.fetch_add(1, Relaxed);
        Self { number, options: None, alive: alive.clone() }
    }

    pub(super) fn with(mut self, options: Option<Options>) -> Self {
        self.options = options;
        self
    }
}

impl Clone for Value {
    fn clone(&self) -> Self {
        Self::new(self.number, &self.alive).with(self.options.as_ref().and_then(Options::copied))
    }
}

impl Carried for Value {
    fn origin(&self) -> Option<(MessageId, u32)> {
        Some((self.options()?.sent_as?, 0))
    }

    fn options(&self) -> Option<&Options> {
        self.options.as_ref()
    }
}

impl Payload for Value {
    type Recorder = dyn crate::engine::Recorder<Self>;

    fn joined(&self, id: MessageId) -> Self {
        self.clone().with(self.options().map(|options| options.joined(id)))
    }

    /// The models that change the scope send no other ID.
    fn id_and_body(&self) -> Option<(Option<&str>, &Bytes)> {
        static EMPTY: Bytes = Bytes::new();
        Some((Some("key"), &EMPTY))
    }
}

impl Drop for Value {
    fn drop(&mut self) {
        self.alive.fetch_sub(1, Relaxed);
    }
}
