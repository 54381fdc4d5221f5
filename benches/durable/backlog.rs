//! Peak resident memory while 4 GiB of large bodies are sent, reopened, received and acked.

use laneq::blocking::Broker;
use laneq_benches::subjects::{message, roomy_config};
use laneq_benches::{Producer, Workload};

const BODY_BYTES: usize = 16 << 10;
const MESSAGES: usize = (4 << 30) / BODY_BYTES;
const BATCH: usize = 64;

pub fn measure(number: usize) -> String {
    let (directory, on_disk) = (crate::scratch(), number == 0);
    let mut broker = if on_disk { Broker::open(&directory).unwrap() } else { Broker::memory() };
    let queue = broker.create_queue("bench", roomy_config()).unwrap();
    let mut producer = Producer::new(&Workload { body_bytes: BODY_BYTES, ..Workload::STANDARD }, 0);
    for _ in 0..MESSAGES / BATCH {
        let batch = (0..BATCH).map(|_| message(producer.next_input()));
        queue.send_batch(batch).unwrap().all_ok().unwrap();
    }
    let filled = peak_resident_megabytes();
    if on_disk {
        drop((queue, broker));
        broker = Broker::open(&directory).unwrap();
    }
    let (queue, mut left) = (broker.queue("bench").unwrap(), MESSAGES);
    while left > 0 {
        let deliveries = queue.receive_batch(BATCH).unwrap();
        assert!(deliveries.iter().all(|delivery| delivery.body().len() == BODY_BYTES));
        left -= queue.ack_batch(deliveries).unwrap().all_ok().unwrap().len();
    }
    let name = if on_disk { "On disk" } else { "In memory" };
    format!("| {name} | {filled:.0} MB | {:.0} MB |", peak_resident_megabytes())
}

fn peak_resident_megabytes() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("this section needs Linux");
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() * 1024.0 / 1e6
}

pub fn report() {
    println!("| Peak resident, 4 GiB of 16 KiB bodies | Filling | With reopening and draining |");
    println!("|---|--:|--:|");
    laneq_benches::report::print_rows("backlog", 2);
}
