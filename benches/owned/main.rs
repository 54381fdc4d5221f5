//! Prints the tables of `docs/performance.md` for `OwnedLanes`, beside a map of tokio channels with
//! a task for each key. It reads its memory from `/proc`, so it needs Linux.

mod subjects;

use std::process::ExitCode;
use std::time::Instant;

use cpu_time::ProcessTime;
use laneq::OwnedLanes;
use laneq_benches::report::{self, isolated, median};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::subjects::{Channels, Job, Subject};

const SECTIONS: [(&str, fn()); 3] =
    [("replies", || table("replies")), ("stream", || table("stream")), ("new", || table("new"))];

const SUBJECTS: [&str; 2] = ["OwnedLanes", "Channels"];
const KEYS: [u64; 2] = [1000, 1_000_000];
const JOBS: u64 = 4_000_000;
const CLIENTS: u64 = 64;
const ROUNDS: usize = 5;

fn table(section: &str) {
    println!("| {section} | Keys | Million jobs/s | CPU ns a job | Peak MB |");
    println!("|---|--:|--:|--:|--:|");
    for (case, keys) in KEYS.iter().enumerate() {
        // The subjects take turns, so that a slow spell falls on both.
        let rounds = [(); ROUNDS].map(|()| [0, 1].map(|subject| run(section, 2 * case + subject)));
        for (subject, name) in SUBJECTS.iter().enumerate() {
            let [rate, cpu, bytes] = [0, 1, 2]
                .map(|column| median(rounds.iter().map(|round| round[subject][column]).collect()));
            println!("| {name} | {keys} | {:.2} | {cpu:.0} | {:.1} |", rate / 1e6, bytes / 1e6);
        }
    }
}

fn run(section: &str, number: usize) -> Vec<f64> {
    isolated(section, number).split(' ').map(|figure| figure.parse().unwrap()).collect()
}

fn measure(section: &str, number: usize) -> String {
    let runtime = tokio::runtime::Builder::new_multi_thread().build().unwrap();
    let figures = match (number % 2, KEYS[number / 2]) {
        (0, keys) => runtime.block_on(figures::<OwnedLanes<Job>>(section, keys)),
        (_, keys) => runtime.block_on(figures::<Channels>(section, keys)),
    };
    // Nobody need wait for a million tasks to be dropped.
    std::mem::forget(runtime);
    figures.map(|figure| figure.to_string()).join(" ")
}

/// Jobs a second, nanoseconds of CPU time for each, and the growth of the peak resident memory.
///
/// Only the section `new` times the first job of each key, for which the baseline starts a task.
async fn figures<S: Subject>(section: &str, keys: u64) -> [f64; 3] {
    let resident = peak_resident_bytes();
    let subject: &S = Box::leak(Box::new(S::start()));
    if section != "new" {
        ask_each_key(subject, keys).await;
    }
    let (began, cpu) = (Instant::now(), ProcessTime::now());
    let jobs = match section {
        "replies" => send_at_random(subject, keys, true).await,
        // A key answers only after its earlier jobs, so the second step waits for them all.
        "stream" => send_at_random(subject, keys, false).await + ask_each_key(subject, keys).await,
        _ => ask_each_key(subject, keys).await,
    } as f64;
    let (rate, cpu) = (jobs / began.elapsed().as_secs_f64(), cpu.elapsed().as_nanos() as f64);
    [rate, cpu / jobs, peak_resident_bytes() - resident]
}

/// Returns the number of jobs.
async fn ask_each_key(subject: &'static impl Subject, keys: u64) -> u64 {
    let client = |first| async move {
        for number in (first..keys).step_by(CLIENTS as usize) {
            ask(subject, Key::new(number).as_str(), number).await;
        }
    };
    JoinSet::from_iter((0..CLIENTS).map(client)).join_all().await;
    keys
}

/// Returns the number of jobs.
async fn send_at_random(subject: &'static impl Subject, keys: u64, awaits_replies: bool) -> u64 {
    let client = |seed| async move {
        let mut random = fastrand::Rng::with_seed(seed);
        for number in 0..JOBS / CLIENTS {
            let key = Key::new(random.u64(..keys));
            if awaits_replies {
                ask(subject, key.as_str(), number).await;
            } else {
                subject.send(key.as_str(), Job { number, reply: None }).await;
            }
        }
    };
    JoinSet::from_iter((0..CLIENTS).map(client)).join_all().await;
    JOBS
}

async fn ask(subject: &impl Subject, key: &str, number: u64) {
    let (reply, answer) = oneshot::channel();
    subject.send(key, Job { number, reply: Some(reply) }).await;
    assert_eq!(answer.await, Ok(number));
}

/// A name that is made with no allocation, and no table of names to miss the cache.
struct Key([u8; 12]);

impl Key {
    fn new(number: u64) -> Self {
        let mut name = *b"account-0000";
        name[8..].copy_from_slice(&[0, 6, 12, 18].map(|shift| b'0' + (number >> shift) as u8 % 64));
        Self(name)
    }

    fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap()
    }
}

fn peak_resident_bytes() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    1024.0 * line.trim_end_matches("kB").trim().parse::<f64>().unwrap()
}

fn main() -> ExitCode {
    report::main(&SECTIONS, measure)
}
