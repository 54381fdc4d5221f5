//! Prints the tables of `docs/performance.md` for queues on disk.
//!
//! The stores go in `LANEQ_BENCH_DIR`, or else under `target/`: the usual place for temporary files
//! is often in memory, where a sync costs nothing.

mod backlog;
mod cycle;
mod load;
mod reopen;
mod sends;
mod sqlite;
mod stalls;

use std::path::PathBuf;
use std::process::ExitCode;

use laneq_benches::report;

const SECTIONS: [(&str, fn()); 5] = [
    ("sends", sends::report),
    ("cycle", cycle::report),
    ("reopen", reopen::report),
    ("backlog", backlog::report),
    ("stalls", stalls::report),
];

fn measure(section: &str, number: usize) -> String {
    match section {
        "sends" => sends::measure(number).to_string(),
        "cycle" => cycle::measure(number).to_string(),
        "reopen" => reopen::measure(number),
        "stalls" => stalls::measure(number),
        _ => backlog::measure(number),
    }
}

fn bench_dir() -> PathBuf {
    std::env::var_os("LANEQ_BENCH_DIR").unwrap_or(env!("CARGO_TARGET_TMPDIR").into()).into()
}

fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in(bench_dir()).unwrap()
}

fn main() -> ExitCode {
    report::main(&SECTIONS, measure)
}
