//! Each type that threads share, by itself.

mod budget;
mod group_commit;
mod inbox;
mod lease;
mod owner;
