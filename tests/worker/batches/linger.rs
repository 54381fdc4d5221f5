//! A batch that is not full waits for more.

use crate::harness::*;

async fn send_at(t: &Fixture, queue: &Queue, sends: &[(u32, &str)]) -> Outcome {
    for &(time, names) in sends {
        t.at(time).await;
        put(queue, names).await?;
    }
    Ok(())
}

async fn heads_wait_until_the_oldest_is_that_old_or_the_batch_is_full(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "").await?;
    let run = start(t.batches_taking(&queue, 3, 0).linger(secs(5)).concurrency(4), t.at(30));
    send_at(t, &queue, &[(1, "A1"), (4, "B1"), (10, "C1"), (11, "D1"), (12, "E1")]).await?;
    assert_eq!(run.await?, "succeeded 5");
    assert_eq!(t.log.take(), "[A1 B1]@6 [C1 D1 E1]@12");
    Ok(())
}

async fn a_short_run_waits_at_no_cost_and_keeps_no_other_waiting(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(1), "").await?;
    let worker = t.batch_worker(&queue, 3, async |jobs: Vec<Job>| {
        fail_if(jobs.iter().any(|job| job.attempts() != 1))
    });
    let run = start(worker.one_group().linger(secs(5)), t.at(30));
    t.at(1).await;
    put(&queue, "A1").await?;
    t.at(2).await;
    queue.send_batch(["B1", "B2", "B3"].map(message)).await?.all_ok()?;
    send_at(t, &queue, &[(4, "A2")]).await?;
    assert_eq!(run.await?, "succeeded 5, released 1");
    assert_eq!(t.log.take(), "[B1 B2 B3]@2 [A1 A2]@6");
    Ok(())
}

async fn a_backlog_does_not_wait(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1 A2 B1 B2").await?;
    t.at(5).await;
    let run = start(t.batches_taking(&queue, 9, 0).linger(secs(5)), t.at(10));
    assert_eq!(run.await?, "succeeded 4");
    assert_eq!(t.log.take(), "[A1 B1]@5 [A2 B2]@5");

    put(&queue, "A3 A4").await?;
    t.at(15).await;
    assert_eq!(
        finish(t.batches_taking(&queue, 9, 0).one_group().linger(secs(5))).await?,
        "succeeded 2"
    );
    assert_eq!(t.log.take(), "[A3 A4]@15");
    Ok(())
}

async fn the_queues_delay_does_not_use_it_up(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().delay(secs(10)), "A1").await?;
    let run = start(t.batches_taking(&queue, 9, 0).linger(secs(5)), t.at(30));
    send_at(t, &queue, &[(3, "B1")]).await?;
    assert_eq!(run.await?, "succeeded 2");
    assert_eq!(t.log.take(), "[A1 B1]@15");
    Ok(())
}

/// Sends 200 messages to `groups` groups in turn, about 10 ms apart. Returns the mean batch.
async fn mean_batch(log: &Log, queue: &Queue, worker: Worker, groups: u32) -> Result<f64> {
    let run = start(worker.concurrency(4), log.at(5));
    let mut random = fastrand::Rng::with_seed(7);
    for number in 0..200 {
        sleep(millis(random.u64(1..20))).await;
        queue.send(Message::new("x").group((number % groups).to_string())).await?;
    }
    assert!(run.await?.starts_with("succeeded 200"));
    Ok(200.0 / log.take_entries().len() as f64)
}

async fn batches_are_large_on_a_live_stream(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "").await?;
    let mean = async |shape: fn(Worker) -> Worker, groups| {
        let log = Log::new();
        let worker = shape(log.batch_worker(&queue, 20, async |_| Ok(())));
        mean_batch(&log, &queue, worker, groups).await
    };
    assert_eq!(mean(|worker| worker, 200).await?, 1.0);
    assert_eq!(mean(|worker| worker.linger(millis(500)), 200).await?, 20.0);
    let of_runs = mean(|worker| worker.one_group().linger(millis(500)), 2).await?;
    assert!(of_runs >= 16.0, "{of_runs}");
    Ok(())
}

cases! {
    heads_wait_until_the_oldest_is_that_old_or_the_batch_is_full,
    a_short_run_waits_at_no_cost_and_keeps_no_other_waiting,
    a_backlog_does_not_wait,
    the_queues_delay_does_not_use_it_up,
    batches_are_large_on_a_live_stream,
}
