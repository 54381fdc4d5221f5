//! Time, threads and synchronization. Loom and the fuzzer replace `sync` and `sizes`.

pub(crate) mod background;
pub(crate) mod coop;
#[cfg(feature = "simulation")]
pub(crate) mod hooks;
pub(crate) mod prefetch;
pub(crate) mod seed;
pub(crate) mod sizes;
pub(crate) mod sync;
pub(crate) mod time;
pub(crate) mod timeline;
pub(crate) mod wake;
