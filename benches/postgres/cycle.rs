//! Send, receive and ack with 32 callers, for seconds and for minutes.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use laneq::{Broker, Queue};
use laneq_benches::report::median;
use laneq_benches::subjects::{message, roomy_config};
use laneq_benches::{Producer, Workload};
use tokio::task::JoinSet;

use crate::bare::{self, Bare};
use crate::cluster::proxy::Proxy;
use crate::cluster::{Cluster, new_schema};

const CALLERS: usize = 32;
const WARM_UP: Duration = Duration::from_secs(1);
const RUN: Duration = Duration::from_secs(4);
const ROUNDS: usize = 3;

#[derive(Clone, Copy)]
enum Subject {
    Bare,
    /// This many brokers share out the callers and the connections.
    Laneq(usize),
}

const SUBJECTS: [(&str, Subject); 4] = [
    ("Bare table", Subject::Bare),
    ("laneq, one broker", Subject::Laneq(1)),
    ("laneq, 4 brokers", Subject::Laneq(4)),
    ("laneq, a broker for each caller", Subject::Laneq(CALLERS)),
];

enum Caller {
    Bare(Bare),
    Laneq(Queue),
}

impl Caller {
    async fn all(server: &Cluster, url: &str, subject: Subject) -> Vec<Self> {
        let (schema, mut callers) = (new_schema(), Vec::new());
        let Subject::Laneq(brokers) = subject else {
            server.sql(&bare::table_in(&schema));
            for _ in 0..CALLERS {
                callers.push(Self::Bare(Bare::connect(url, &schema).await));
            }
            return callers;
        };
        for _ in 0..brokers {
            let builder = Broker::builder().schema(&schema).connections(CALLERS / brokers);
            let broker = builder.connect(url).await.unwrap();
            let queue = broker.create_queue("bench", roomy_config()).await.unwrap();
            callers.extend((0..CALLERS / brokers).map(|_| Self::Laneq(queue.clone())));
        }
        callers
    }

    /// Sends `batch` messages, and receives and acks as many.
    async fn step(&self, producer: &mut Producer, batch: usize) {
        let messages = Vec::from_iter((0..batch).map(|_| message(producer.next_input())));
        let mut left = batch;
        match self {
            Self::Bare(bare) => {
                bare.send(&Vec::from_iter(messages.iter().map(|one| &one.body()[..]))).await;
                while left > 0 {
                    left -= bare.take(left).await;
                }
            }
            Self::Laneq(queue) => {
                let sent = queue.send_batch(messages).await.unwrap().all_ok().unwrap();
                assert!(sent.iter().all(|sent| !sent.is_duplicate()));
                while left > 0 {
                    let received = queue.receive_batch(left).await.unwrap();
                    left -= queue.ack_batch(received).await.unwrap().all_ok().unwrap().len();
                }
            }
        }
    }
}

/// Messages a second, in each of `periods` that follow a warm-up.
async fn rates(
    server: &Cluster,
    url: &str,
    subject: Subject,
    batch: usize,
    periods: &[Duration],
) -> Vec<f64> {
    server.sql("CHECKPOINT");
    let (done, mut tasks) = (Arc::new(AtomicU64::new(0)), JoinSet::new());
    for (number, caller) in (0..).zip(Caller::all(server, url, subject).await) {
        let (mut producer, done) = (Producer::new(&Workload::STANDARD, number), done.clone());
        tasks.spawn(async move {
            loop {
                caller.step(&mut producer, batch).await;
                done.fetch_add(batch as u64, Relaxed);
            }
        });
    }
    tokio::time::sleep(WARM_UP).await;
    let mut rates = Vec::new();
    for &period in periods {
        let (began, before) = (Instant::now(), done.load(Relaxed));
        tokio::time::sleep(period).await;
        rates.push((done.load(Relaxed) - before) as f64 / began.elapsed().as_secs_f64());
    }
    assert!(tasks.try_join_next().is_none(), "a caller has failed");
    tasks.shutdown().await;
    rates
}

pub fn report() {
    crate::on_a_new_server(async |server| print_table(server, &server.url()).await);
}

pub fn report_delayed() {
    crate::on_a_new_server(async |server| {
        let proxy = Proxy::with_delay(server.port, Duration::from_millis(1));
        print_table(server, &proxy.url()).await;
    });
}

async fn print_table(server: &Cluster, url: &str) {
    let mut runs = vec![[Vec::new(), Vec::new()]; SUBJECTS.len()];
    for _ in 0..ROUNDS {
        for (column, batch) in [1, 10].into_iter().enumerate() {
            for (row, &(_, subject)) in SUBJECTS.iter().enumerate() {
                runs[row][column].extend(rates(server, url, subject, batch, &[RUN]).await);
            }
        }
    }
    let medians = Vec::from_iter(runs.into_iter().map(|cases| cases.map(median)));
    println!("| Messages/s, {CALLERS} callers | Singly | In batches of 10 |\n|---|--:|--:|");
    for ((name, _), rates) in SUBJECTS.iter().zip(&medians) {
        let cell = |i: usize| format!("{:.0} ({:.0}%)", rates[i], 100.0 * rates[i] / medians[0][i]);
        println!("| {name} | {} | {} |", cell(0), cell(1));
    }
}

/// Twice the deduplication window, so that keys expire as fast as they come for half of it.
pub fn report_soak() {
    crate::on_a_new_server(async |server| {
        let rates =
            rates(server, &server.url(), Subject::Laneq(1), 1, &[Duration::from_secs(60); 10])
                .await;
        let row = |cells: Vec<String>| cells.join(" | ");
        println!("| Minute | {} |", row((1..=10).map(|minute| minute.to_string()).collect()));
        println!("|---|{}", "--:|".repeat(10));
        println!(
            "| Messages/s | {} |",
            row(rates.iter().map(|rate| format!("{rate:.0}")).collect())
        );
    });
}
