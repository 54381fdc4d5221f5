//! Prints the tables of `docs/performance.md`, and draws the README's chart.
//!
//! With arguments, it runs only the sections that they name.

mod chart;
mod latency;
mod scaling;
mod stall;
mod throughput;

use std::process::{Command, ExitCode};

const SECTIONS: [(&str, fn()); 5] = [
    ("throughput", throughput::report),
    ("latency", latency::report),
    ("stall", stall::report),
    ("scaling", scaling::report),
    ("memory", memory),
];

/// In a process of its own, so that the counting allocator slows nothing that is timed.
fn memory() {
    assert!(Command::new(env!("CARGO_BIN_EXE_memory")).status().unwrap().success());
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() -> ExitCode {
    let chosen = Vec::from_iter(std::env::args().skip(1).filter(|argument| argument != "--bench"));
    let names = SECTIONS.map(|(name, _)| name);
    if let Some(unknown) = chosen.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("there is no section {unknown:?}; choose from {}", names.join(", "));
        return ExitCode::FAILURE;
    }
    for (name, report) in SECTIONS {
        if chosen.is_empty() || chosen.iter().any(|chosen| chosen == name) {
            report();
            println!();
        }
    }
    ExitCode::SUCCESS
}
