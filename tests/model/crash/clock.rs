//! The machine's clock. Its wall time can be set, and the model follows only the broker's own.

use std::time::{Duration, SystemTime};

use laneq::{Broker, ManualClock};

use crate::driver::translate::{ORIGIN, stepped};
use crate::reference::Time;

#[derive(Clone)]
pub struct Clock {
    pub manual: ManualClock,
    /// Only a broker can say what its own time is.
    witness: Broker,
}

impl Clock {
    pub fn new() -> Self {
        ORIGIN.set(SystemTime::UNIX_EPOCH);
        laneq::simulation::show_broker_time(true);
        let manual = ManualClock::new();
        Self { witness: Broker::builder().clock(&manual).memory(), manual }
    }

    pub fn now(&self) -> Time {
        self.witness.monotonic_time().unwrap()
    }

    pub fn advance(&self, by: Duration) {
        self.manual.advance(by);
    }

    pub fn step(&self, days: i16) {
        self.manual.set(stepped(self.manual.now(), days));
    }
}
