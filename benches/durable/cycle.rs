//! Send, receive and ack with 64 callers, beside a queue in SQLite.

use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use laneq::{Broker, BrokerBuilder};
use laneq_benches::report::median_rates;
use laneq_benches::subjects::message;

use crate::load::{on_tasks, producer, repeatedly};
use crate::sqlite::SqliteQueue;

type Measure = fn() -> f64;

const CALLERS: usize = 64;
const SUBJECTS: [(&str, Measure); 3] = [
    ("SQLite", sqlite),
    ("laneq", || laneq(Broker::builder())),
    ("laneq, `sync_every` 1 s", || laneq(Broker::builder().sync_every(Duration::from_secs(1)))),
];

pub fn measure(number: usize) -> f64 {
    SUBJECTS[number].1()
}

fn laneq(builder: BrokerBuilder) -> f64 {
    on_tasks(builder, CALLERS, |queue, mut producer| async move {
        assert!(!queue.send(message(producer.next_input())).await.unwrap().is_duplicate());
        queue.receive().await.unwrap().ack().await.unwrap();
        producer
    })
}

/// SQLite has one writer at a time, and a mutex hands over faster than its busy handler.
fn sqlite() -> f64 {
    let directory = crate::scratch();
    let queue = Mutex::new(SqliteQueue::create(&directory.path().join("queue.db")).unwrap());
    let queue = || queue.lock().unwrap();
    let call = |number| {
        let mut producer = producer(number);
        repeatedly(|| {
            assert!(queue().send(&producer.next_input()).unwrap());
            let lease = std::iter::repeat_with(|| queue().receive().unwrap()).flatten().next();
            assert!(queue().ack(&lease.unwrap()).unwrap());
        })
    };
    thread::scope(|scope| {
        let threads = Vec::from_iter((0..CALLERS).map(|number| scope.spawn(move || call(number))));
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    })
}

pub fn report() {
    let rates = median_rates("cycle", [0, 1, 2]);
    println!("| Send, receive and ack, {CALLERS} callers | Messages/s | Ratio |\n|---|--:|--:|");
    for ((name, _), rate) in SUBJECTS.iter().zip(rates) {
        println!("| {name} | {rate:.0} | {:.1}x |", rate / rates[0]);
    }
}
