//! The fact store. No case here has a queue, because it needs none.

mod claims;
mod limits;
mod restarts;
mod retention;
mod stores;
