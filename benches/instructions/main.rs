//! Counts the instructions for one message under callgrind, and fails if a count passes its budget.
//!
//! Each case runs with two numbers of messages, so that the difference leaves out start and end. It
//! includes making the message. The package is apart from `laneq-benches`, so that it builds
//! quickly.

use std::process::{Command, ExitCode};

use laneq::{Broker, Message, Queue, QueueConfig, Worker};

/// Each budget is 3% above the count on x86-64 Linux when it was set. Lower it after a gain.
const CASES: [(&str, u64); 4] =
    [("single", 2253), ("batch", 1778), ("worker", 4210), ("disk", 4141)];
const MESSAGES: u64 = 50_000;
const BATCH: u64 = 100;

/// Fresh 100-byte bodies, 1,000 groups and unique 36-byte IDs.
fn messages() -> impl Iterator<Item = Message> {
    let groups = Vec::from_iter((0..1000).map(|group| format!("account-{group}")));
    let mut id = "00000000-0000-4000-8000-000000000000".to_owned();
    (0..).map(move |number: usize| {
        id.truncate(33);
        id.extend([0, 6, 12].map(|shift| char::from(b'0' + (number >> shift) as u8 % 64)));
        Message::new(vec![b'.'; 100]).group(&groups[number * 7 % groups.len()]).dedup_id(&id)
    })
}

async fn run(case: &str, count: u64) -> laneq::Result<()> {
    let directory = tempfile::tempdir().unwrap();
    let broker = if case == "disk" { Broker::open(&directory).await? } else { Broker::memory() };
    let queue = broker.create_queue("bench", QueueConfig::fifo()).await?;
    let mut messages = messages().take(count as usize);
    match case {
        "single" => {
            for message in messages {
                queue.send(message).await?;
                queue.receive().await?.ack().await?;
            }
        }
        "batch" => {
            for _ in 0..count / BATCH {
                queue.send_batch(messages.by_ref().take(BATCH as usize)).await?.all_ok()?;
                queue.ack_batch(&queue.receive_batch(BATCH as usize).await?).await?.all_ok()?;
            }
            // A batch passes over a lane that the timer thread owns just then.
            while let Some(delivery) = queue.try_receive().await? {
                delivery.ack().await?;
            }
        }
        "worker" => {
            send_all(&queue, messages).await?;
            queue.close().await?;
            Worker::new(queue.clone(), async |_| Ok(()))
                .concurrency(16)
                .run_until_drained()
                .await?;
        }
        _ => send_all(&queue, messages).await?,
    }
    let totals = queue.totals().await?;
    assert_eq!((totals.sent, totals.acked), (count, if case == "disk" { 0 } else { count }));
    // Freeing the window and the backlog is no part of the count.
    std::mem::forget(broker);
    Ok(())
}

/// Each batch is one commit, so the count does not depend on how fast the disk is.
async fn send_all(queue: &Queue, mut messages: impl Iterator<Item = Message>) -> laneq::Result<()> {
    while !queue.send_batch(messages.by_ref().take(BATCH as usize)).await?.all_ok()?.is_empty() {}
    Ok(())
}

fn instructions(case: &str, count: u64) -> u64 {
    let output = Command::new("valgrind")
        .args(["--tool=callgrind", "--callgrind-out-file=/dev/null"])
        .arg(std::env::current_exe().unwrap())
        .args([case, &count.to_string()])
        .output()
        .expect("valgrind must be installed");
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{log}");
    let collected = log.lines().find_map(|line| line.split_once("Collected : "));
    collected.expect("callgrind prints its count").1.parse().unwrap()
}

fn main() -> ExitCode {
    if let [case, count] = &Vec::from_iter(std::env::args().skip(1))[..] {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        runtime.block_on(run(case, count.parse().unwrap())).unwrap();
        return ExitCode::SUCCESS;
    }
    println!("| Case | Instructions a message | Budget |\n|---|--:|--:|");
    let is_within = CASES.map(|(case, budget)| {
        let count =
            (instructions(case, 3 * MESSAGES) - instructions(case, MESSAGES)) / (2 * MESSAGES);
        println!("| {case} | {count} | {budget} |");
        count <= budget
    });
    if is_within.contains(&false) {
        eprintln!(
            "A count is over its budget. Profile that case with `valgrind --tool=callgrind`."
        );
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
