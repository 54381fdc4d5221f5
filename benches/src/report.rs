//! The command line of a benchmark that prints tables.
//!
//! Each measurement runs in a process of its own, because the heap that one subject leaves behind
//! slows the next. With arguments, a benchmark runs only the sections that they name.

use std::process::{Command, ExitCode, Stdio};

/// Runs `measure(section, number)` in a new process, and returns what that gave.
pub fn isolated(section: &str, number: usize) -> String {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--measure", section, &number.to_string()]).stderr(Stdio::inherit());
    let output = command.output().unwrap();
    assert!(output.status.success(), "{section} {number} failed");
    String::from_utf8(output.stdout).unwrap()
}

pub fn print_rows(section: &str, count: usize) {
    (0..count).for_each(|number| println!("{}", isolated(section, number)));
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The median of each measurement. They take turns, so that a slow spell falls on all of them.
pub fn median_rates<const N: usize>(section: &str, numbers: [usize; N]) -> [f64; N] {
    let rate = |number| isolated(section, number).parse().unwrap();
    let rounds: [[f64; N]; 5] = std::array::from_fn(|_| numbers.map(rate));
    std::array::from_fn(|i| median(rounds.iter().map(|rates| rates[i]).collect()))
}

pub fn main(sections: &[(&str, fn())], measure: fn(&str, usize) -> String) -> ExitCode {
    let chosen = Vec::from_iter(std::env::args().skip(1).filter(|argument| argument != "--bench"));
    if let [flag, section, number] = &chosen[..]
        && flag == "--measure"
    {
        print!("{}", measure(section, number.parse().unwrap()));
        return ExitCode::SUCCESS;
    }
    let names = Vec::from_iter(sections.iter().map(|&(name, _)| name));
    if let Some(unknown) = chosen.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("there is no section {unknown:?}; choose from {}", names.join(", "));
        return ExitCode::FAILURE;
    }
    for (name, report) in sections {
        if chosen.is_empty() || chosen.iter().any(|chosen| chosen == name) {
            report();
            println!();
        }
    }
    ExitCode::SUCCESS
}
