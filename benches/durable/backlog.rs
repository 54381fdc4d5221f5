//! Peak resident memory while 4 GiB of large bodies are sent, reopened, received and acked.

use std::path::{Path, PathBuf};

use laneq::blocking::Broker;
use laneq_benches::subjects::{message, roomy_config};
use laneq_benches::{Producer, Workload};

const BODY_BYTES: usize = 16 << 10;
const MESSAGES: usize = (4 << 30) / BODY_BYTES;
const BATCH: usize = 64;

/// The second opens what the first has left, as a restarted program does.
const CASES: [(&str, fn()); 4] = [
    ("Filling a store", || fill(&open(&store()))),
    ("Opening and draining it", || drain(&open(&store()))),
    ("All of that in one process", || {
        let directory = crate::scratch();
        fill(&open(directory.path()));
        drain(&open(directory.path()));
    }),
    ("In memory", || fill(&Broker::memory())),
];

fn store() -> PathBuf {
    crate::bench_dir().join("backlog")
}

fn open(directory: &Path) -> Broker {
    Broker::open(directory).unwrap()
}

fn fill(broker: &Broker) {
    let queue = broker.create_queue("bench", roomy_config()).unwrap();
    let mut producer = Producer::new(&Workload { body_bytes: BODY_BYTES, ..Workload::STANDARD }, 0);
    for _ in 0..MESSAGES / BATCH {
        let batch = (0..BATCH).map(|_| message(producer.next_input()));
        queue.send_batch(batch).unwrap().all_ok().unwrap();
    }
}

fn drain(broker: &Broker) {
    let (queue, mut left) = (broker.queue("bench").unwrap(), MESSAGES);
    assert_eq!(queue.stats().unwrap().messages(), MESSAGES as u64);
    while left > 0 {
        let deliveries = queue.receive_batch(BATCH).unwrap();
        assert!(deliveries.iter().all(|delivery| delivery.body().len() == BODY_BYTES));
        left -= queue.ack_batch(deliveries).unwrap().all_ok().unwrap().len();
    }
}

pub fn measure(number: usize) -> String {
    let (name, run) = CASES[number];
    run();
    format!("| {name} | {:.0} MB |", peak_resident_megabytes())
}

fn peak_resident_megabytes() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("this section needs Linux");
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() * 1024.0 / 1e6
}

pub fn report() {
    let _unless_a_run_was_interrupted = std::fs::remove_dir_all(store());
    println!("| 4 GiB of 16 KiB bodies | Peak resident |\n|---|--:|");
    laneq_benches::report::print_rows("backlog", CASES.len());
    std::fs::remove_dir_all(store()).unwrap();
}
