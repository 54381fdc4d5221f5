//! The stores that the suite runs against. To add one, add a variant here and a line to `cases!`.

use laneq::blocking::wait;
use laneq::{Broker, ManualClock};
use tempfile::TempDir;

use crate::cluster;

/// One case's own, empty store.
pub enum Store {
    Memory,
    Disk(TempDir),
    /// A schema of a private server.
    Postgres(String),
    /// A new schema at this URL, on one connection.
    OneConnection(String),
}

impl Store {
    pub fn memory() -> Self {
        Self::Memory
    }

    pub fn disk() -> Self {
        Self::Disk(TempDir::new().unwrap())
    }

    pub fn postgres() -> Self {
        Self::Postgres(cluster::new_schema())
    }

    pub(super) fn open(&self, clock: &ManualClock) -> Broker {
        let builder = Broker::builder().clock(clock).keep_leases(true);
        match self {
            Self::Memory => builder.memory(),
            Self::Disk(directory) => wait(builder.open(directory)).unwrap(),
            Self::Postgres(schema) => {
                wait(builder.schema(schema).connect(cluster::shared().url())).unwrap()
            }
            Self::OneConnection(url) => {
                wait(builder.schema(cluster::new_schema()).connections(1).connect(url)).unwrap()
            }
        }
    }

    /// A broker in memory is the store, so there only the server is new after a restart.
    pub(super) fn reopen(&self, broker: Broker, clock: &ManualClock) -> Broker {
        if matches!(self, Self::Memory) {
            return broker;
        }
        wait(broker.close()).unwrap();
        self.open(clock)
    }
}

/// Makes each case a test named `<topic>::<protocol>_<store>::<case>`, and one on PostgreSQL.
macro_rules! cases {
    ($($case:ident,)*) => {
        variant!(json_memory, Json, memory, $($case)*);
        variant!(json_disk, Json, disk, $($case)*);
        variant!(query_memory, Query, memory, $($case)*);
        variant!(query_disk, Query, disk, $($case)*);
        variant!(postgres, Json, postgres, $(
            #[ignore = "needs PostgreSQL: cargo test -- --ignored ::postgres::"] $case
        )*);
    };
}

macro_rules! variant {
    ($name:ident, $protocol:ident, $store:ident, $($(#[$attribute:meta])* $case:ident)*) => {
        mod $name {
            use crate::harness::{Fixture, Protocol, Store};
            $(#[test]
            $(#[$attribute])*
            fn $case() {
                Fixture::run(Protocol::$protocol, Store::$store(), super::$case);
            })*
        }
    };
}
