//! Books a feed of trades exactly once, while everything that can go wrong does.
//!
//! ```text
//!                    ┌─▶ queue ─▶ worker + facts ─▶ cash book ◀─ rebuilt by replay
//! producers ─ commit ┼─▶ queue ─▶ worker + facts ─▶ shares book
//!                    └─▶ queue ─▶ worker + facts ─▶ fees book
//! ```
//!
//! The producers repeat their sends, some after the window has closed. The books are slow, refuse
//! entries and lose replies. The process is killed at random, and started again.
//!
//! ```text
//! cargo run --release --example trades
//! cargo run --release --example trades -- --seed 7
//! cargo run --release --example trades -- --without-facts    # fails
//! ```
//!
//! Start with `service.rs`, `producer.rs` and `consumer.rs`: they hold all the code that uses laneq.

mod audit;
mod book;
mod consumer;
mod events;
mod feed;
mod producer;
mod service;
mod trial;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

use crate::service::Service;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Books a feed of trades through laneq while producers retry, handlers fail and the process is
/// killed, and checks every balance.
#[derive(Parser)]
#[command(name = "trades")]
#[command(after_help = "Exit status: 0 if every balance is exact, 1 if not, 2 on an error.")]
struct Args {
    /// Decides the trades, the faults and the kills. Threads still race, so the counts vary
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,

    /// Rely on the deduplication window alone, to see the balances go wrong
    #[arg(long)]
    without_facts: bool,

    /// Be the child process, with its files in this directory
    #[arg(long, hide = true)]
    child: Option<PathBuf>,

    /// As the child, rebuild the cash book
    #[arg(long, hide = true, requires = "child")]
    rebuild: bool,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let outcome = match &args.child {
        Some(directory) => child(&args, directory.clone()).map(|()| ExitCode::SUCCESS),
        None => trial::run(args.seed).map(|report| {
            // A reader that has gone, such as `head`, must not change the verdict.
            let _ = write!(io::stdout(), "{report}");
            ExitCode::from(u8::from(!report.passed()))
        }),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::from(2)
    })
}

#[tokio::main]
async fn child(args: &Args, directory: PathBuf) -> Result<()> {
    let service = Service::open(directory, args.seed, !args.without_facts).await?;
    if args.rebuild { service.rebuild_cash().await } else { service.trade().await }
}
