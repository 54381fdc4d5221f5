//! `laneq bench`: one workload against the engine, the server, and a server that does nothing.

mod client;
mod load;
mod no_op;
mod subject;
mod verifier;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, ValueEnum, value_parser};

use self::load::Rates;
use self::subject::Subject;

#[derive(Args, Clone)]
#[command(
    after_help = "Each connection sends, receives and deletes in turn, on one FIFO queue. It \
                        fails if a message is lost, repeated or out of order."
)]
pub(crate) struct Options {
    /// Callers at a time. No more are used than there are groups
    #[arg(long, default_value_t = 64, value_parser = value_parser!(u32).range(1..=10_000))]
    connections: u32,

    /// Messages in each call
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..=10))]
    batch: u32,

    /// Message groups
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..=10_000_000))]
    groups: u32,

    /// The size of each body
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u32).range(verifier::SMALLEST_BODY..=1 << 20))]
    body_bytes: u32,

    /// Also measure each subject with this many messages waiting
    #[arg(long, default_value_t = 0, value_name = "MESSAGES")]
    backlog: u64,

    /// The length of each run
    #[arg(long, default_value_t = 2.0, value_parser = seconds)]
    seconds: f64,

    /// Runs of each subject. They take turns, and the median is shown
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..=100))]
    rounds: u32,

    /// What to measure, separated by commas [default: all]
    #[arg(long, value_delimiter = ',', value_name = "SUBJECTS")]
    only: Vec<Subject>,

    /// Where to put the temporary stores. Choose the disk that you would use
    #[arg(long, default_value = ".", value_name = "DIR")]
    scratch: PathBuf,

    /// Also measure on this database. The schema laneq_bench is made there and left with no queue,
    /// so run one benchmark at a time. LANEQ_POSTGRES is not read
    #[arg(long, value_name = "URL", value_parser = NonEmptyStringValueParser::new())]
    #[arg(required_if_eq_any = [("only", "engine-postgres"), ("only", "server-postgres")])]
    postgres: Option<String>,
}

fn seconds(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|seconds| (0.01..=3600.0).contains(seconds)).ok_or("use 0.01 to 3600")
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let Options { connections, batch, groups, body_bytes, .. } = *options;
    ensure!(batch * body_bytes <= 1 << 20, "a batch can hold 1 MiB; lower --batch or --body-bytes");
    let options = Options { connections: connections.min(groups), ..options.clone() };
    let mut subjects = options.only.clone();
    if subjects.is_empty() {
        let is_possible =
            |subject: &&Subject| options.postgres.is_some() || !subject.is_on_postgres();
        subjects.extend(Subject::value_variants().iter().filter(is_possible));
    }
    let backlogs =
        |subject| {
            [0, options.backlog]
                .into_iter()
                .take(if options.backlog > 0 && subject != Subject::NoOp { 2 } else { 1 })
        };
    let cases = Vec::from_iter(
        subjects.into_iter().flat_map(|s| backlogs(s).map(move |backlog| (s, backlog))),
    );

    let mut runs = vec![Vec::new(); cases.len()];
    for round in 1..=options.rounds {
        eprintln!("round {round} of {}", options.rounds);
        for (&(subject, backlog), runs) in cases.iter().zip(&mut runs) {
            runs.push(subject.measure(&Options { backlog, ..options.clone() })?);
        }
    }
    println!(
        "{} connections, batches of {batch}, {groups} groups, {body_bytes}-byte bodies\n",
        options.connections
    );
    print_table(&cases, &Vec::from_iter(runs.into_iter().map(median)));
    Ok(())
}

fn median(mut runs: Vec<Rates>) -> Rates {
    runs.sort_by(|a, b| a.messages.total_cmp(&b.messages));
    runs[runs.len() / 2]
}

fn print_table(cases: &[(Subject, u64)], rates: &[Rates]) {
    println!("{:<32}{:>12}{:>12}  Compared", "", "Messages/s", "Calls/s");
    for (&(subject, backlog), own) in cases.iter().zip(rates) {
        let baseline = if backlog > 0 { Some(subject) } else { subject.baseline() };
        let index =
            cases.iter().position(|&(other, backlog)| Some(other) == baseline && backlog == 0);
        let compared = index.map(|index| match cases[index].0 {
            Subject::NoOp => {
                format!("{:.0}% of the calls of no-op", 100.0 * own.calls / rates[index].calls)
            }
            other => format!("{:.0}% of {other}", 100.0 * own.messages / rates[index].messages),
        });
        let name =
            if backlog > 0 { format!("{subject}, {backlog} waiting") } else { subject.to_string() };
        let messages =
            if subject == Subject::NoOp { "-".to_owned() } else { format!("{:.0}", own.messages) };
        let row = format!(
            "{name:<32}{messages:>12}{:>12.0}  {}",
            own.calls,
            compared.unwrap_or_default()
        );
        println!("{}", row.trim_end());
    }
}
