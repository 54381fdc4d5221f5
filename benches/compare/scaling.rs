//! How the time for one message changes with what the queue holds.

use std::time::{Duration, Instant};

use laneq::Message;
use laneq::blocking::Queue;
use laneq_benches::report::median;
use laneq_benches::subjects::{LaneqQueue, Subject};
use laneq_benches::{Groups, Producer, Rig, Timed, Workload};

const STANDARD: Workload = Workload::STANDARD;
const ROUNDS: usize = 5;
const MESSAGES: u64 = 400_000;

/// The two take turns, so that a slow spell of the machine falls on both.
fn row(
    name: &str,
    mut small: impl FnMut() -> Duration,
    mut large: impl FnMut() -> Duration,
) -> String {
    let nanos = |time: Duration| time.as_nanos() as f64 / MESSAGES as f64;
    let (small, large) = (0..ROUNDS).map(|_| (nanos(small()), nanos(large()))).unzip();
    let (small, large) = (median(small), median(large));
    format!("| {name} | {small:.0} | {large:.0} | {:.2}x |", large / small)
}

fn grow(name: &str, small: Workload, large: Workload) -> String {
    let [mut small, mut large] = [small, large].map(|workload| Rig::<LaneqQueue>::new(&workload));
    row(name, || small.time(MESSAGES), || large.time(MESSAGES))
}

/// Times only the receives and acks, of messages that were sent beforehand.
fn receiver(subject: &LaneqQueue) -> impl FnMut() -> Duration {
    let mut producer = Producer::new(&STANDARD, 2);
    let burst = move |_| {
        (0..1000).for_each(|_| assert!(subject.send(producer.next_input())));
        let began = Instant::now();
        (0..1000).for_each(|_| _ = subject.ack(subject.receive().unwrap()));
        began.elapsed()
    };
    let mut bursts = (0..).map(burst);
    move || bursts.by_ref().take(MESSAGES as usize / 1000).sum()
}

fn beside_blocked_group() -> String {
    let [alone, beside] = [(); 2].map(|()| Rig::<LaneqQueue>::new(&STANDARD).subject);
    let queue = Queue::from(beside.0.clone());
    for _ in 0..10_000_000 {
        queue.send(Message::new(vec![0; STANDARD.body_bytes]).group("blocked")).unwrap();
    }
    queue.receive().unwrap().extend(Duration::from_secs(3600)).unwrap();
    row(
        "Receive and ack: alone, and beside a blocked group 10M deep",
        receiver(&alone),
        receiver(&beside),
    )
}

/// Both sides have the same number of keys, so that only the backlog differs.
fn waiting(waiting: u64) -> Workload {
    Workload { waiting, keys: 10_000_000, ..STANDARD }
}

fn groups(count: u32, waiting: u64) -> Workload {
    Workload { groups: Groups::Uniform(count), waiting, ..STANDARD }
}

pub const ROWS: [fn() -> String; 5] = [
    || grow("1M to 10M waiting", waiting(1_000_000), waiting(10_000_000)),
    || grow("100,000 to 1M groups", groups(100_000, 0), groups(1_000_000, 0)),
    || grow("The same, with 2M waiting", groups(100_000, 2_000_000), groups(1_000_000, 2_000_000)),
    || grow("2M to 20M keys", STANDARD, Workload { keys: 20_000_000, ..STANDARD }),
    beside_blocked_group,
];

pub fn report() {
    println!("| Nanoseconds a message, `Queue` | From | To | Ratio |\n|---|--:|--:|--:|");
    laneq_benches::report::print_rows("scaling", ROWS.len());
}
