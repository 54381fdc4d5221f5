//! Each type that threads share, by itself.

mod budget;
mod fifo;
mod group_commit;
mod inbox;
mod lease;
mod node;
mod owner;
mod pool;
mod spin_lock;
