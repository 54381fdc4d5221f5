//! Loops that always find work must let other tasks run.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Waker};

use futures_lite::future::block_on;
use laneq::{Broker, Lanes, Queue, QueueConfig, ReceiveOptions, Result};

use crate::support::{Flag, message, secs};

const MESSAGES: usize = 2000;

async fn full_queue() -> Result<Queue> {
    let queue = Broker::memory().create_queue("jobs", QueueConfig::standard()).await?;
    queue.send_batch(vec![message("A1"); 10 * MESSAGES]).await?.all_ok()?;
    Ok(queue)
}

#[track_caller]
fn assert_yields(mut step: impl AsyncFnMut() -> Result<()>) -> impl Future<Output = ()> {
    let (caller, other_has_run) = (std::panic::Location::caller(), Arc::<AtomicBool>::default());
    async move {
        let flag = other_has_run.clone();
        tokio::spawn(async move { flag.store(true, SeqCst) });
        for _ in 0..MESSAGES / 10 {
            step().await.unwrap();
        }
        assert!(other_has_run.load(SeqCst), "the loop at {caller} never yielded");
    }
}

#[tokio::test]
async fn each_call_that_can_wait_uses_the_budget() -> Result<()> {
    let (queue, lanes) = (full_queue().await?, Lanes::new());
    let (mut stream, options) = (queue.stream(), ReceiveOptions::new);
    assert_yields(async || queue.receive().await.map(drop)).await;
    assert_yields(async || queue.receive_timeout(secs(1)).await.map(drop)).await;
    assert_yields(async || queue.receive_batch(2).await.map(drop)).await;
    assert_yields(async || queue.receive_batch_within(2, options(), |_| true).await.map(drop))
        .await;
    assert_yields(async || queue.ready().await).await;
    assert_yields(async || stream.next().await.unwrap().map(drop)).await;
    assert_yields(async || Ok(queue.send_wait(message("A1")).await.map(drop)?)).await;
    assert_yields(async || Ok(lanes.send_wait_async("A", None, 1).await.map(drop)?)).await;
    assert_yields(async || lanes.receive_async().await?.ack()).await;
    Ok(())
}

#[tokio::test]
async fn a_receive_that_is_dropped_as_it_yields_has_leased_nothing() -> Result<()> {
    let queue = full_queue().await?;
    let mut received = 0;
    while futures_lite::future::poll_once(queue.receive()).await.is_some() {
        received += 1;
    }
    assert_eq!(queue.totals().await?.received, received);
    Ok(())
}

/// Nothing refills the task's budget while it is blocked.
#[tokio::test]
async fn another_executor_inside_a_tokio_task_is_not_stopped_by_the_budget() -> Result<()> {
    let queue = full_queue().await?;
    let drain = async move { (0..MESSAGES).try_for_each(|_| block_on(queue.receive()).map(drop)) };
    tokio::spawn(drain).await.unwrap()
}

#[tokio::test]
async fn polling_an_idle_stream_again_and_again_wakes_nobody() -> Result<()> {
    let queue = Broker::memory().create_queue("jobs", QueueConfig::fifo()).await?;
    let (mut stream, woken) = (queue.stream(), Arc::<Flag>::default());
    let waker = Waker::from(woken.clone());
    for _ in 0..MESSAGES {
        assert!(std::pin::pin!(stream.next()).poll(&mut Context::from_waker(&waker)).is_pending());
    }
    assert!(!woken.is_set());
    Ok(())
}
