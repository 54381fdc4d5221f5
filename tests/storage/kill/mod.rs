//! A real process under load on a real directory, killed with `SIGKILL` again and again.
//!
//! `LANEQ_KILL_ROUNDS` sets how often. The page cache survives it, so it tests no sync.

mod child;
mod history;

use std::env;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use laneq::Error;
use laneq::blocking::Broker;

use self::child::Orders;
use self::history::History;
use crate::harness::{WATCHDOG, copy_of, files_in};

const THIS_TEST: &str = "kill::nothing_is_lost_invented_reordered_or_brought_back";

#[test]
fn nothing_is_lost_invented_reordered_or_brought_back() {
    if let Some(orders) = Orders::from_environment() {
        child::work_until_killed(&orders);
    }
    let rounds = env::var("LANEQ_KILL_ROUNDS").map_or(12, |text| text.parse().unwrap());
    let directory = tempfile::tempdir().unwrap();
    let (mut history, mut rng) = (History::default(), Rng::with_seed(9));
    for round in 0..rounds {
        let orders = Orders {
            directory: directory.path().to_owned(),
            syncs_lazily: round % 2 == 1,
            first_sends: history.first_sends(),
        };
        // Every fourth dies about when it opens the store.
        let reports = if round % 4 == 2 { 0 } else { rng.usize(300..2000) };
        let delay = Duration::from_micros(rng.u64(..10_000));
        for report in run_and_kill(&orders, reports, delay) {
            history.note(&report);
        }
        // A copy, so that the next child is the one to recover from this death.
        history.check(copy_of(directory.path()).path());
    }
    assert!(history.acks() > 0, "{history}");
    println!("{rounds} kills; {history}; {}", segments_in(directory.path()));
}

/// Kills the child `delay` after so many reports, and returns all that it made.
fn run_and_kill(orders: &Orders, least: usize, delay: Duration) -> Vec<String> {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([THIS_TEST, "--exact", "--nocapture"]).envs(orders.to_environment());
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (output, (sender, lines)) = (BufReader::new(child.stdout.take().unwrap()), mpsc::channel());
    thread::spawn(move || output.lines().try_for_each(|line| sender.send(line.unwrap())));
    let next = || lines.recv_timeout(WATCHDOG).expect("the child ended or hung");

    while next() != child::OPENING {}
    let mut reports = Vec::from_iter((0..least).map(|_| next()));
    if least > 0 {
        let second_opener = Broker::open(&orders.directory);
        assert!(matches!(second_opener, Err(Error::StoreInUse { .. })), "{second_opener:?}");
    }
    // Or it would always die just after a reply.
    thread::sleep(delay);
    assert_eq!(child.try_wait().unwrap(), None, "the child ended by itself");
    child.kill().unwrap();
    child.wait().unwrap();
    reports.extend(lines);
    reports
}

fn segments_in(directory: &Path) -> String {
    let names = files_in(directory).into_keys().map(|name| name.into_string().unwrap());
    let numbers = Vec::from_iter(names.filter_map(|name| name.strip_suffix(".log")?.parse().ok()));
    let (&first, &last): (&u32, _) = numbers.first().zip(numbers.last()).unwrap();
    format!("{} of {last} segments compacted away", first - 1)
}
