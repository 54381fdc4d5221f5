//! Each lock-free type by itself.

mod budget;
mod inbox;
mod lease;
mod owner;
