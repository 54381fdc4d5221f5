//! The stores that the suite runs against. To add one, implement [`Store`] and give it a line in
//! each arm of `cases!`.

use std::pin::Pin;

use laneq::{Broker, BrokerBuilder};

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

/// Makes each case a test named `<topic>::<store>::<case>`, for every store.
macro_rules! cases {
    (needs a durable store: $($case:ident,)*) => {
        on_store!(memory, Memory, $(#[ignore = "memory keeps nothing across a restart"] $case)*);
    };
    ($($case:ident,)*) => {
        on_store!(memory, Memory, $($case)*);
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
