//! Memory, as the bytes requested from a counting allocator. `compare` and `worker` run this.

use std::alloc::System;
use std::time::Duration;

use laneq::blocking::{Broker, Queue, wait};
use laneq::{Bytes, ClaimOutcome, FactConfig, ManualClock, Message};
use laneq_benches::subjects::{LaneqLanes, LaneqQueue, Plain, Subject, roomy_config};
use laneq_benches::{Input, Workload};
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const BODY_BYTES: usize = 100;
const ID_BYTES: usize = 36;

fn allocated() -> f64 {
    let stats = ALLOCATOR.stats();
    stats.bytes_allocated as f64 - stats.bytes_deallocated as f64
}

fn body() -> Bytes {
    vec![0; BODY_BYTES].into()
}

fn send<S: Subject>(subject: &S, group: u64, id: u64, id_bytes: usize) {
    let (group, id) = (format!("group-{group:06}"), format!("{id:0id_bytes$}"));
    assert!(subject.send(Input { group: &group, id: Some(&id), body: body() }));
}

/// Tables and deques double, so a cost is the worst seen while `count` goes from 1M to 2M.
fn worst_cost(mut add: impl FnMut(u64) -> f64) -> f64 {
    let costs = (1..=2_000_000).map(|count| add(count) / count as f64);
    costs.skip(1_000_000).fold(0.0, f64::max)
}

fn per_key<S: Subject>(id_bytes: usize) -> f64 {
    let (before, subject) = (allocated(), S::new(&Workload::STANDARD));
    worst_cost(|number| {
        send(&subject, number % 1000, number, id_bytes);
        subject.ack(subject.receive().unwrap());
        allocated() - before
    })
}

/// What a waiting message costs beyond its body and ID, in `groups` groups. No key is kept.
fn per_message<S: Subject>(groups: u64, kept_id_bytes: usize) -> f64 {
    let (before, subject) =
        (allocated(), S::new(&Workload { window: Duration::ZERO, ..Workload::STANDARD }));
    let cost = worst_cost(|number| {
        send(&subject, number % groups, number, ID_BYTES);
        allocated() - before
    });
    cost - (BODY_BYTES + kept_id_bytes) as f64
}

fn row<S: Subject>(kept_id_bytes: usize) {
    let (short_key, long_key) = (per_key::<S>(ID_BYTES), per_key::<S>(1000));
    let message = per_message::<S>(1000, kept_id_bytes);
    let group = per_message::<S>(u64::MAX, kept_id_bytes) - message;
    println!("| {} | {short_key:.0} | {long_key:.0} | {message:.0} | {group:.0} |", S::NAME);
}

/// Bytes above the start: at the peak, and once all has drained and the window has passed.
fn one_off_groups() -> (f64, f64) {
    let clock = ManualClock::new();
    let broker = Broker::from(laneq::Broker::builder().clock(&clock).memory());
    let queue: Queue = broker.create_queue("one-off", roomy_config()).unwrap();
    let start = allocated();
    for number in 0..10_000_000 {
        let name = format!("{number:036}");
        queue.send(Message::new(body()).group(&name).dedup_id(&name)).unwrap();
    }
    let peak = allocated() - start;
    while let Some(delivery) = queue.try_receive().unwrap() {
        delivery.ack().unwrap();
    }
    clock.advance(roomy_config().get_dedup_window() + Duration::from_secs(2));
    (peak, allocated() - start)
}

/// Bytes for a queue that is new, and for one that has passed a message and then been idle.
fn per_empty_queue() -> (f64, f64) {
    const QUEUES: u32 = 50_000;
    let clock = ManualClock::new();
    let broker = Broker::from(laneq::Broker::builder().clock(&clock).memory());
    let before = allocated();
    let each = || (allocated() - before) / f64::from(QUEUES);
    (0..QUEUES).for_each(|n| drop(broker.create_queue(n.to_string(), roomy_config()).unwrap()));
    let new = each();
    for queue in broker.list_queues().unwrap() {
        queue.send(Message::new(body()).group("group").dedup_id("id")).unwrap();
        queue.receive().unwrap().ack().unwrap();
    }
    clock.advance(2 * roomy_config().get_dedup_window());
    (new, each())
}

fn per_fact(key_bytes: usize, result_bytes: usize) -> f64 {
    let before = allocated();
    let facts = wait(laneq::Broker::memory().create_fact_store("done", FactConfig::new())).unwrap();
    worst_cost(|number| {
        let outcome = wait(facts.claim(format!("{number:0key_bytes$}"), Duration::from_secs(30)));
        let Ok(ClaimOutcome::Claimed(claim)) = outcome else { panic!("{outcome:?}") };
        wait(claim.complete(vec![0; result_bytes])).unwrap();
        allocated() - before
    })
}

fn facts() {
    println!("| Key | Result | Bytes for a completed fact |\n|--:|--:|--:|");
    for (key, result) in [(ID_BYTES, 0), (1000, 0), (ID_BYTES, 100)] {
        println!("| {key} | {result} | {:.0} |", per_fact(key, result));
    }
}

fn main() {
    if std::env::args().any(|argument| argument == "facts") { facts() } else { queues() }
}

fn queues() {
    println!("| Bytes | A key, 36-byte ID | A key, 1,000-byte ID | A waiting message | A group |");
    println!("|---|--:|--:|--:|--:|");
    row::<LaneqQueue>(ID_BYTES);
    row::<LaneqLanes>(0);
    row::<Plain>(0);
    let (new, used) = per_empty_queue();
    println!("\nAn empty queue takes {new:.0} bytes when new, and {used:.0} after one message.");
    let (peak, after) = one_off_groups();
    println!(
        "\n10M one-off groups take {:.0} MB. Drained, with the window past, {:.2} MB is left.",
        peak / 1e6,
        after / 1e6
    );
}
