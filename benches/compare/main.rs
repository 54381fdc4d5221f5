//! Prints the tables of `docs/performance.md`, and draws the README's chart.
//!
//! Each measurement runs in a process of its own, because the heap that one subject leaves behind
//! slows the next. With arguments, it runs only the sections that they name.

mod chart;
mod latency;
mod scaling;
mod stall;
mod throughput;

use std::process::{Command, ExitCode, Stdio};

const SECTIONS: [(&str, fn()); 5] = [
    ("throughput", throughput::report),
    ("latency", latency::report),
    ("stall", stall::report),
    ("scaling", scaling::report),
    ("memory", memory),
];

/// Another executable, so that the counting allocator slows nothing that is timed.
fn memory() {
    assert!(Command::new(env!("CARGO_BIN_EXE_memory")).status().unwrap().success());
}

/// Runs a section's `measure(number)` in a new process, and returns what that gave.
fn isolated(section: &str, number: usize) -> String {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--measure", section, &number.to_string()]).stderr(Stdio::inherit());
    let output = command.output().unwrap();
    assert!(output.status.success(), "{section} {number} failed");
    String::from_utf8(output.stdout).unwrap()
}

fn measure(section: &str, number: usize) -> String {
    match section {
        "throughput" => throughput::measure(number),
        "latency" => latency::ROWS[number](),
        "stall" => stall::ROWS[number](),
        _ => scaling::ROWS[number](),
    }
}

fn print_rows(section: &str, count: usize) {
    (0..count).for_each(|number| println!("{}", isolated(section, number)));
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() -> ExitCode {
    let chosen = Vec::from_iter(std::env::args().skip(1).filter(|argument| argument != "--bench"));
    if let [flag, section, number] = &chosen[..]
        && flag == "--measure"
    {
        print!("{}", measure(section, number.parse().unwrap()));
        return ExitCode::SUCCESS;
    }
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
