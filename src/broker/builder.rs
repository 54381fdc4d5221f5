//! The settings of a broker.

use std::sync::Arc;

use super::{Broker, Owner, Registry};
use crate::clock::Clock;

/// Makes a [`Broker`]. The last call chooses where it keeps its queues.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct BrokerBuilder {
    clock: Clock,
    seed: Option<u64>,
}

impl BrokerBuilder {
    /// The source of time. Default: the system's.
    pub fn clock(mut self, clock: impl Into<Clock>) -> Self {
        self.clock = clock.into();
        self
    }

    /// Makes message IDs and the order of listed groups the same in every run, and on a manual
    /// clock receipts too.
    ///
    /// It is for tests: whoever knows the seed can work out the keys of the queues' hashes.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    /// A broker that keeps everything in memory.
    pub fn memory(self) -> Broker {
        Broker(Arc::new(Owner(Arc::new(Registry::new(self.clock, self.seed)))))
    }
}
