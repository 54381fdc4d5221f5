//! What the tests share.

mod call;
mod directory;
mod facts;
mod gate;
mod last_write;
pub mod layout;
mod ledger;
mod machine;
mod messages;
mod store;
mod watched_disk;

use std::time::Duration;

pub use self::call::{Pending, WATCHDOG, wait};
pub use self::directory::{copy_of, files_in};
pub use self::gate::Gate;
pub use self::last_write::Tail;
pub use self::ledger::Ledger;
pub use self::machine::{DIRECTORY, Machine};
pub use self::messages::{large, message, name_in, name_of, sized};
pub use self::store::Store;
pub use self::watched_disk::watched;

pub const NOTHING: [&str; 0] = [];

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Fails unless the text of `error` has each of `parts`.
#[track_caller]
pub fn assert_says(error: &impl ToString, parts: &[&str]) {
    let text = error.to_string();
    for part in parts {
        assert!(text.contains(part), "{text:?} does not say {part:?}");
    }
}
