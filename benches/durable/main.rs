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

use std::path::PathBuf;
use std::process::ExitCode;

use laneq_benches::report;

const SECTIONS: [(&str, fn()); 4] = [
    ("sends", sends::report),
    ("cycle", cycle::report),
    ("reopen", reopen::report),
    ("backlog", backlog::report),
];

fn measure(section: &str, number: usize) -> String {
    match section {
        "sends" => sends::measure(number).to_string(),
        "cycle" => cycle::measure(number).to_string(),
        "reopen" => reopen::measure(number),
        _ => backlog::measure(number),
    }
}

fn bench_dir() -> PathBuf {
    std::env::var_os("LANEQ_BENCH_DIR").unwrap_or(env!("CARGO_TARGET_TMPDIR").into()).into()
}

fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in(bench_dir()).unwrap()
}

/// The median of each measurement. They take turns, so that a slow spell falls on all of them.
fn median_rates<const N: usize>(section: &str, numbers: [usize; N]) -> [f64; N] {
    let rate = |number| report::isolated(section, number).parse().unwrap();
    let rounds: [[f64; N]; 5] = std::array::from_fn(|_| numbers.map(rate));
    std::array::from_fn(|i| report::median(rounds.iter().map(|rates| rates[i]).collect()))
}

fn main() -> ExitCode {
    report::main(&SECTIONS, measure)
}
