//! Acknowledged sends, beside a loop that only appends as many bodies and syncs.

use std::fs::File;
use std::io::Write;

use laneq::Broker;
use laneq_benches::Workload;
use laneq_benches::report::median_rates;
use laneq_benches::subjects::message;

use crate::load::{on_tasks, repeatedly};

const SENDERS: [usize; 3] = [1, 64, 1024];

pub fn measure(number: usize) -> f64 {
    let senders = SENDERS[number / 2];
    if number % 2 == 1 {
        return bare_loop(senders);
    }
    on_tasks(Broker::builder(), senders, |queue, mut producer| async move {
        assert!(!queue.send(message(producer.next_input())).await.unwrap().is_duplicate());
        producer
    })
}

fn bare_loop(records: usize) -> f64 {
    let directory = crate::scratch();
    let mut file = File::create(directory.path().join("log")).unwrap();
    let bytes = vec![b'.'; records * Workload::STANDARD.body_bytes];
    records as f64 * repeatedly(|| file.write_all(&bytes).and_then(|()| file.sync_data()).unwrap())
}

pub fn report() {
    println!("| Senders | Sends/s | Bare append and `fdatasync` | Ratio |\n|--:|--:|--:|--:|");
    for (case, senders) in SENDERS.iter().enumerate() {
        let [laneq, bare] = median_rates("sends", [2 * case, 2 * case + 1]);
        println!("| {senders} | {laneq:.0} | {bare:.0} | {:.0}% |", 100.0 * laneq / bare);
    }
}
