//! Streams events through a queue while producers retry and consumers fail, and checks that each
//! one was completed once and in its group's order.
//!
//! ```text
//! cargo run --release --example pipeline
//! cargo run --release --example pipeline -- flights.csv.gz --group-by tailnum
//! ```
//!
//! Start with `run.rs`: it holds all the code that uses laneq.

mod check;
mod input;
mod report;
mod run;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

use crate::input::{CsvRows, Layout};
use crate::report::Report;
use crate::run::Plan;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Streams events through a laneq queue while producers retry and consumers fail, and checks that
/// each one was completed once and in its group's order.
#[derive(Parser)]
#[command(name = "pipeline")]
#[command(after_help = "Exit status: 0 if the check passes, 1 on a violation, 2 on an error.")]
struct Args {
    /// A CSV file with a header, plain or gzip. Without one, events are generated
    #[arg(requires = "group_by")]
    file: Option<PathBuf>,

    /// Rows with the same value in this column stay in order
    #[arg(long, value_name = "COLUMN", requires = "file")]
    group_by: Option<String>,

    /// Drop a row if an earlier one of its group has the same values in these columns.
    /// COLUMN:N takes the first N characters, such as the date of a timestamp
    #[arg(long, value_name = "COLUMN,...", value_delimiter = ',', requires = "file")]
    id_from: Vec<String>,

    /// What separates the cells: one character, or "tab"
    #[arg(long, value_name = "CHAR", default_value = ",", value_parser = input::separator)]
    separator: u8,

    /// The line that names the columns, if there is a title above it
    #[arg(long, value_name = "N", default_value_t = 1)]
    header_line: u64,

    /// How many events to generate
    #[arg(long, value_name = "N", default_value_t = 500_000, conflicts_with = "file")]
    rows: u64,

    /// Tasks that send
    #[arg(long, value_name = "N", default_value_t = 4)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    producers: u16,

    /// Tasks that receive
    #[arg(long, value_name = "N", default_value_t = 8)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    consumers: u16,

    /// Decides the generated events, and which sends and deliveries go wrong
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
}

#[tokio::main]
async fn main() -> ExitCode {
    match stream(Args::parse()).await {
        Ok(report) => {
            // A reader that has gone, such as `head`, must not change the verdict.
            let _ = write!(io::stdout(), "{report}");
            ExitCode::from(u8::from(!report.verdict.passed()))
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}

async fn stream(args: Args) -> Result<Report> {
    let Args { producers, consumers, seed, separator, header_line, id_from, .. } = args;
    let plan = Plan { producers, consumers, seed, natural_ids: !id_from.is_empty() };
    match args.file.zip(args.group_by) {
        Some((path, group_by)) => {
            let layout = Layout { group_by, id_from, separator, header_line };
            let rows = CsvRows::open(&path, &layout)?;
            eprintln!("Streaming {path:?} by {:?}: {plan}", layout.group_by);
            run::run(rows, plan).await
        }
        None => {
            eprintln!("Streaming generated payments by account: {plan}");
            run::run(input::generate(args.rows, seed).map(Ok), plan).await
        }
    }
}
