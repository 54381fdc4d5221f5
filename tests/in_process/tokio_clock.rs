//! `TokioClock`, under tokio's paused time.

use laneq::{Broker, Error, Queue, QueueConfig, Result, TokioClock};
use tokio::time::{Instant, advance, sleep};

use crate::support::{message, secs};

async fn queue() -> Result<Queue> {
    let broker = Broker::builder().clock(TokioClock::current()?).memory();
    broker.create_queue("jobs", QueueConfig::fifo()).await
}

#[tokio::test(start_paused = true)]
async fn waits_skip_ahead_to_the_end_of_a_delay_a_lease_and_a_timeout() -> Result<()> {
    let (queue, start) = (queue().await?, Instant::now());
    queue.send(message("A1").delay(secs(86_400))).await?;
    drop(queue.receive().await?);
    assert_eq!(start.elapsed(), secs(86_400));
    queue.receive().await?.ack().await?;
    assert_eq!(start.elapsed(), secs(86_430));
    assert!(queue.receive_timeout(secs(20)).await?.is_none());
    assert_eq!(start.elapsed(), secs(86_450));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn what_is_due_can_be_received_straight_after_an_advance() -> Result<()> {
    let queue = queue().await?;
    queue.send(message("A1")).await?;
    drop(queue.receive().await?);
    advance(secs(29)).await;
    assert!(queue.try_receive().await?.is_none());
    advance(secs(1)).await;
    assert_eq!(queue.try_receive().await?.unwrap().receive_count(), 2);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_window_follows_paused_time_even_from_a_plain_thread() -> Result<()> {
    let queue = laneq::blocking::Queue::from(queue().await?);
    let is_duplicate = || {
        let send = || queue.send(message("A1").dedup_id("x")).unwrap().is_duplicate();
        std::thread::scope(|scope| scope.spawn(send).join().unwrap())
    };
    assert!(!is_duplicate());
    sleep(secs(299)).await;
    assert!(is_duplicate());
    sleep(secs(1)).await;
    assert!(!is_duplicate());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_timer_task_ends_with_the_last_handle() -> Result<()> {
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    let queue = queue().await?;
    queue.send(message("A1").delay(secs(3600))).await?;
    sleep(secs(1)).await;
    assert_eq!(tasks(), 1);
    drop(queue);
    sleep(secs(1)).await;
    assert_eq!(tasks(), 0);
    Ok(())
}

#[test]
fn outside_a_runtime_it_is_an_error() {
    assert!(matches!(TokioClock::current(), Err(Error::System { .. })));
}

#[tokio::test(start_paused = true)]
async fn an_idle_queue_sets_no_timers() -> Result<()> {
    let queue = queue().await?;
    queue.pause_group("P").await?;
    queue
        .send_batch([message("A1").dedup_id("x"), message("B1"), message("P1")])
        .await?
        .all_ok()?;
    queue.receive().await?.ack().await?;
    sleep(secs(3600)).await;
    // Under paused time the runtime parks once for each timer that it skips ahead to.
    let parks = || tokio::runtime::Handle::current().metrics().worker_park_count(0);
    let before = parks();
    sleep(secs(86_400)).await;
    assert!((1..10).contains(&(parks() - before)), "{} wake-ups in a day", parks() - before);
    Ok(())
}

/// The timer task never gets to run here, as a timer thread may not under heavy load.
#[tokio::test(start_paused = true)]
async fn senders_take_over_timers_that_have_fallen_behind() -> Result<()> {
    let queue = queue().await?;
    queue.send(message("A1")).await?;
    drop(queue.receive().await?);
    // The first poll moves the clock, and only the second would yield.
    futures_lite::future::poll_once(advance(secs(60))).await;
    assert_eq!(queue.totals().await?.leases_expired, 0);
    queue.send_batch(vec![message("B1"); 32]).await?.all_ok()?;
    assert_eq!(queue.totals().await?.leases_expired, 1);
    Ok(())
}
