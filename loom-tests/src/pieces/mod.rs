//! Each type that threads share, by itself.

mod budget;
mod handoff;
mod inbox;
mod lease;
mod owner;
