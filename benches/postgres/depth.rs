//! The time of one receive, as the backlog grows.

use std::time::Instant;

use laneq::{Broker, Delivery, Message, Queue};
use laneq_benches::report::median;
use laneq_benches::subjects::roomy_config;

use crate::cluster::{Cluster, new_schema};

const GROUPS: u64 = 1000;
const RECEIVES: usize = 2000;

/// How many messages wait in all, and how many of them in one group whose head is in flight.
const CASES: [(&str, u64, u64); 3] = [
    ("10,000 waiting", 10_000, 0),
    ("1M waiting", 1_000_000, 0),
    ("1M waiting, 990,000 of them in a blocked group", 1_000_000, 990_000),
];

async fn fill(server: &Cluster, waiting: u64, blocked: u64) -> (Queue, Option<Delivery>) {
    let broker = Broker::builder().schema(new_schema()).connect(server.url()).await.unwrap();
    let config = roomy_config().visibility_timeout(None);
    let queue = broker.create_queue("bench", config).await.unwrap();
    let message = |number: u64| {
        let group = if number < blocked { GROUPS } else { number % GROUPS };
        Message::new(vec![b'.'; 100]).group(group.to_string())
    };
    for first in (0..waiting).step_by(10_000) {
        queue.send_batch((first..first + 10_000).map(message)).await.unwrap().all_ok().unwrap();
    }
    let head = if blocked > 0 { Some(queue.receive().await.unwrap()) } else { None };
    (queue, head)
}

pub fn report() {
    crate::on_a_new_server(async |server| {
        let mut cases = Vec::new();
        for (name, waiting, blocked) in CASES {
            cases.push((name, fill(server, waiting, blocked).await, Vec::new()));
        }
        for _ in 0..RECEIVES {
            for (_, (queue, _head), times) in &mut cases {
                let began = Instant::now();
                let delivery = queue.receive().await.unwrap();
                times.push(began.elapsed().as_secs_f64() * 1000.0);
                delivery.ack().await.unwrap();
            }
        }
        let first = median(cases[0].2.clone());
        println!("| One receive, in {GROUPS} groups | Median | Ratio |\n|---|--:|--:|");
        for (name, _, times) in cases {
            let time = median(times);
            println!("| {name} | {time:.2} ms | {:.2}x |", time / first);
        }
    });
}
