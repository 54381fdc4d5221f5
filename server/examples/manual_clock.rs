//! A server whose time moves only when it is told to, so that tests in any language need not sleep.
//!
//! It prints its URL. Each line of input is then a number of seconds to move on, and is answered
//! with the new Unix time once every timer on the way has fired. The end of input stops it.
//!
//! ```sh
//! cargo run -p laneq-server --example manual_clock
//! ```

use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result};
use clap::Parser;
use laneq::{Broker, ManualClock};
use laneq_server::Server;

#[derive(Parser)]
struct Options {
    /// Keep the queues in this directory, not in memory
    #[arg(long)]
    data: Option<PathBuf>,

    /// Keep the queues in this database
    #[arg(long, conflicts_with = "data")]
    postgres: Option<String>,

    #[arg(long, default_value = "laneq")]
    postgres_schema: String,

    /// Wait 60 seconds after a purge or the deletion of a queue, as SQS does
    #[arg(long)]
    strict: bool,
}

#[tokio::main]
async fn main() -> Result<()> {
    let (options, clock) = (Options::parse(), ManualClock::new());
    let builder = Broker::builder().clock(&clock);
    let broker = match (options.data, options.postgres) {
        (Some(directory), _) => builder.keep_leases(true).open(directory).await?,
        (_, Some(url)) => builder.schema(options.postgres_schema).connect(url).await?,
        _ => builder.memory(),
    };
    let server = Server::new().strict(options.strict).start(broker.clone()).await?;
    println!("Serving SQS at {}", server.url());

    tokio::task::spawn_blocking(move || follow_input(&clock)).await??;
    server.shutdown().await;
    broker.close().await?;
    Ok(())
}

fn follow_input(clock: &ManualClock) -> Result<()> {
    for line in std::io::stdin().lines() {
        let line = line?;
        let step = line.trim().parse().ok().and_then(|s| Duration::try_from_secs_f64(s).ok());
        clock.advance(step.with_context(|| format!("{line:?} is not a number of seconds"))?);
        println!("{}", clock.now().duration_since(UNIX_EPOCH)?.as_secs_f64());
    }
    Ok(())
}
