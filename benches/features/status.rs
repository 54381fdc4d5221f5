//! The status and the cancel of a random message of one deep group.

use std::time::{Duration, Instant};

use laneq::blocking::wait;
use laneq::{Broker, Message, MessageQuery, Status};
use laneq_benches::report::median_rates;
use laneq_benches::subjects::{ready, roomy_config};

const DEPTHS: [usize; 2] = [10_000, 1_000_000];
/// Each measurement fills this many messages in all, in one group after another.
const MESSAGES: usize = 2_000_000;

pub fn report() {
    let times = median_rates("status", [0, 1, 2, 3]);
    println!("| Nanoseconds | 10,000 deep | 1M deep | Ratio |\n|---|--:|--:|--:|");
    for (call, &[shallow, deep]) in ["Status", "Cancel"].into_iter().zip(times.as_chunks().0) {
        println!("| {call} | {shallow:.0} | {deep:.0} | {:.1}x |", deep / shallow);
    }
}

/// Asks for a tenth of the group's messages, each once.
pub fn measure(number: usize) -> f64 {
    let (depth, cancels) = (DEPTHS[number % 2], number >= 2);
    let queue = super::new_queue(Broker::builder(), roomy_config());
    let (mut random, mut time) = (fastrand::Rng::with_seed(1), Duration::ZERO);
    for _ in 0..MESSAGES / depth {
        let mut ids = Vec::with_capacity(depth);
        while ids.len() < depth {
            // The sends to another group leave the sequence numbers of this one unevenly spread.
            let group = if random.u8(..4) == 0 { "other" } else { "deep" };
            let sent = ready(queue.send(Message::new(vec![b'.'; 100]).group(group))).unwrap();
            ids.extend((group == "deep").then_some(sent.id()));
        }
        random.shuffle(&mut ids);
        let began = Instant::now();
        for &id in &ids[..depth / 10] {
            let query = MessageQuery::id(id).group("deep");
            if cancels {
                assert!(ready(queue.cancel(query)).unwrap());
            } else {
                assert_eq!(ready(queue.status(query)).unwrap().status, Status::Waiting);
            }
        }
        time += began.elapsed();
        wait(queue.purge()).unwrap();
    }
    time.as_nanos() as f64 / (MESSAGES / 10) as f64
}
