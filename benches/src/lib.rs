//! The workload and the subjects that every benchmark shares.

mod input;
pub mod report;
mod rig;
pub mod subjects;
mod workload;

pub use input::{Input, Producer};
pub use rig::{Contender, Rig, Timed};
pub use workload::{Dedup, Groups, Runners, Workload};
