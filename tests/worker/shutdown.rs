//! Stopping a worker, politely or by dropping it.

use tokio::sync::Barrier;
use tokio::time::timeout;

use crate::harness::*;

async fn running_handlers_finish_and_nothing_new_starts(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().visibility_timeout(secs(1)), "A1 A2 B1 C1").await?;
    let report = t.taking(&queue, 10).concurrency(2).run(t.at(1)).await?;
    assert_eq!((counts(report), t.log.elapsed()), ("succeeded 2".into(), secs(10)));
    assert_eq!(contents(&queue).await?, "A2 C1");
    assert_eq!(queue.totals().await?.received, 2);
    Ok(())
}

async fn a_message_that_arrives_with_the_shutdown_does_not_start(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "").await?;
    let shutdown = async {
        t.at(1).await;
        // One poll is enough to enqueue it, and the worker's tasks get no turn in between.
        futures_lite::future::poll_once(queue.send(message("A1"))).await
    };
    assert_eq!(counts(t.taking(&queue, 10).concurrency(2).run(shutdown).await?), "");
    assert_eq!(head(&queue, "A").await?.receive_count, 0);
    Ok(())
}

async fn a_worker_whose_shutdown_has_come_already_starts_nothing(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1").await?;
    assert_eq!(counts(t.taking(&queue, 0).concurrency(2).run(async {}).await?), "");
    assert_eq!(head(&queue, "A").await?.receive_count, 0);
    Ok(())
}

async fn prefetched_messages_are_released_at_once_and_at_no_cost(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(1), "A1 A2 A3").await?;
    let run = start(t.taking(&queue, 10).prefetch(3), t.at(1));
    t.at(1.001).await;
    assert_eq!(queue.stats().await?.in_flight, 1);
    assert!(queue.try_receive().await?.is_none(), "A2 must still wait for A1");
    assert_eq!(run.await?, "succeeded 1, released 2");
    let next = queue.try_receive().await?.unwrap();
    assert_eq!((name(&next), next.attempts()), ("A2", 1));
    Ok(())
}

async fn the_grace_period_is_30_seconds_and_its_end_costs_no_attempt(t: &Fixture) -> Outcome {
    let (queue, log) = (t.queue(fifo().hold_after(1), "A1").await?, t.log.clone());
    let worker = t.worker(&queue, move |job| {
        tokio::spawn(log.note_loss(job));
        pending()
    });
    assert_eq!(counts(worker.run(t.at(1)).await?), "released 1");
    assert_eq!(t.log.take(), "A1@0 lost@31");
    assert_eq!(queue.try_receive().await?.unwrap().attempts(), 1);
    Ok(())
}

async fn within_the_grace_period_each_outcome_is_settled(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1 B1 C1").await?;
    let worker = t.worker(&queue, async |job: Job| {
        work(if job.group() == "C" { 7 } else { 5 }).await.and(fail_if(job.group() == "B"))
    });
    let report = worker.concurrency(3).grace_period(secs(5)).run(t.at(1)).await?;
    assert_eq!(counts(report), "succeeded 1, failed 1, released 1");
    assert_eq!(t.log.elapsed(), secs(6));
    assert_eq!(contents(&queue).await?, "B1 C1");
    Ok(())
}

async fn w5_a_shutdown_loses_no_ack(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "").await?;
    let messages = (0..100).map(|group| Message::new("x").group(group.to_string()));
    queue.send_batch(messages).await?.all_ok().unwrap();
    let finish_line = Arc::new(Barrier::new(101));
    let shared = finish_line.clone();
    let worker = t.worker(&queue, async move |_| {
        shared.wait().await;
        Ok(())
    });
    let report = worker.concurrency(100).grace_period(secs(0)).run(finish_line.wait()).await?;
    assert_eq!(counts(report), "succeeded 100");
    assert_eq!(t.reopen().await?.stats().await?.messages(), 0);
    Ok(())
}

async fn dropping_the_run_drops_the_handlers_and_lets_the_leases_run_out(t: &Fixture) -> Outcome {
    let (queue, log) = (t.queue(fifo(), "A1 A2").await?, t.log.clone());
    let worker = t.worker(&queue, async move |job| {
        tokio::spawn(log.clone().note_loss(job));
        work(2).await.map(|()| log.note("finished"))
    });
    let run = worker.prefetch(2).visibility_timeout(secs(6)).run(never());
    assert!(timeout(secs(1), run).await.is_err());
    assert_eq!(finish(t.taking(&queue, 0)).await?, "succeeded 2");
    assert_eq!(t.log.take(), "A1@0 lost@1 A1@6 A2@6");
    Ok(())
}

async fn a_worker_that_has_returned_keeps_nothing_of_its_handler(t: &Fixture) -> Outcome {
    let (queue, owned) = (t.queue(fifo().visibility_timeout(secs(3)), "A1").await?, Arc::new(()));
    let shared = owned.clone();
    // It ends just as its lease is due to be extended.
    let worker = t.worker(&queue, async move |_| work(2).await.map(|()| drop(shared)));
    worker.concurrency(4).run(t.at(1)).await?;
    assert_eq!(Arc::strong_count(&owned), 1);
    Ok(())
}

cases! {
    running_handlers_finish_and_nothing_new_starts,
    prefetched_messages_are_released_at_once_and_at_no_cost,
    the_grace_period_is_30_seconds_and_its_end_costs_no_attempt,
    within_the_grace_period_each_outcome_is_settled,
    a_worker_whose_shutdown_has_come_already_starts_nothing,
    w5_a_shutdown_loses_no_ack,
    dropping_the_run_drops_the_handlers_and_lets_the_leases_run_out,
    a_worker_that_has_returned_keeps_nothing_of_its_handler,
    => not on PostgreSQL:
    #[why = "one poll is not enough to enqueue a message"]
    a_message_that_arrives_with_the_shutdown_does_not_start,
}
