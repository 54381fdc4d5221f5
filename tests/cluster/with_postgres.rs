//! Runs a command with the URL of a private server in `LANEQ_TEST_POSTGRES`.

#[path = "mod.rs"]
mod cluster;

use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let mut arguments = std::env::args_os().skip(1);
    let mut command = Command::new(arguments.next().expect("give a command to run"));
    command.args(arguments).env("LANEQ_TEST_POSTGRES", cluster::shared().url());
    if command.status().unwrap().success() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
