//! The parent process: it starts the service, kills it again and again, and audits the books.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fmt, fs};

use fastrand::Rng;
use tempfile::TempDir;

use crate::Result;
use crate::audit::Audit;
use crate::book::Book;
use crate::events::{Event, Tally};
use crate::feed::{ACCOUNTS, CASH, DESKS, TRADES};

const KILLS: u32 = 12;

pub struct Report {
    seed: u64,
    kills: u32,
    trading: Tally,
    audits: Vec<Audit>,
    rebuilding: Tally,
    rebuilt: Audit,
}

pub fn run(seed: u64) -> Result<Report> {
    let (directory, mut rng) = (TempDir::new()?, Rng::with_seed(seed));
    let directory = directory.path();

    let (mut trading, mut kills) = (Tally::default(), 0);
    loop {
        // By progress and not by time, so that the kills land in the work on any machine.
        let kill_after = (kills < KILLS).then(|| rng.u32(1..TRADES * 3 / KILLS));
        if run_child(child(directory)?, kill_after, &mut trading)? == End::Finished {
            break;
        }
        kills += 1;
    }
    let audits = DESKS.iter().map(|&desk| Audit::of(directory, desk, seed));
    let audits = audits.collect::<Result<_>>()?;

    fs::remove_file(Book::path(directory, CASH.name))?;
    let (mut rebuild, mut rebuilding) = (child(directory)?, Tally::default());
    rebuild.arg("--rebuild");
    run_child(rebuild, None, &mut rebuilding)?;
    let rebuilt = Audit::of(directory, CASH, seed)?;
    Ok(Report { seed, kills, trading, audits, rebuilding, rebuilt })
}

/// This program again, with the same arguments.
fn child(directory: &Path) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.arg("--child").arg(directory).args(env::args_os().skip(1)).stdout(Stdio::piped());
    Ok(command)
}

#[derive(PartialEq)]
enum End {
    Finished,
    Killed,
}

/// Sends SIGKILL once the child has posted `kill_after` entries.
fn run_child(mut command: Command, kill_after: Option<u32>, tally: &mut Tally) -> Result<End> {
    let mut child = command.spawn()?;
    let (mut posted, mut was_killed) = (0, false);
    for line in BufReader::new(child.stdout.take().ok_or("no pipe from the child")?).lines() {
        let line = line?;
        posted += u32::from(Event::Posted.is(&line));
        tally.add(line);
        if !was_killed && kill_after == Some(posted) {
            child.kill()?;
            was_killed = true;
        }
    }
    match child.wait()? {
        status if status.success() => Ok(End::Finished),
        _ if was_killed => Ok(End::Killed),
        status => Err(format!("the service ended with {status}").into()),
    }
}

impl Report {
    pub fn passed(&self) -> bool {
        self.audits.iter().chain([&self.rebuilt]).all(Audit::passed)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, kills, trading, audits, rebuilding, rebuilt } = self;
        writeln!(f, "{TRADES} trades on {ACCOUNTS} accounts, seed {seed}")?;
        writeln!(f, "\nWhat went wrong\n{kills:>7} kills")?;
        for (event, label) in [
            (Event::ClaimLeftOpen, "claims found unfinished after a kill"),
            (Event::PromptRetry, "sends repeated inside the window, and dropped"),
            (Event::LateRetry, "sends repeated after the window, and accepted"),
            (Event::Slow, "handlers slower than their lease"),
            (Event::Refused, "entries refused"),
            (Event::ReplyLost, "entries made whose reply was lost"),
            (Event::Takeover, "takeovers of work whose outcome was unknown"),
            (Event::FoundPosted, "of those found it done"),
        ] {
            writeln!(f, "{:>7} {label}", trading.of(event))?;
        }
        writeln!(f, "\nThe books")?;
        audits.iter().try_for_each(|audit| writeln!(f, "{audit}"))?;

        writeln!(f, "\nThe cash book, deleted and rebuilt")?;
        writeln!(f, "{:>7} messages replayed", rebuilding.of(Event::Replayed))?;
        writeln!(f, "{:>7} skipped as repeats", rebuilding.of(Event::SkippedInReplay))?;
        writeln!(f, "{rebuilt}\n")?;
        f.write_str(match self.passed() {
            true => "OK: each book has each trade once, in its account's order.\n",
            false => "FAILED: the books do not match the feed.\n",
        })
    }
}
