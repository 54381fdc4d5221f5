//! The waits between attempts.

use std::collections::BTreeSet;

use crate::harness::*;

const DEFAULT_SECONDS: [u64; 11] = [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300];

/// The first `count` waits of a message that always fails, on a new queue.
async fn waits(t: &Fixture, backoff: Option<Backoff>, count: u32) -> Result<Vec<Duration>> {
    let (queue, log) = (t.queue(fifo().hold_after(count + 1), "A1").await?, t.log.clone());
    let worker = Worker::new(queue, async move |_| {
        log.note("start");
        fail_if(true)
    });
    finish(backoff.into_iter().fold(worker, Worker::backoff)).await?;
    t.broker().delete_queue("jobs").await?;
    Ok(t.log.take_entries().windows(2).map(|pair| pair[1].0 - pair[0].0).collect())
}

async fn the_waits_double_from_1_second_to_5_minutes(t: &Fixture) -> Outcome {
    let exact = Backoff::default().without_jitter();
    assert_eq!(waits(t, Some(exact), 11).await?, DEFAULT_SECONDS.map(secs));
    Ok(())
}

async fn the_bounds_can_be_set_and_hold_for_any_number_of_failures(t: &Fixture) -> Outcome {
    let waits = waits(t, Some(Backoff::new(millis(30), millis(100)).without_jitter()), 80).await?;
    assert_eq!(waits, [vec![millis(30), millis(60)], vec![millis(100); 78]].concat());
    Ok(())
}

async fn waits_that_begin_at_zero_grow_too(t: &Fixture) -> Outcome {
    let waits = waits(t, Some(Backoff::new(Duration::ZERO, millis(6)).without_jitter()), 6).await?;
    assert_eq!(waits, [0, 1, 2, 4, 6, 6].map(millis));
    Ok(())
}

async fn an_uncounted_failure_is_released_and_keeps_the_last_real_error(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1").await?;
    let worker = t.worker(&queue, async |job: Job| match job.receive_count() {
        1 => Err(Failure::new("no such account")),
        _ => Err(Failure::new("throttled").uncounted()),
    });
    assert_eq!(counts(worker.run(t.at(4)).await?), "failed 1, released 2");
    assert_eq!(head(&queue, "A").await?.last_error.as_deref(), Some("no such account"));
    Ok(())
}

async fn by_default_jitter_moves_each_wait_by_a_quarter_within_the_bounds(t: &Fixture) -> Outcome {
    let (waits, exact) = (waits(t, None, 11).await?, DEFAULT_SECONDS.map(secs));
    assert_eq!(waits.len(), exact.len());
    assert_ne!(waits, exact);
    for (wait, exact) in waits.into_iter().zip(exact) {
        let allowed = (exact * 3 / 4).max(secs(1))..=(exact * 5 / 4).min(secs(300));
        assert!(allowed.contains(&wait), "{wait:?} is not in {allowed:?}");
    }
    Ok(())
}

async fn a_seed_repeats_the_jitter(t: &Fixture) -> Outcome {
    let seeded = async |seed| waits(t, Some(Backoff::default().seed(seed)), 5).await;
    assert_eq!(seeded(7).await?, seeded(7).await?);
    assert_ne!(seeded(7).await?, seeded(8).await?);
    Ok(())
}

async fn messages_that_fail_together_come_back_apart(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(2), "A1 B1 C1 D1 E1 F1").await?;
    let backoff = Backoff::new(secs(60), secs(600)).seed(1);
    finish(t.worker(&queue, async |_| fail_if(true)).backoff(backoff)).await?;
    let times = BTreeSet::from_iter(t.log.take_entries().into_iter().map(|(time, _)| time));
    assert_eq!(times.len(), 1 + 6, "{times:?}");
    Ok(())
}

async fn uncounted_failures_back_off_too(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(1), "A1").await?;
    let worker = t.worker(&queue, async |_| Err(Failure::new("the database is down").uncounted()));
    worker.run(t.at(20)).await?;
    assert_eq!(t.log.take(), "A1@0 A1@1 A1@3 A1@7 A1@15");
    Ok(())
}

async fn a_new_worker_goes_on_where_the_backoff_was(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1").await?;
    t.worker(&queue, async |_| fail_if(true)).run(t.at(4)).await?;
    t.worker(&t.reopen().await?, async |_| fail_if(true)).run(t.at(20)).await?;
    let starts = Vec::from_iter(t.log.take_entries().into_iter().map(|(time, _)| time));
    assert_eq!(starts, [0, 1, 3, 7, 15].map(secs));
    Ok(())
}

cases! {
    the_waits_double_from_1_second_to_5_minutes,
    the_bounds_can_be_set_and_hold_for_any_number_of_failures,
    by_default_jitter_moves_each_wait_by_a_quarter_within_the_bounds,
    messages_that_fail_together_come_back_apart,
    waits_that_begin_at_zero_grow_too,
    an_uncounted_failure_is_released_and_keeps_the_last_real_error,
    uncounted_failures_back_off_too,
    a_new_worker_goes_on_where_the_backoff_was,
    => not on PostgreSQL:
    #[why = "jitter follows sequence numbers, which do not start again in a new queue"]
    a_seed_repeats_the_jitter,
}
