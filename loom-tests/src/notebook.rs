//! A store that writes down what it is told, in order.

use std::sync::Arc;

use crate::engine::Recorder;
use crate::error::Error;
use crate::rules::history::Summary;
use crate::rules::message::{DeliveryState, MessageHeader};
use crate::rules::tenant::SavedTenant;
use crate::rules::window::Key;
use crate::sys::sync::Mutex;
use crate::sys::time::Time;
use crate::types::config::QueueConfig;

/// Messages go by their sequence numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Note {
    Added(u64),
    Received(u64),
    Changed(u64),
    Removed(u64),
    AddedToHistory(u64),
    RemovedFromHistory(u64),
    /// With the last sequence number that it covers.
    PurgeBegan(u64),
    PurgeEnded,
    Begin,
    End,
}

#[derive(Clone, Default)]
pub(crate) struct Notebook(Arc<Mutex<Vec<Note>>>);

impl Notebook {
    /// The notes since the last call.
    pub(crate) fn take(&self) -> Vec<Note> {
        std::mem::take(&mut self.0.lock())
    }

    fn note(&self, note: Note) {
        self.0.lock().push(note);
    }
}

impl<P> Recorder<P> for Notebook {
    fn epoch(&self) -> u32 {
        0
    }

    fn added(&self, header: MessageHeader<'_>, _: &mut P, _: &DeliveryState, _: Option<Key>) {
        self.note(Note::Added(header.sequence));
    }

    fn received(&self, sequence: u64, _: &DeliveryState) {
        self.note(Note::Received(sequence));
    }

    fn changed(&self, sequence: u64, _: &DeliveryState) {
        self.note(Note::Changed(sequence));
    }

    fn removed(&self, sequence: u64, _: &P, _: bool) {
        self.note(Note::Removed(sequence));
    }

    fn added_to_history(&self, header: MessageHeader<'_>, _: &P, _: Summary) {
        self.note(Note::AddedToHistory(header.sequence));
    }

    fn removed_from_history(&self, sequence: u64) {
        self.note(Note::RemovedFromHistory(sequence));
    }

    fn purge_began(&self, through: u64, _: Option<&str>, _: bool) -> u64 {
        self.note(Note::PurgeBegan(through));
        0
    }

    fn purge_ended(&self, _: u64) {
        self.note(Note::PurgeEnded);
    }

    fn check_room(&self, _: u64, _: bool) -> Result<(), Error> {
        Ok(())
    }

    fn begin(&self) {
        self.note(Note::Begin);
    }

    fn end(&self) {
        self.note(Note::End);
    }

    fn closed_error(&self) -> Error {
        Error::BrokerClosed
    }

    fn group_paused(&self, _: &str, _: bool) {}
    fn tenant_configured(&self, _: &str, _: &SavedTenant) {}
    fn tenant_served(&self, _: &str, _: &SavedTenant) {}
    fn configured(&self, _: &QueueConfig, _: bool, _: Time) {}
    fn keys_forgotten(&self, _: u64) {}
    fn keys_freed(&self, _: u64) {}
    fn catch_up(&self) {}
}
