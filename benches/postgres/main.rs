//! Prints the tables of `docs/performance.md` for queues in PostgreSQL.
//!
//! Each section starts a private server with its default settings, in `LANEQ_BENCH_DIR` or else in
//! the directory for temporary files.

mod bare;
#[path = "../../tests/cluster/mod.rs"]
mod cluster;
mod cycle;
mod depth;
mod snapshot;

use std::process::ExitCode;

use laneq_benches::report;

use self::cluster::Cluster;

const SECTIONS: [(&str, fn()); 5] = [
    ("cycle", cycle::report),
    ("delay", cycle::report_delayed),
    ("depth", depth::report),
    ("snapshot", snapshot::report),
    ("soak", cycle::report_soak),
];

fn new_server() -> Cluster {
    let parent = std::env::var_os("LANEQ_BENCH_DIR").map_or(std::env::temp_dir(), Into::into);
    Cluster::start_in(&parent, "")
}

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_multi_thread().enable_all().build().unwrap()
}

fn on_a_new_server(section: impl AsyncFnOnce(&Cluster)) {
    runtime().block_on(section(&new_server()));
}

fn main() -> ExitCode {
    report::main(&SECTIONS, |section, _| unreachable!("{section} runs in one process"))
}
