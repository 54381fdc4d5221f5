//! Groups run in parallel, each in order, and a failure costs the later messages nothing.

use crate::harness::*;

async fn groups_run_in_parallel_and_each_in_order(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1 A2 A3 B1 B2 C1").await?;
    assert_eq!(finish(t.taking(&queue, 2).concurrency(8)).await?, "succeeded 6");
    assert_eq!(t.log.take(), "A1@0 B1@0 C1@0 A2@2 B2@2 A3@4");
    assert_eq!(queue.totals().await?.acked, 6);
    Ok(())
}

async fn no_more_are_leased_than_can_run(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1 B1 C1 D1 E1").await?;
    let run = start(t.taking(&queue, 2).concurrency(2), t.at(9));
    t.at(1).await;
    assert_eq!(queue.stats().await?.in_flight, 2);
    run.await?;
    assert_eq!(t.log.take(), "A1@0 B1@0 C1@2 D1@2 E1@4");
    Ok(())
}

async fn by_default_one_runs_at_a_time_and_groups_take_turns(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1 A2 B1 B2").await?;
    finish(t.taking(&queue, 1)).await?;
    assert_eq!(t.log.take(), "A1@0 B1@1 A2@2 B2@3");
    Ok(())
}

async fn an_idle_worker_starts_a_message_as_it_is_sent(t: &Fixture) -> Outcome {
    async fn handle(_: Job) -> Handled {
        Ok(())
    }
    let queue = t.queue(fifo(), "").await?;
    let run = start(t.worker(&queue, handle), t.at(99));
    t.at(41.5).await;
    put(&queue, "A1").await?;
    assert_eq!(run.await?, "succeeded 1");
    assert_eq!(t.log.take(), "A1@41.5");
    Ok(())
}

async fn prefetching_keeps_no_other_group_from_a_free_handler(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1 A2 A3 B1").await?;
    finish(t.taking(&queue, 1).concurrency(2).prefetch(10)).await?;
    assert_eq!(t.log.take(), "A1@0 B1@0 A2@1 A3@2");
    Ok(())
}

async fn w1_a_failure_stops_its_prefetched_group_and_no_other(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().visibility_timeout(secs(3)), "A1 A2 B1").await?;
    let worker = t.worker(&queue, async |job: Job| match (name(&job), job.attempts()) {
        ("A1", 1) => work(2).await.and(Err(Failure::new("broken").after(secs(20)))),
        _ => work(4).await,
    });
    let run = start(worker.concurrency(2).prefetch(2), t.at(60));
    for (time, in_flight) in [(1.5, 3), (2.5, 1), (4.5, 0), (21.5, 0)] {
        t.at(time).await;
        assert_eq!(queue.stats().await?.in_flight, in_flight, "at {time} s");
    }
    assert_eq!(run.await?, "succeeded 3, failed 1, released 1");
    assert_eq!(t.log.take(), "A1@0 B1@0 A1@22 A2@26");
    Ok(())
}

async fn w2_only_the_failing_message_is_charged(t: &Fixture) -> Outcome {
    let dead = t.other_queue("dead", fifo()).await?;
    for count_every_receive in [false, true] {
        let config = fifo().dead_letter_after(3, "dead").count_every_receive(count_every_receive);
        let (queue, log) = (t.queue(config, "A1 A2").await?, Log::new());
        let worker =
            log.worker(&queue, async |job: Job| fail_if(name(&job) == "A1" || job.attempts() < 3));
        assert_eq!(finish(worker.prefetch(2)).await?, "succeeded 1, failed 5, released 3");
        assert_eq!(log.take(), "A1@0 A1@1 A1@3 A2@3 A2@4 A2@6");
        assert_eq!(contents(&dead).await?, "A1");
        dead.purge().await?;
    }
    Ok(())
}

async fn a_prefetched_message_counts_its_own_attempts(t: &Fixture) -> Outcome {
    for count_every_receive in [false, true] {
        let config = fifo().hold_after(2).count_every_receive(count_every_receive);
        let (queue, log) = (t.queue(config, "A1 A2 A3").await?, Log::new());
        let notes = log.clone();
        let worker = log.worker(&queue, async move |job: Job| {
            notes.note(format!("attempt{}", job.attempts()));
            fail_if(name(&job) == "A2")
        });
        assert_eq!(finish(worker.prefetch(3)).await?, "succeeded 1, failed 2, released 2");
        assert_eq!(log.take(), "A1@0 A2@0 attempt1@0 attempt1@0 A2@1 attempt2@1");
        queue.purge().await?;
    }
    Ok(())
}

cases! {
    groups_run_in_parallel_and_each_in_order,
    no_more_are_leased_than_can_run,
    by_default_one_runs_at_a_time_and_groups_take_turns,
    an_idle_worker_starts_a_message_as_it_is_sent,
    prefetching_keeps_no_other_group_from_a_free_handler,
    w1_a_failure_stops_its_prefetched_group_and_no_other,
    w2_only_the_failing_message_is_charged,
    a_prefetched_message_counts_its_own_attempts,
}
