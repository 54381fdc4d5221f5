//! How a worker with batches ends.

use crate::harness::*;

/// Checks that the queue gives exactly these messages at once, each as its first attempt.
async fn assert_ready_and_uncharged(queue: &Queue, names: &str) -> Outcome {
    let at_once = ReceiveOptions::new().leading_run().wait(Duration::ZERO);
    let mut ready = queue.receive_batch_with(99, at_once).await?;
    ready.sort_by_key(|delivery| delivery.group().to_owned());
    assert_eq!(Vec::from_iter(ready.iter().map(|delivery| name(delivery))).join(" "), names);
    for run in ready.chunk_by(|one, next| one.group() == next.group()) {
        assert_eq!(run[0].attempts(), 1, "{run:?}");
    }
    queue.ack_batch(&ready).await?.all_ok().map(drop)
}

async fn heads_that_linger_are_given_back_at_once(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1 B1").await?;
    let worker = t.batches_taking(&queue, 3, 0).linger(secs(60)).concurrency(2);
    assert_eq!(counts(worker.run(t.at(5)).await?), "released 2");
    assert_eq!((t.log.take(), t.log.elapsed()), (String::new(), secs(5)));
    assert_ready_and_uncharged(&queue, "A1 B1").await
}

async fn a_run_that_lingers_is_ready_when_its_linger_ends(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1 A2").await?;
    let worker = t.batches_taking(&queue, 3, 0).one_group().linger(secs(60));
    assert_eq!(counts(worker.run(t.at(5)).await?), "released 2");
    assert_eq!((t.log.take(), t.log.elapsed()), (String::new(), secs(5)));
    t.at(61).await;
    assert_ready_and_uncharged(&queue, "A1 A2").await
}

async fn mid_bisection_the_running_half_finishes_and_no_other_starts(t: &Fixture) -> Outcome {
    for (names, left, is_run) in [("A1 B1 C1 D1", "C1 D1", false), ("A1 A2 A3 A4", "A3 A4", true)] {
        let (queue, log) = (t.queue(fifo(), names).await?, Log::new());
        let worker = log.batch_worker(&queue, 4, async |jobs: Vec<Job>| {
            work(2).await.and(fail_if(jobs.len() > 2))
        });
        let worker = if is_run { worker.one_group() } else { worker };
        assert_eq!(counts(worker.run(log.at(3)).await?), "succeeded 2, released 2");
        assert_eq!((log.take_entries().len(), log.elapsed()), (2, secs(4)));
        assert_ready_and_uncharged(&queue, left).await?;
    }
    Ok(())
}

async fn a_batch_that_fails_or_outlasts_the_grace_period_costs_nothing(t: &Fixture) -> Outcome {
    for (names, is_run) in [("A1 B1 C1", false), ("A1 A2 A3", true)] {
        for seconds in [2, 99] {
            let (queue, log) = (t.queue(fifo(), names).await?, Log::new());
            let worker =
                log.batch_worker(&queue, 3, async move |_| work(seconds).await.and(fail_if(true)));
            let worker = if is_run { worker.one_group() } else { worker };
            assert_eq!(counts(worker.grace_period(secs(5)).run(log.at(1)).await?), "released 3");
            assert_eq!(log.take(), format!("[{names}]@0"));
            assert_ready_and_uncharged(&queue, names).await?;
        }
    }
    Ok(())
}

async fn dropping_the_worker_loses_no_message_and_tells_its_jobs(t: &Fixture) -> Outcome {
    let config = fifo().visibility_timeout(secs(3));
    let (queue, log) = (t.queue(config, "A1 B1 C1 D1 E1").await?, t.log.clone());
    let worker = t.batch_worker(&queue, 4, async move |jobs: Vec<Job>| {
        fail_if(jobs.len() > 2)?;
        for job in jobs {
            tokio::spawn(log.clone().note_loss(job));
        }
        pending().await
    });
    // Two messages are running, two are the other half, and one lingers in the second slot.
    let run = worker.linger(secs(60)).concurrency(2).run(never());
    assert!(tokio::time::timeout(millis(5500), run).await.is_err());
    t.at(9).await;
    assert_eq!(t.log.take(), "[A1 B1 C1 D1]@0 [A1 B1]@0 lost@5.5 lost@5.5");
    assert_eq!(finish(t.batches_taking(&queue, 9, 0)).await?, "succeeded 5");
    Ok(())
}

async fn a_closed_queue_is_drained_after_the_linger(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1 A2 B1").await?;
    queue.close().await?;
    let worker = t.batches_taking(&queue, 9, 0).linger(secs(5)).concurrency(2);
    assert_eq!(counts(worker.run_until_drained().await?), "succeeded 3");
    assert_eq!(t.log.take(), "[A1 B1]@5 [A2]@5");
    Ok(())
}

async fn deleting_the_queue_ends_the_worker_with_that_error(t: &Fixture) -> Outcome {
    // The batch is lingering, or running.
    for size in [3, 2] {
        let (queue, log) = (t.queue(fifo(), "A1 B1").await?, Log::new());
        let run = start(t.batches_taking(&queue, size, 2).linger(secs(9)), never());
        log.at(1).await;
        t.broker().delete_queue("jobs").await?;
        let ended = run.await;
        assert!(matches!(ended, Err(Error::QueueDeleted)), "{ended:?}");
    }
    Ok(())
}

cases! {
    heads_that_linger_are_given_back_at_once,
    a_run_that_lingers_is_ready_when_its_linger_ends,
    mid_bisection_the_running_half_finishes_and_no_other_starts,
    a_batch_that_fails_or_outlasts_the_grace_period_costs_nothing,
    dropping_the_worker_loses_no_message_and_tells_its_jobs,
    a_closed_queue_is_drained_after_the_linger,
    deleting_the_queue_ends_the_worker_with_that_error,
}
