//! What every case needs.

mod fixture;
mod log;
mod shorthand;

pub use std::future::pending;
pub use std::sync::Arc;
pub use std::time::Duration;

pub use laneq::*;
pub use tokio::time::sleep;

pub use self::fixture::{Fixture, Store, run};
pub use self::log::Log;
pub use self::shorthand::*;

pub type Outcome = Result<()>;
pub type Handled = Result<(), Failure>;

/// Makes each case a test named `<topic>::<store>::<case>`.
macro_rules! cases {
    (@on $module:ident $store:ident $($case:ident)*) => {
        mod $module {$(
            #[test]
            fn $case() {
                crate::harness::run(crate::harness::Store::$store, super::$case);
            }
        )*}
    };
    (
        $($case:ident,)* $(; on disk: $($durable:ident,)*)?
        $(=> not on PostgreSQL: $(#[why = $why:literal] $local:ident,)*)?
    ) => {
        cases!(@on memory Memory $($case)* $($($local)*)?);
        cases!(@on disk Disk $($case)* $($($durable)*)? $($($local)*)?);
        #[cfg(unix)]
        mod not_on_postgres {$($(
            #[test]
            #[ignore = $why]
            fn $local() {
                crate::harness::run(crate::harness::Store::Postgres, super::$local);
            }
        )*)?}
        #[cfg(unix)]
        mod postgres {$(
            #[test]
            #[ignore = "needs PostgreSQL: cargo test -- --ignored ::postgres::"]
            fn $case() {
                crate::harness::run(crate::harness::Store::Postgres, super::$case);
            }
        )*}
    };
}
