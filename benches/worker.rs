//! Prints the tables of `docs/performance.md` for the worker and the fact store.

use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use laneq::{Broker, FactConfig, Queue, Worker};
use laneq_benches::report::{self, median_rates};
use laneq_benches::subjects::{message, roomy_config};
use laneq_benches::{Producer, Workload};
use tokio::task::JoinSet;
use tokio::time::sleep;

const SECTIONS: [(&str, fn()); 5] =
    [("no-op", no_op), ("batch", batch), ("live", live), ("sleeping", sleeping), ("facts", facts)];

const MESSAGES: u64 = 1 << 20;
const CONCURRENCIES: [usize; 3] = [1, 2, 64];
const BATCH: usize = 100;
const SLEEPERS: usize = 256;
const WORK: Duration = Duration::from_millis(1);

fn no_op() {
    println!("| Tasks | Hand-written loop | Worker | Worker with facts |\n|--:|--:|--:|--:|");
    for (case, tasks) in CONCURRENCIES.iter().enumerate() {
        let [by_hand, rates @ ..] = median_rates("no-op", [0, 1, 2].map(|i| 3 * case + i));
        let cell = |rate: f64| format!("{:.2} ({:.0}%)", rate / 1e6, 100.0 * rate / by_hand);
        println!("| {tasks} | {:.2} | {} |", by_hand / 1e6, rates.map(cell).join(" | "));
    }
}

fn batch() {
    println!("| Tasks | Worker | Batches of {BATCH} heads | Batches of {BATCH} from one group |");
    println!("|--:|--:|--:|--:|");
    for (case, tasks) in CONCURRENCIES.iter().enumerate() {
        let [single, rates @ ..] = median_rates("batch", [0, 1, 2].map(|i| 3 * case + i));
        let cell = |rate: f64| format!("{:.2} ({:.1}x)", rate / 1e6, rate / single);
        println!("| {tasks} | {:.2} | {} |", single / 1e6, rates.map(cell).join(" | "));
    }
}

fn live() {
    let [rate] = median_rates("live", [0]);
    println!("A producer task and a worker of 16 pass {:.2}M messages a second.", rate / 1e6);
}

fn sleeping() {
    let [bare, worker] = median_rates("sleeping", [0, 1]);
    println!(
        "| Sleeps of 1 ms a second | {SLEEPERS} bare tasks | Worker | Ratio |\n|---|--:|--:|--:|"
    );
    println!("| | {bare:.0} | {worker:.0} | {:.0}% |", 100.0 * worker / bare);
}

/// Another executable, so that the counting allocator slows nothing that is timed.
fn facts() {
    assert!(Command::new(env!("CARGO_BIN_EXE_memory")).arg("facts").status().unwrap().success());
}

fn measure(section: &str, number: usize) -> String {
    let run = async {
        // The broker is leaked, so that no subject pays to free the window.
        let broker = Box::leak(Box::new(Broker::memory()));
        let queue = broker.create_queue("bench", roomy_config()).await.unwrap();
        if section != "live" {
            fill_and_close(queue.clone()).await;
        }
        let began = Instant::now();
        let done = match (section, number % 3) {
            ("live", _) => {
                queue.update_config(|config| config.max_backlog_bytes(4 << 20)).await.unwrap();
                tokio::spawn(fill_and_close(queue.clone()));
                drain(Worker::new(queue, async |_| Ok(())).concurrency(16)).await
            }
            ("no-op", 0) => by_hand(queue, CONCURRENCIES[number / 3]).await,
            ("no-op", subject) => {
                let facts = queue.broker().create_fact_store("done", FactConfig::new()).await;
                let worker = Worker::new(queue, async |_| Ok(()));
                let worker = if subject == 2 { worker.facts(facts.unwrap()) } else { worker };
                drain(worker.concurrency(CONCURRENCIES[number / 3])).await
            }
            ("batch", subject) => {
                let worker = match subject {
                    0 => Worker::new(queue, async |_| Ok(())),
                    1 => Worker::batch(queue, BATCH, async |_| Ok(())),
                    _ => Worker::batch(queue, BATCH, async |_| Ok(())).one_group(),
                };
                drain(worker.concurrency(CONCURRENCIES[number / 3])).await
            }
            (_, 0) => bare_sleepers().await,
            _ => {
                let handler = async |_| {
                    sleep(WORK).await;
                    Ok(())
                };
                drain(Worker::new(queue, handler).concurrency(SLEEPERS)).await
            }
        };
        assert_eq!(done, MESSAGES);
        MESSAGES as f64 / began.elapsed().as_secs_f64()
    };
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_time().build().unwrap();
    runtime.block_on(run).to_string()
}

async fn fill_and_close(queue: Queue) {
    let mut producer = Producer::new(&Workload::STANDARD, 0);
    for _ in 0..MESSAGES {
        queue.send_wait(message(producer.next_input())).await.unwrap();
    }
    queue.close().await.unwrap();
}

async fn by_hand(queue: Queue, tasks: usize) -> u64 {
    let consume = |queue: Queue| async move {
        let mut acked = 0;
        while let Ok(delivery) = queue.receive().await {
            delivery.ack().await.unwrap();
            acked += 1;
        }
        acked
    };
    JoinSet::from_iter(vec![queue; tasks].into_iter().map(consume)).join_all().await.iter().sum()
}

async fn bare_sleepers() -> u64 {
    let share = MESSAGES / SLEEPERS as u64;
    let sleeper = |_| async move {
        for _ in 0..share {
            sleep(WORK).await;
        }
        share
    };
    JoinSet::from_iter((0..SLEEPERS).map(sleeper)).join_all().await.iter().sum()
}

async fn drain(worker: Worker) -> u64 {
    worker.run_until_drained().await.unwrap().succeeded
}

fn main() -> ExitCode {
    report::main(&SECTIONS, measure)
}
