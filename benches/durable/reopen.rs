//! The time to open a large store, beside the time to read its files. Neither finds them cached.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use laneq::blocking::Broker;
use laneq_benches::report::{isolated, median};
use laneq_benches::subjects::{message, roomy_config};

use crate::load::producer;

/// Waiting messages. There are five keys for each.
const SIZES: [u64; 2] = [1_000_000, 10_000_000];
const BATCH: usize = 1000;
const STEPS: [fn(&Path, u64) -> f64; 3] = [fill, open, read];

/// The same in each process.
fn directory() -> PathBuf {
    crate::bench_dir().join("laneq-reopen")
}

pub fn measure(number: usize) -> String {
    STEPS[number % STEPS.len()](&directory(), SIZES[number / STEPS.len()]).to_string()
}

/// Returns the size of the store.
fn fill(directory: &Path, waiting: u64) -> f64 {
    let broker = Broker::open(directory).unwrap();
    let config = roomy_config().dedup_window(Duration::from_secs(24 * 60 * 60));
    let (queue, mut producer) = (broker.create_queue("bench", config).unwrap(), producer(0));
    let mut send = || {
        let batch = (0..BATCH).map(|_| message(producer.next_input()));
        queue.send_batch(batch).unwrap().all_ok().unwrap();
    };
    let batches = waiting / BATCH as u64;
    for _ in 0..4 * batches {
        send();
        let mut left = BATCH;
        while left > 0 {
            let deliveries = queue.receive_batch(left).unwrap();
            left -= queue.ack_batch(deliveries).unwrap().all_ok().unwrap().len();
        }
    }
    (0..batches).for_each(|_| send());
    broker.close().unwrap();
    files(directory).map(|file| file.metadata().unwrap().len() as f64).sum()
}

fn files(directory: &Path) -> impl Iterator<Item = File> {
    fs::read_dir(directory).unwrap().map(|entry| File::open(entry.unwrap().path()).unwrap())
}

fn evict_from_cache(directory: &Path) {
    #[cfg(target_os = "linux")]
    for file in files(directory) {
        rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
    }
}

fn open(directory: &Path, waiting: u64) -> f64 {
    evict_from_cache(directory);
    let began = Instant::now();
    let broker = Broker::open(directory).unwrap();
    let seconds = began.elapsed().as_secs_f64();
    let stats = &broker.close().unwrap().queues["bench"];
    assert_eq!((stats.messages(), stats.window_keys), (waiting, 5 * waiting));
    seconds
}

fn read(directory: &Path, _: u64) -> f64 {
    evict_from_cache(directory);
    let began = Instant::now();
    for file in files(directory) {
        let mut reader = std::io::BufReader::with_capacity(1 << 20, file);
        std::io::copy(&mut reader, &mut std::io::sink()).unwrap();
    }
    began.elapsed().as_secs_f64()
}

pub fn report() {
    println!("| Waiting | Keys | On disk | Open | Reading the files |\n|--:|--:|--:|--:|--:|");
    for (case, waiting) in SIZES.into_iter().enumerate() {
        let step = |step| isolated("reopen", case * STEPS.len() + step).parse::<f64>().unwrap();
        let _left_by_an_interrupted_run = fs::remove_dir_all(directory());
        let (millions, megabytes) = (waiting / 1_000_000, step(0) / 1e6);
        let (opens, reads) = (0..3).map(|_| (step(1), step(2))).unzip();
        let (keys, open, read) = (5 * millions, median(opens), median(reads));
        println!("| {millions}M | {keys}M | {megabytes:.0} MB | {open:.2} s | {read:.2} s |");
        fs::remove_dir_all(directory()).unwrap();
    }
}
