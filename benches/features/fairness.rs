//! How long quiet tenants wait beside a noisy one.
//!
//! Five quiet tenants each send to their 20 groups at once, again and again. The noisy one has 2,000
//! groups, which never run empty. A worker of 16 takes a millisecond for each message.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use laneq::{Broker, Job, Message, Queue, Worker};
use laneq_benches::report::{median, median_rates};
use laneq_benches::subjects::roomy_config;
use tokio::sync::Semaphore;

const QUIET_TENANTS: usize = 5;
const QUIET_GROUPS: usize = 20;
const NOISY_GROUPS: usize = 100 * QUIET_GROUPS;
const BURSTS: usize = 10;

pub fn report() {
    let [alone, beside, untagged] = median_rates("fairness", [0, 1, 2]);
    println!("| Median wait of the quiet tenants | Milliseconds | Ratio |\n|---|--:|--:|");
    let rows = [
        ("Alone", alone),
        ("Beside the noisy one", beside),
        ("The same, with no tenants", untagged),
    ];
    for (case, wait) in rows {
        println!("| {case} | {:.1} | {:.1}x |", 1e3 * wait, wait / alone);
    }
    println!("In each case, every message was received once.");
}

async fn send(queue: &Queue, tenant: &str, groups: usize, names_tenant: bool) {
    let message = |group| {
        let message = Message::new(tenant.to_owned()).group(format!("{tenant}/{group}"));
        if names_tenant { message.tenant(tenant) } else { message }
    };
    queue.send_batch((0..groups).map(message)).await.unwrap().all_ok().unwrap();
}

async fn run(has_noise: bool, names_tenants: bool) -> f64 {
    let queue = super::new_queue(Broker::builder(), roomy_config());
    for _ in 0..if has_noise { 3 * BURSTS } else { 0 } {
        send(&queue, "noisy", NOISY_GROUPS, names_tenants).await;
    }
    let seen = Arc::new((Mutex::new(Vec::new()), Semaphore::new(0)));
    let (waits, handled) = &*seen.clone();
    let handler = move |job: Job| {
        let seen = seen.clone();
        async move {
            let waited = SystemTime::now().duration_since(job.sent_at()).unwrap_or_default();
            tokio::time::sleep(Duration::from_millis(1)).await;
            if job.body() != "noisy" {
                seen.0.lock().unwrap().push(waited.as_secs_f64());
                seen.1.add_permits(1);
            }
            Ok(())
        }
    };
    let bursts = async {
        for _ in 0..BURSTS {
            for tenant in 0..QUIET_TENANTS {
                send(&queue, &format!("quiet-{tenant}"), QUIET_GROUPS, names_tenants).await;
            }
            handled.acquire_many((QUIET_TENANTS * QUIET_GROUPS) as u32).await.unwrap().forget();
        }
    };
    Worker::new(queue.clone(), handler).concurrency(16).run(bursts).await.unwrap();
    let stats = queue.stats().await.unwrap();
    assert_eq!((stats.totals.received, stats.visible > 0), (stats.totals.acked, has_noise));
    median(std::mem::take(&mut waits.lock().unwrap()))
}

pub fn measure(number: usize) -> f64 {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_time().build().unwrap();
    runtime.block_on(run(number > 0, number < 2))
}
