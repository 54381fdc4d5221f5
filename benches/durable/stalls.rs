//! The longest call on one queue, while a million messages or facts of another are worked on.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use laneq::blocking::{Broker, Queue, wait};
use laneq::{ClaimOutcome, FactConfig, ManualClock, Message, ReceiveOptions, Redrive};
use laneq_benches::subjects::roomy_config;

const COUNT: usize = 1_000_000;
const BATCH: usize = 1000;
const HOUR: Duration = Duration::from_secs(3600);
/// The measurement goes on for so long after the call, because compaction follows it.
const AFTERMATH: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
enum Contents {
    Groups(usize),
    History,
    Facts,
}

struct Scene {
    broker: Broker,
    large: Queue,
    clock: ManualClock,
}

type Case = (&'static str, Contents, fn(&Scene));

const FEW: Contents = Contents::Groups(1000);
const MANY: Contents = Contents::Groups(COUNT);

fn delete(it: &Scene) {
    it.broker.delete_queue("large").unwrap();
}

fn expire(it: &Scene) {
    it.clock.advance(2 * HOUR);
}

fn redrive(it: &Scene) {
    it.broker.create_queue("target", roomy_config()).unwrap();
    it.large.redrive(Redrive::all().to("target")).unwrap();
}

const CASES: [Case; 15] = [
    ("Nothing", FEW, |_| ()),
    ("Purge, 1 group", Contents::Groups(1), |it| _ = it.large.purge_group("0").unwrap()),
    ("Purge, 1M groups", MANY, |it| _ = it.large.purge().unwrap()),
    ("Deletion, 1,000 groups", FEW, delete),
    ("Deletion, 1M groups", MANY, delete),
    ("Retention, 1,000 groups", FEW, expire),
    ("Retention, 1M groups", MANY, expire),
    ("Redrive, 1,000 groups", FEW, redrive),
    ("Redrive, 1M groups", MANY, redrive),
    ("A new delay and window, 1M groups", MANY, |it| {
        it.large.update_config(|config| config.delay(HOUR).dedup_window(HOUR)).unwrap();
    }),
    ("Turning the history off", Contents::History, |it| {
        it.large.reconfigure(roomy_config()).unwrap()
    }),
    ("Expiry of the history", Contents::History, expire),
    ("Deletion of facts", Contents::Facts, |it| {
        wait(it.broker.as_ref().delete_fact_store("facts")).unwrap();
    }),
    ("A shorter retention of facts", Contents::Facts, |it| {
        it.clock.advance(HOUR / 2);
        let config = FactConfig::new().retention(HOUR / 4);
        wait(it.broker.as_ref().create_fact_store("facts", config)).unwrap();
    }),
    ("Expiry of facts", Contents::Facts, expire),
];

fn fill(broker: &Broker, contents: Contents) {
    let queue = broker.create_queue("large", roomy_config().retention(HOUR).keep_history(HOUR));
    let (queue, run) = (queue.unwrap(), ReceiveOptions::new().leading_run());
    let groups = match contents {
        Contents::Groups(groups) => groups,
        Contents::History => BATCH,
        Contents::Facts => return fill_facts(broker),
    };
    for first in (0..COUNT).step_by(BATCH) {
        let message = |number: usize| {
            let message = Message::new(vec![0; 100]).group((number % groups).to_string());
            message.dedup_id(number.to_string())
        };
        queue.send_batch((first..first + BATCH).map(message)).unwrap().all_ok().unwrap();
        if matches!(contents, Contents::History) {
            let batch = queue.receive_batch_with(BATCH, run.clone()).unwrap();
            queue.ack_batch(batch).unwrap().all_ok().unwrap();
        }
    }
}

fn fill_facts(broker: &Broker) {
    let facts = wait(broker.as_ref().create_fact_store("facts", FactConfig::new().retention(HOUR)));
    let (facts, runtime) = (facts.unwrap(), tokio::runtime::Builder::new_current_thread().build());
    let complete = |first: usize| {
        let facts = facts.clone();
        async move {
            for key in (first..COUNT).step_by(BATCH) {
                let claimed = facts.claim(key.to_string(), HOUR).await.unwrap();
                let ClaimOutcome::Claimed(claim) = claimed else { panic!("{claimed:?}") };
                claim.complete("result").await.unwrap();
            }
        }
    };
    let tasks =
        async { tokio::task::JoinSet::from_iter((0..BATCH).map(complete)).join_all().await };
    runtime.unwrap().block_on(tasks);
}

/// The longest send, receive or ack until `is_over`.
fn probe(queue: &Queue, is_over: &AtomicBool) -> Duration {
    let (mut longest, mut last) = (Duration::ZERO, Instant::now());
    let mut lap = || longest = longest.max(std::mem::replace(&mut last, Instant::now()).elapsed());
    while !is_over.load(Relaxed) {
        queue.send(Message::new("probe").group("probe")).unwrap();
        lap();
        let delivery = queue.receive().unwrap();
        lap();
        delivery.ack().unwrap();
        lap();
    }
    longest
}

pub fn measure(number: usize) -> String {
    let ((name, contents, work), directory) = (CASES[number], crate::scratch());
    let (clock, is_over) = (ManualClock::new(), AtomicBool::new(false));
    let broker =
        Broker::from(wait(laneq::Broker::builder().clock(&clock).open(&directory)).unwrap());
    fill(&broker, contents);
    let other = broker.create_queue("other", roomy_config().visibility_timeout(None)).unwrap();
    let scene = Scene { large: broker.queue("large").unwrap(), broker, clock };
    thread::scope(|scope| {
        let (prober, began) = (scope.spawn(|| probe(&other, &is_over)), Instant::now());
        work(&scene);
        let took = began.elapsed().as_secs_f64();
        thread::sleep(AFTERMATH);
        is_over.store(true, Relaxed);
        format!("| {name} | {took:.1} s | {} ms |", prober.join().unwrap().as_millis())
    })
}

pub fn report() {
    println!("| On a million | Takes | Longest call on another queue |\n|---|--:|--:|");
    laneq_benches::report::print_rows("stalls", CASES.len());
}
