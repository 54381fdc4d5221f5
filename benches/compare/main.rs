//! Prints the tables of `docs/performance.md` for queues in memory, and draws the README's chart.

mod chart;
mod latency;
mod monitoring;
mod scaling;
mod stall;
mod throughput;

use std::process::{Command, ExitCode};

const SECTIONS: [(&str, fn()); 6] = [
    ("throughput", throughput::report),
    ("latency", latency::report),
    ("stall", stall::report),
    ("scaling", scaling::report),
    ("monitoring", monitoring::report),
    ("memory", memory),
];

/// Another executable, so that the counting allocator slows nothing that is timed.
fn memory() {
    assert!(Command::new(env!("CARGO_BIN_EXE_memory")).status().unwrap().success());
}

fn measure(section: &str, number: usize) -> String {
    match section {
        "throughput" => throughput::measure(number),
        "latency" => latency::ROWS[number](),
        "stall" => stall::ROWS[number](),
        "monitoring" => monitoring::ROWS[number](),
        _ => scaling::ROWS[number](),
    }
}

fn main() -> ExitCode {
    laneq_benches::report::main(&SECTIONS, measure)
}
