//! Many scheduled messages, due at random times within an hour, in 1,000 groups.

use std::time::{Duration, Instant, SystemTime};

use cpu_time::ProcessTime;
use laneq::{Broker, ManualClock, Queue};
use laneq_benches::report::{isolated, median_rates};
use laneq_benches::subjects::{message, ready, roomy_config};
use laneq_benches::{Producer, Workload};

const COUNTS: [u64; 2] = [100_000, 1_000_000];
const HOUR: Duration = Duration::from_secs(3600);
const IDLE: Duration = Duration::from_secs(5);

pub fn report() {
    let [few, many] = median_rates("scheduled", [0, 1]);
    println!("| | 100,000 | 1M | Ratio |\n|---|--:|--:|--:|");
    println!(
        "| Nanoseconds to send, join, receive and ack | {few:.0} | {many:.0} | {:.2}x |",
        many / few
    );
    let micros = isolated("scheduled", 2);
    println!("With 1M scheduled and none due, the process used {micros} µs of CPU in {IDLE:?}.");
}

fn schedule(queue: &Queue, count: u64, first: SystemTime) {
    let (mut producer, mut random) =
        (Producer::new(&Workload::STANDARD, 0), fastrand::Rng::with_seed(1));
    for _ in 0..count {
        let due = first + HOUR.mul_f64(random.f64());
        ready(queue.send(message(producer.next_input()).enqueue_at(due))).unwrap();
    }
}

pub fn measure(number: usize) -> f64 {
    let Some(&count) = COUNTS.get(number) else { return idle_micros() };
    let clock = ManualClock::new();
    let queue = super::new_queue(Broker::builder().clock(&clock), roomy_config());
    let (began, mut acked) = (Instant::now(), 0);
    schedule(&queue, count, clock.now());
    for _ in 0..HOUR.as_secs() {
        clock.advance(Duration::from_secs(1));
        while let Some(delivery) = ready(queue.try_receive()).unwrap() {
            ready(delivery.ack()).unwrap();
            acked += 1;
        }
    }
    assert_eq!(acked, count);
    began.elapsed().as_nanos() as f64 / count as f64
}

fn idle_micros() -> f64 {
    let queue = super::new_queue(Broker::builder(), roomy_config());
    schedule(&queue, COUNTS[1], SystemTime::now() + HOUR);
    // The timers that follow any activity end within a few seconds.
    std::thread::sleep(IDLE);
    let began = ProcessTime::now();
    std::thread::sleep(IDLE);
    began.elapsed().as_micros() as f64
}
