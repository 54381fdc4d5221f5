//! Workers on real threads and the real clock, which come and go while handlers fail and stall.
//!
//! Nothing here depends on speed: on a slow machine more leases are lost, and the result is the same.

use std::collections::BTreeMap;

use fastrand::Rng;
use tempfile::TempDir;
use tokio::task::{JoinSet, yield_now};
use tokio::time::timeout;

use crate::harness::*;

const GROUPS: u32 = 40;
const DEPTH: u32 = 25;

/// Copies a message to `out`, if nothing goes wrong.
async fn unreliable(job: Job, queue: Queue, out: Queue) -> Handled {
    job.send_on_ack(&out, Message::new(job.body().clone()).group(job.group()));
    match Rng::with_seed(job.sequence() << 16 | u64::from(job.receive_count())).u32(..100) {
        0..10 => return Err(Failure::new("broken")),
        10..12 => std::panic::resume_unwind(Box::new("quietly")),
        12..15 => _ = queue.revoke_lease(job.group()).await?,
        15 => pending().await,
        16..22 => sleep(millis(25)).await,
        _ => yield_now().await,
    }
    Ok(())
}

/// Runs one worker after another. Some are shut down, and some are dropped.
async fn come_and_go(seed: u64, queue: Queue, out: Queue, facts: FactStore) -> Outcome {
    let mut rng = Rng::with_seed(seed);
    while queue.stats().await?.messages() > 0 {
        let queues = (queue.clone(), out.clone());
        let worker = Worker::new(queue.clone(), |job| unreliable(job, queues.0, queues.1))
            .facts(facts.clone())
            .concurrency(rng.usize(1..12))
            .prefetch(rng.usize(1..5))
            .backoff(Backoff::new(millis(1), millis(5)).seed(seed))
            .time_limit(millis(200))
            .grace_period(millis(rng.u64(..20)));
        let run = worker.run(sleep(millis(rng.u64(10..150))));
        if let Ok(report) = timeout(millis(rng.u64(50..600)), run).await {
            report?;
        }
    }
    Ok(())
}

async fn each_message_is_forwarded_once_and_in_order(broker: Broker) -> Outcome {
    let config = fifo().dedup_window(Duration::ZERO).visibility_timeout(millis(60));
    let queue = broker.create_queue("jobs", config).await?;
    let out = broker.create_queue("out", fifo()).await?;
    let facts = broker.create_fact_store("done", FactConfig::new()).await?;
    for n in 0..DEPTH {
        let message = |group: u32| {
            Message::new(n.to_string()).group(group.to_string()).dedup_id(format!("{group}/{n}"))
        };
        let repeats = (0..GROUPS).filter(|group| (group + n).is_multiple_of(4));
        queue.send_batch((0..GROUPS).chain(repeats).map(message)).await?.all_ok().unwrap();
    }

    let crews = (0..3).map(|seed| come_and_go(seed, queue.clone(), out.clone(), facts.clone()));
    let ended = timeout(secs(120), JoinSet::from_iter(crews).join_all()).await.expect("it hangs");
    ended.into_iter().collect::<Outcome>()?;

    let mut forwarded = BTreeMap::<u32, Vec<u32>>::new();
    let runs = ReceiveOptions::new().leading_run().wait(Duration::ZERO);
    for copy in out.receive_batch_with(100_000, runs).await? {
        let group = forwarded.entry(copy.group().parse().unwrap()).or_default();
        group.push(name(&copy).parse().unwrap());
    }
    assert_eq!(forwarded, (0..GROUPS).map(|group| (group, Vec::from_iter(0..DEPTH))).collect());
    let stats = facts.stats().await?;
    let claims = stats.in_progress + stats.unfinished;
    assert_eq!((stats.completed, claims), ((GROUPS * DEPTH).into(), 0));
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn in_memory() -> Outcome {
    each_message_is_forwarded_once_and_in_order(Broker::memory()).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn on_disk() -> Outcome {
    let directory = TempDir::new().unwrap();
    // With a sync before each reply, a slow disk would let no lease this short be used in time.
    let broker = Broker::builder().sync_every(secs(60)).open(&directory).await?;
    each_message_is_forwarded_once_and_in_order(broker).await
}
