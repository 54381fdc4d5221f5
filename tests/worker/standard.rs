//! A standard queue has no order, and lets a late receipt act on its message.

use futures_lite::future::poll_once;
use tokio::time::advance;

use crate::harness::*;

fn standard() -> QueueConfig {
    QueueConfig::standard().visibility_timeout(secs(3))
}

async fn messages_of_one_group_run_side_by_side_and_are_extended(t: &Fixture) -> Outcome {
    let queue = t.queue(standard(), "A1 A1 A1").await?;
    assert_eq!(finish(t.taking(&queue, 10).concurrency(4).prefetch(4)).await?, "succeeded 3");
    assert_eq!(t.log.take(), "A1@0 A1@0 A1@0");
    Ok(())
}

async fn a_failure_delays_only_its_own_message(t: &Fixture) -> Outcome {
    let dead = t.other_queue("dead", standard()).await?;
    let queue = t.queue(standard().dead_letter_after(3, "dead"), "A1 A2").await?;
    let worker = t.worker(&queue, async |job: Job| fail_if(name(&job) == "A1"));
    assert_eq!(finish(worker).await?, "succeeded 1, failed 3");
    assert_eq!(t.log.take(), "A1@0 A2@0 A1@1 A1@3");
    assert_eq!(contents(&dead).await?, "A1");
    Ok(())
}

async fn facts_drop_the_repeats_that_it_has_no_window_for(t: &Fixture) -> Outcome {
    let queue = t.queue(standard(), "A1 A1 B1").await?;
    let worker = t.taking(&queue, 5).facts_by(t.facts().await?, |job| Ok(name(job).to_owned()));
    let report = worker.concurrency(3).run_until_empty().await?;
    assert_eq!((report.succeeded, report.skipped), (2, 1));
    assert_eq!(t.log.take(), "A1@0 B1@0");
    Ok(())
}

async fn a_stalled_job_leaves_the_next_holders_lease_alone(t: &Fixture) -> Outcome {
    // It fails before the next extension is due, or after it.
    for seconds_after_stall in [None, Some(2)] {
        let queue = t.queue(standard(), "A1").await?;
        let (same, log) = (queue.clone(), Log::new());
        let worker = log.worker(&queue, async move |_| {
            // The clock moves at the first poll, and so far no other task has had a turn.
            poll_once(advance(secs(4))).await;
            let for_long = ReceiveOptions::new().visibility_timeout(secs(600));
            assert!(blocking::wait(same.receive_with(for_long.wait(secs(0))))?.is_some());
            if let Some(seconds) = seconds_after_stall {
                work(seconds).await?;
            }
            fail_if(true)
        });
        assert_eq!(counts(worker.run(log.at(60)).await?), "lost 1");
        assert_eq!(queue.stats().await?.in_flight, 1);
        queue.purge().await?;
    }
    Ok(())
}

cases! {
    messages_of_one_group_run_side_by_side_and_are_extended,
    a_failure_delays_only_its_own_message,
    facts_drop_the_repeats_that_it_has_no_window_for,
    a_stalled_job_leaves_the_next_holders_lease_alone,
}
