//! `Worker::batch`. `[A1 B1]@2` says that a handler was given those two at 2 seconds.

mod bisection;
mod facts;
mod failures;
mod leases;
mod linger;
#[cfg(unix)]
mod own_acks;
mod shapes;
mod shutdown;
