//! The `laneq` command.

mod bench;
mod serve;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

/// A FIFO queue engine that Amazon SQS clients can use unchanged.
#[derive(Parser)]
#[command(name = "laneq", version)]
enum Command {
    /// Serve queues to Amazon SQS clients.
    Serve(Box<serve::Options>),
    /// Measure the engine and the server with your workload, and check order and loss.
    Bench(bench::Options),
}

fn main() -> ExitCode {
    let matches = Command::command().get_matches();
    let command = Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let given = matches.subcommand().map_or(&matches, |(_, given)| given);
    // Each connection is a file, and the usual soft limit is 1,024.
    let _the_server_keeps_within_whatever_it_is = rlimit::increase_nofile_limit(u64::MAX);
    let outcome = match command {
        Command::Serve(options) => serve::run(options.prefer_flags(given)),
        Command::Bench(options) => bench::run(&options),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
