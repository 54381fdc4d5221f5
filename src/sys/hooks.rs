//! The places at which this crate's own simulation steps into a running broker.

use std::cell::{Cell, RefCell};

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

/// Calls `hook` whenever this thread has recorded a change, so that a `Stepper` can commit in the
/// middle of a call, as a thread would. The engine's locks are held, so the step must not fail.
pub fn after_each_append(hook: Option<Box<dyn FnMut()>>) {
    AFTER_APPEND.set(hook);
}

pub(crate) fn appended() {
    // This fails only while the thread is ending, when its hook has gone.
    let _ = AFTER_APPEND.try_with(|hook| hook.borrow_mut().as_mut().map(|f| f()));
}
