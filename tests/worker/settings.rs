//! Bad settings are refused before anything is received.

use crate::harness::*;

async fn each_bad_setting_is_named(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1").await?;
    let foreign = Broker::memory().create_fact_store("done", FactConfig::new()).await?;
    let worker = || t.taking(&queue, 0);
    let batches = |size| t.batches_taking(&queue, size, 0);
    let standard = t.other_queue("standard", QueueConfig::standard()).await?;
    let refused = [
        ("batch size", batches(0)),
        ("batch size", batches(limits::WORKER_BATCH + 1)),
        ("linger", batches(2).linger(Duration::MAX)),
        ("linger", worker().linger(secs(1))),
        ("one_group", worker().one_group()),
        ("one_group", t.batches_taking(&standard, 2, 0).one_group()),
        ("prefetch", batches(2).prefetch(2)),
        ("concurrency", worker().concurrency(0)),
        ("concurrency", worker().concurrency(limits::WORKER_CONCURRENCY + 1)),
        ("prefetch", worker().prefetch(0)),
        ("prefetch", worker().prefetch(limits::WORKER_PREFETCH + 1)),
        ("visibility_timeout", worker().visibility_timeout(millis(9))),
        ("visibility_timeout", worker().visibility_timeout(Duration::MAX)),
        ("time_limit", worker().time_limit(Duration::ZERO)),
        ("time_limit", worker().time_limit(Duration::MAX)),
        ("grace_period", worker().grace_period(Duration::MAX)),
        ("backoff", worker().backoff(Backoff::new(secs(2), secs(1)))),
        ("backoff", worker().backoff(Backoff::new(secs(1), Duration::MAX))),
        ("fact store", worker().facts(foreign)),
    ];
    for (setting, worker) in refused {
        let error = finish(worker).await.unwrap_err();
        assert!(matches!(error, Error::Invalid { field, .. } if field == setting), "{error}");
    }
    assert_eq!(queue.totals().await?.received, 0);
    Ok(())
}

async fn the_longest_durations_are_accepted(t: &Fixture) -> Outcome {
    let (queue, long) = (t.queue(fifo(), "A1 B1").await?, limits::DURATION);
    let worker = t.worker(&queue, async |job: Job| work(15).await.and(fail_if(job.group() == "B")));
    let worker = worker.visibility_timeout(long).time_limit(long).grace_period(long);
    let worker = worker.backoff(Backoff::new(long, long)).facts(t.facts().await?);
    assert_eq!(counts(worker.run(t.at(20)).await?), "succeeded 1, failed 1");
    Ok(())
}

async fn the_limits_of_a_batch_are_accepted_and_named(t: &Fixture) -> Outcome {
    let (queue, most) = (t.queue(fifo(), "A1").await?, limits::WORKER_BATCH);
    let error = finish(t.batches_taking(&queue, most + 1, 0)).await.unwrap_err();
    assert_eq!(error.to_string(), "invalid batch size: 10001; use 1 to 10000");
    let longest = || t.batches_taking(&queue, most, 0).linger(limits::DURATION);
    assert_eq!(counts(longest().run(t.at(5)).await?), "released 1");
    assert_eq!(counts(longest().one_group().run(t.at(9)).await?), "released 1");
    Ok(())
}

async fn a_queue_whose_leases_are_too_short_needs_the_workers_own(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().visibility_timeout(Duration::ZERO), "A1").await?;
    let error = finish(t.taking(&queue, 1)).await.unwrap_err();
    assert!(error.to_string().contains("Worker::visibility_timeout"), "{error}");
    assert_eq!(finish(t.taking(&queue, 1).visibility_timeout(secs(5))).await?, "succeeded 1");
    Ok(())
}

#[test]
fn running_outside_a_runtime_is_an_error() {
    let queue = blocking::wait(Broker::memory().create_queue("jobs", fifo())).unwrap();
    let error = blocking::wait(finish(Worker::new(queue, async |_| Ok(())))).unwrap_err();
    assert!(error.to_string().contains("tokio runtime"), "{error}");
}

cases! {
    each_bad_setting_is_named,
    the_longest_durations_are_accepted,
    the_limits_of_a_batch_are_accepted_and_named,
    a_queue_whose_leases_are_too_short_needs_the_workers_own,
}
