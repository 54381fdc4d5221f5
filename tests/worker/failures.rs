//! What a handler returns decides what happens to its message.

use crate::harness::*;

const HELD: Option<Blocked> = Some(Blocked::Held(HoldReason::Poison));

async fn an_error_is_retried_in_place_and_its_reason_is_kept(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1 A2 B1").await?;
    let worker = t.worker(&queue, async |job: Job| {
        if name(&job) == "A1" && job.last_error().is_none() {
            "twenty".parse::<u32>()?;
        }
        Ok(())
    });
    let run = start(worker, t.at(9));
    t.at(0.5).await;
    assert_eq!(blocked(&queue, "A").await?, Some(Blocked::BackingOff));
    assert_eq!(head(&queue, "A").await?.last_error.unwrap(), "invalid digit found in string");
    assert_eq!(run.await?, "succeeded 3, failed 1");
    assert_eq!(t.log.take(), "A1@0 B1@0 A1@1 A2@1");
    Ok(())
}

async fn a_panic_is_a_failure_and_the_worker_goes_on(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(2), "A1 B1 C1 D1 E1").await?;
    let worker = t.worker(&queue, |job: Job| {
        assert!(job.group() != "A", "before the future");
        async move {
            work(0).await?;
            match job.group() {
                "B" => panic!("in {}", name(&job)),
                "C" => std::panic::panic_any(7),
                "D" => fail_if(job.attempts() == 1).map_err(|_| panic!("once")),
                _ => Ok(()),
            }
        }
    });
    assert_eq!(finish(worker).await?, "succeeded 2, failed 7");
    assert_eq!(t.log.take(), "A1@0 B1@0 C1@0 D1@0 E1@0 A1@1 B1@1 C1@1 D1@1");
    for (group, text) in [("A", "before the future"), ("B", "in B1"), ("C", "with no message")] {
        let reason = head(&queue, group).await?.last_error.unwrap();
        assert_eq!(reason, format!("the handler panicked: {text}"));
    }
    Ok(())
}

async fn the_last_reason_travels_with_the_dead_letter(t: &Fixture) -> Outcome {
    let dead = t.other_queue("dead", fifo()).await?;
    let queue = t.queue(fifo().dead_letter_after(2, "dead"), "A1").await?;
    let worker = t.worker(&queue, async |job: Job| Err(format!("try {}", job.attempts()).into()));
    assert_eq!(finish(worker).await?, "failed 2");
    assert_eq!(dead.receive().await?.dead_letter().unwrap().reason.as_deref(), Some("try 2"));
    Ok(())
}

async fn a_given_delay_replaces_the_backoff_and_counts(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(3), "A1").await?;
    finish(t.worker(&queue, async |_| Err(Failure::new("429").after(secs(20))))).await?;
    assert_eq!(t.log.take(), "A1@0 A1@20 A1@40");
    assert_eq!(blocked(&queue, "A").await?, HELD);
    Ok(())
}

async fn an_uncounted_delay_costs_no_attempt(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(1), "A1").await?;
    let worker = t.worker(&queue, async |job: Job| {
        fail_if(job.receive_count() <= 3).map_err(|failure| failure.after(secs(20)).uncounted())
    });
    assert_eq!(finish(worker).await?, "succeeded 1, released 3");
    assert_eq!(t.log.take(), "A1@0 A1@20 A1@40 A1@60");
    Ok(())
}

async fn an_endless_delay_or_reason_does_not_stop_the_worker(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1").await?;
    let worker =
        t.worker(&queue, async |_| Err(Failure::new("é".repeat(9999)).after(Duration::MAX)));
    assert_eq!(counts(worker.run(t.at(600)).await?), "failed 1");
    assert_eq!(head(&queue, "A").await?.last_error.unwrap().len(), limits::REASON_BYTES);
    Ok(())
}

async fn reject_a1(job: Job) -> Handled {
    fail_if(name(&job) == "A1").map_err(|_| Failure::permanent("no such account"))
}

async fn a_permanent_failure_is_dead_lettered_at_once(t: &Fixture) -> Outcome {
    let dead = t.other_queue("dead", fifo()).await?;
    let queue = t.queue(fifo().dead_letter_after(5, "dead"), "A1 A2").await?;
    let worker = t.worker(&queue, reject_a1).prefetch(2);
    assert_eq!(finish(worker).await?, "succeeded 1, failed_permanently 1, released 1");
    assert_eq!(t.log.take(), "A1@0 A2@0");
    let letter = dead.receive().await?;
    assert_eq!(name(&letter), "A1");
    assert_eq!(letter.dead_letter().unwrap().reason.as_deref(), Some("no such account"));
    Ok(())
}

async fn a_permanent_failure_with_no_dead_letter_queue_holds_its_group(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1 A2 B1").await?;
    let report = t.worker(&queue, reject_a1).run(t.at(600)).await?;
    assert_eq!(counts(report), "succeeded 1, failed_permanently 1");
    assert_eq!(t.log.take(), "A1@0 B1@0");

    let queue = t.reopen().await?;
    assert_eq!(blocked(&queue, "A").await?, HELD);
    assert_eq!(head(&queue, "A").await?.last_error.unwrap(), "no such account");
    queue.resume_group("A").await?;
    assert_eq!(finish(t.taking(&queue, 0)).await?, "succeeded 2");
    Ok(())
}

async fn a_permanent_failure_holds_its_group_if_the_dead_letter_queue_is_gone(
    t: &Fixture,
) -> Outcome {
    t.other_queue("dead", fifo()).await?;
    let queue = t.queue(fifo().dead_letter_queue("dead"), "A1 A2 B1").await?;
    t.broker().delete_queue("dead").await?;
    assert_eq!(finish(t.worker(&queue, reject_a1)).await?, "succeeded 1, failed_permanently 1");
    assert_eq!(blocked(&queue, "A").await?, Some(Blocked::Held(HoldReason::DeadLetterQueueGone)));
    Ok(())
}

cases! {
    an_error_is_retried_in_place_and_its_reason_is_kept,
    a_panic_is_a_failure_and_the_worker_goes_on,
    the_last_reason_travels_with_the_dead_letter,
    a_given_delay_replaces_the_backoff_and_counts,
    an_uncounted_delay_costs_no_attempt,
    an_endless_delay_or_reason_does_not_stop_the_worker,
    a_permanent_failure_is_dead_lettered_at_once,
    a_permanent_failure_with_no_dead_letter_queue_holds_its_group,
    a_permanent_failure_holds_its_group_if_the_dead_letter_queue_is_gone,
}
