//! Handlers and queues that never have to wait.

use futures_lite::future::poll_once;
use tokio::sync::Notify;
use tokio::task::coop::consume_budget;
use tokio::time::advance;

use crate::harness::*;

/// For 9 seconds it yields only when tokio makes it, as a loop over a full channel does.
fn never_idle(t: &Fixture, queue: &Queue) -> Worker {
    let log = t.log.clone();
    t.worker(queue, async move |_| {
        for _ in 0..9000 {
            poll_once(advance(millis(1))).await;
            consume_budget().await;
        }
        log.note("finished");
        Ok(())
    })
}

async fn the_time_limit_stops_a_handler_that_is_never_idle(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(1), "A1").await?;
    assert_eq!(finish(never_idle(t, &queue).time_limit(secs(2))).await?, "failed 1");
    assert_eq!(t.log.take(), "A1@0");
    Ok(())
}

async fn the_grace_period_stops_a_handler_that_is_never_idle(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1").await?;
    let report = never_idle(t, &queue).grace_period(secs(1)).run(t.at(1)).await?;
    assert_eq!((counts(report), t.log.take()), ("released 1".into(), "A1@0".into()));
    Ok(())
}

async fn a_backlog_of_instant_jobs_does_not_keep_a_shutdown_waiting(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "").await?;
    queue.send_batch(vec![message("A1"); 5000]).await?.all_ok().unwrap();
    let started = Arc::new(Notify::new());
    let shared = started.clone();
    let worker = Worker::new(queue.clone(), async move |_| {
        shared.notify_one();
        Ok(())
    });
    let report = worker.prefetch(5000).run(started.notified()).await?;
    assert!(report.succeeded == 1, "{report:?}");
    assert_eq!(queue.stats().await?.visible, 5000 - report.succeeded);
    Ok(())
}

cases! {
    the_time_limit_stops_a_handler_that_is_never_idle,
    the_grace_period_stops_a_handler_that_is_never_idle,
    a_backlog_of_instant_jobs_does_not_keep_a_shutdown_waiting,
}

/// The handlers keep both threads from the task that awaits the shutdown.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn handlers_that_block_start_no_job_after_the_shutdown() -> Outcome {
    let queue = Broker::memory().create_queue("jobs", QueueConfig::standard()).await?;
    queue.send_batch(vec![message("A1"); 200]).await?.all_ok().unwrap();
    let (both_running, stop) = (Arc::new(std::sync::Barrier::new(3)), Arc::new(Notify::new()));
    let (barrier, stopped) = (both_running.clone(), stop.clone().notified_owned());
    let worker = Worker::new(queue.clone(), async move |job: Job| {
        if job.sequence() <= 2 {
            barrier.wait();
            barrier.wait();
        }
        Ok(())
    });
    let run = start(worker.concurrency(2), stopped);
    both_running.wait();
    stop.notify_waiters();
    both_running.wait();
    assert_eq!((run.await?, queue.totals().await?.received), ("succeeded 2".into(), 2));
    Ok(())
}

/// Only a thread that is not in a handler can fire the timer.
#[tokio::test(start_paused = true)]
async fn a_timer_is_seen_between_two_slow_jobs() -> Outcome {
    let queue = Broker::memory().create_queue("jobs", QueueConfig::standard()).await?;
    queue.send_batch(vec![message("A1"); 200]).await?.all_ok().unwrap();
    let worker = Worker::new(queue, async |_| {
        poll_once(advance(millis(500))).await;
        Ok(())
    });
    assert_eq!(counts(worker.run(sleep(millis(1200))).await?), "succeeded 3");
    Ok(())
}
