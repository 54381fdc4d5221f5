//! Runs a store on a simulated disk, crashes it, and checks each recovery against the model.
//!
//! ```text
//! workload ─▶ serve ─▶ process ─▶ calls ─▶ the broker ─▶ the disk ◀─ trap
//!                                   │
//! machine: open, compare views ◀─ oracle ─▶ history: the states that a crash may leave
//! ```
//!
//! A new operation needs a draw in `workload`, an arm in `calls`, and its place in `is_atomic`.
//! New state needs to be shown in `view`, and kept by the model's `restart` and `is_stored_as`.

mod calls;
mod clock;
mod fact_calls;
mod history;
mod machine;
mod oracle;
mod process;
mod serve;
mod tally;
mod tenant_calls;
mod trap;
pub mod view;
mod workload;

pub use self::machine::{Machine, STORE};
pub use self::tally::Tally;
pub use self::trap::{CALLS, Phase, Skipped};
