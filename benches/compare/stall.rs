//! The longest single call while the window grows, in the CPU time of the calling thread.

use std::mem::ManuallyDrop;
use std::time::Duration;

use cpu_time::ThreadTime;
use laneq_benches::subjects::{LaneqQueue, Plain, Subject};
use laneq_benches::{Producer, Workload};

const KEYS: u64 = 20_000_000;

pub const ROWS: [fn() -> String; 2] = [row::<LaneqQueue>, row::<Plain>];

fn row<S: Subject>() -> String {
    let subject = ManuallyDrop::new(S::new(&Workload::STANDARD));
    let mut producer = Producer::new(&Workload::STANDARD, 0);
    let (mut longest, mut last) = (Duration::ZERO, ThreadTime::now());
    // One reading for a send, a receive and an ack together, which is a bound on each.
    for _ in 0..KEYS {
        assert!(subject.send(producer.next_input()));
        subject.ack(subject.receive().unwrap());
        let before = std::mem::replace(&mut last, ThreadTime::now());
        longest = longest.max(last.duration_since(before));
    }
    format!("| {} | {:.2} ms |", S::NAME, longest.as_secs_f64() * 1e3)
}

pub fn report() {
    println!("| Longest call on the way to 20M keys | CPU time |\n|---|--:|");
    laneq_benches::report::print_rows("stall", ROWS.len());
}
