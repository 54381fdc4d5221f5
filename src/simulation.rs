//! What this crate's own tests need to crash a store: another disk, and a writer with no thread.
//!
//! It is not part of the API, and can change in any release.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::sync::Arc;

pub use crate::journal::disk::{Disk, File};
use crate::journal::{Patience, Writer};
use crate::{Broker, BrokerBuilder, Result, SalvageReport, Verification};

/// Has `builder` keep its store on `disk`.
pub fn on_disk(mut builder: BrokerBuilder, disk: Arc<dyn Disk>) -> BrokerBuilder {
    builder.on_disk.disk = disk;
    builder
}

/// Opens a store on this thread. Nothing is written but by [`Stepper::step`].
pub fn open_stepped(builder: BrokerBuilder, path: &Path) -> Result<(Broker, Stepper)> {
    let (broker, writer) = builder.recover(path)?.into_parts();
    Ok((broker, Stepper(Some(writer))))
}

/// [`Broker::salvage`] on this thread, and on the disk of `builder`.
pub fn salvage(builder: BrokerBuilder, from: &Path, to: &Path) -> Result<SalvageReport> {
    builder.salvage(from, to)
}

/// [`Broker::verify`] on this thread, and on the disk of `builder`.
pub fn verify(builder: BrokerBuilder, path: &Path) -> Result<Verification> {
    builder.verify(path)
}

/// Returns once the writer has committed all that there is, and woken those who waited for it.
pub async fn quiesce(broker: &Broker) {
    let registry = in_process!(broker.home(), |store| store.idle());
    if let Some(store) = registry.store() {
        store.journal.round_trip().await;
    }
}

thread_local! {
    static AFTER_APPEND: RefCell<Option<Box<dyn FnMut()>>> = const { RefCell::new(None) };
    static SHOWS_BROKER_TIME: Cell<bool> = const { Cell::new(false) };
}

/// Makes brokers show this thread their own time in place of the wall clock's, so that a model can
/// follow deadlines through steps of that clock.
pub fn show_broker_time(shows: bool) {
    SHOWS_BROKER_TIME.set(shows);
}

pub(crate) fn shows_broker_time() -> bool {
    SHOWS_BROKER_TIME.get()
}

/// Calls `hook` whenever this thread has recorded a change, so that a [`Stepper`] can commit in the
/// middle of a call, as a thread would. The engine's locks are held, so the step must not fail.
pub fn after_each_append(hook: Option<Box<dyn FnMut()>>) {
    AFTER_APPEND.set(hook);
}

pub(crate) fn appended() {
    let _thread_is_ending = AFTER_APPEND.try_with(|hook| hook.borrow_mut().as_mut().map(|f| f()));
}

/// A store's writer. Dropping it is the death of the process: nothing more is written.
pub struct Stepper(Option<Writer>);

impl Stepper {
    /// Commits what has been recorded, and compacts a little. With `timers_are_due`, every
    /// timer of the writer has run out. Returns false if there was nothing to do, or it had ended before.
    pub fn step(&mut self, timers_are_due: bool) -> bool {
        let Some(writer) = self.0.take() else { return false };
        let patience = Patience { idle: Some(Default::default()), ..Patience::default() };
        let Some((writer, was_busy)) = writer.round(patience, &|_| timers_are_due) else {
            return true;
        };
        self.0 = Some(writer);
        was_busy
    }

    /// Whether the store has closed or failed.
    pub fn has_ended(&self) -> bool {
        self.0.is_none()
    }
}
