//! The stores that the suite runs against. To add one, implement [`Store`] and give it a line in
//! each arm of `cases!`.

use std::cell::RefCell;
use std::pin::Pin;

use laneq::{Broker, BrokerBuilder, simulation};

use crate::sim_disk::{Loss, SimDisk};

pub type Step<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;

/// One case's own, empty store.
pub trait Store {
    /// Opens a broker on whatever the store holds.
    fn open(&self, builder: BrokerBuilder) -> Step<'_, Broker>;

    /// Ends `broker` as a power cut would: only what it has made durable is there to open again.
    fn crash(&self, broker: Broker) -> Step<'_, ()>;

    /// Returns once the background work that is under way has woken whom it will wake.
    fn quiesce(&self) -> Step<'_, ()>;
}

#[derive(Default)]
pub struct Memory;

impl Store for Memory {
    fn open(&self, builder: BrokerBuilder) -> Step<'_, Broker> {
        Box::pin(async { builder.memory() })
    }

    fn crash(&self, broker: Broker) -> Step<'_, ()> {
        Box::pin(async { drop(broker) })
    }

    fn quiesce(&self) -> Step<'_, ()> {
        Box::pin(async {})
    }
}

/// Small segments and no cache, so that short cases compact, and read bodies back.
#[derive(Default)]
pub struct Simulated {
    disk: SimDisk,
    broker: RefCell<Option<Broker>>,
}

impl Store for Simulated {
    fn open(&self, builder: BrokerBuilder) -> Step<'_, Broker> {
        Box::pin(async {
            let builder = self.disk.under(builder).segment_bytes(1024).body_cache_bytes(0);
            let broker = builder.open("/store").await.unwrap();
            self.broker.replace(Some(broker.clone()));
            broker
        })
    }

    fn crash(&self, _: Broker) -> Step<'_, ()> {
        Box::pin(async { self.disk.cut_power(Loss::Everything) })
    }

    fn quiesce(&self) -> Step<'_, ()> {
        let broker = self.broker.borrow().clone().unwrap();
        Box::pin(async move { simulation::quiesce(&broker).await })
    }
}

/// Makes each case a test named `<topic>::<store>::<case>`, for every store.
macro_rules! cases {
    (needs a durable store: $($case:ident,)*) => {
        on_store!(memory, Memory, $(#[ignore = "memory keeps nothing across a restart"] $case)*);
        on_store!(simulated, Simulated, $($case)*);
    };
    ($($case:ident,)*) => {
        on_store!(memory, Memory, $($case)*);
        on_store!(simulated, Simulated, $($case)*);
    };
}

macro_rules! on_store {
    ($module:ident, $store:ident, $($(#[$attribute:meta])* $case:ident)*) => {
        mod $module {$(
            #[test]
            $(#[$attribute])*
            fn $case() {
                let store = Box::<crate::harness::stores::$store>::default();
                crate::harness::run(store, |fixture| Box::pin(super::$case(fixture)));
            }
        )*}
    };
}
