//! Messages that a handler sends in one commit with its ack.

use crate::harness::*;

/// Copies each message to `target`.
fn forwarding(t: &Fixture, queue: &Queue, target: &Queue) -> Worker {
    let target = target.clone();
    t.worker(queue, async move |job: Job| {
        job.send_on_ack(&target, message(name(&job)));
        Ok(())
    })
}

/// It holds `X1`, and has room for no more.
async fn full_queue(t: &Fixture) -> Result<Queue> {
    let queue = t.other_queue("out", fifo().max_backlog_bytes(SIZE).max_group_bytes(SIZE)).await?;
    put(&queue, "X1").await.map(|()| queue)
}

async fn they_are_sent_once_and_only_with_the_ack(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1 A2").await?;
    let targets = [t.other_queue("left", fifo()).await?, t.other_queue("right", fifo()).await?];
    let shared = targets.clone();
    let worker = t.worker(&queue, async move |job: Job| {
        shared.iter().for_each(|target| job.send_on_ack(target, message(name(&job))));
        work(1).await.and(fail_if(job.attempts() == 1))
    });
    let run = start(worker, t.at(9));
    for (time, expected) in [(2.5, ""), (3.5, "A1"), (8.0, "A1 A2")] {
        t.at(time).await;
        assert_eq!([contents(&targets[0]).await?, contents(&targets[1]).await?], [expected; 2]);
    }
    assert_eq!(run.await?, "succeeded 2, failed 2");
    Ok(())
}

async fn none_is_sent_if_the_lease_was_lost(t: &Fixture) -> Outcome {
    let (queue, out) = (t.queue(fifo(), "A1").await?, t.other_queue("out", fifo()).await?);
    let (same, target) = (queue.clone(), out.clone());
    let worker = t.worker(&queue, async move |job: Job| {
        job.send_on_ack(&target, message(&format!("X{}", job.receive_count())));
        if job.receive_count() == 1 {
            same.revoke_lease("A").await?;
        }
        Ok(())
    });
    assert_eq!(finish(worker).await?, "succeeded 1, lost 1");
    assert_eq!(contents(&out).await?, "X2");
    Ok(())
}

async fn a_full_target_is_waited_for_without_running_the_handler_again(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().visibility_timeout(secs(1)), "A1").await?;
    let out = full_queue(t).await?;
    let run = start(forwarding(t, &queue, &out).facts(t.facts().await?).concurrency(2), t.at(30));
    t.at(20).await;
    assert_eq!(contents(&queue).await?, "A1");
    out.receive().await?.ack().await?;
    assert_eq!(name(&out.receive_timeout(millis(251)).await?.unwrap()), "A1");
    assert_eq!(run.await?, "succeeded 1");
    assert_eq!(t.log.take(), "A1@0");
    Ok(())
}

async fn the_wait_for_room_ends_with_the_time_limit_or_the_grace_period(t: &Fixture) -> Outcome {
    let (queue, out) = (t.queue(fifo(), "A1").await?, full_queue(t).await?);
    let worker = forwarding(t, &queue, &out).time_limit(secs(10)).grace_period(secs(2));
    let run = start(worker, t.at(15));
    t.at(10.5).await;
    assert!(head(&queue, "A").await?.last_error.unwrap().contains("make room for what it sends"));
    assert_eq!(run.await?, "failed 1, released 1");
    assert_eq!((t.log.take(), t.log.elapsed()), ("A1@0 A1@11".into(), secs(17)));
    assert_eq!([contents(&queue).await?, contents(&out).await?], ["A1", "X1"]);
    Ok(())
}

async fn a_target_that_refuses_fails_the_job_and_not_the_worker(t: &Fixture) -> Outcome {
    let (closed, deleted) = (t.other_queue("c", fifo()).await?, t.other_queue("d", fifo()).await?);
    closed.close().await?;
    t.broker().delete_queue("d").await?;
    let strict = t.other_queue("s", fifo().require_dedup_id(true)).await?;
    let foreign = Broker::memory().create_queue("f", fifo()).await?;
    let targets =
        [(closed, "closed"), (deleted, "deleted"), (strict, "dedup"), (foreign, "another broker")];
    for (target, cause) in targets {
        let (queue, facts) = (t.queue(fifo().hold_after(2), "A1").await?, t.facts().await?);
        assert_eq!(finish(forwarding(t, &queue, &target).facts(facts.clone())).await?, "failed 2");
        let reason = head(&queue, "A").await?.last_error.unwrap();
        assert!(reason.contains("results were refused") && reason.contains(cause), "{reason}");
        assert_eq!(facts.stats().await?.completed, 0);
        queue.purge().await?;
    }
    Ok(())
}

async fn a_skipped_job_sends_nothing(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().dedup_window(Duration::ZERO), "A1#k A1#k").await?;
    let out = t.other_queue("out", fifo()).await?;
    let worker = forwarding(t, &queue, &out).facts(t.facts().await?);
    assert_eq!(finish(worker).await?, "succeeded 1, skipped 1");
    assert_eq!(contents(&out).await?, "A1");
    Ok(())
}

cases! {
    they_are_sent_once_and_only_with_the_ack,
    none_is_sent_if_the_lease_was_lost,
    a_full_target_is_waited_for_without_running_the_handler_again,
    the_wait_for_room_ends_with_the_time_limit_or_the_grace_period,
    a_target_that_refuses_fails_the_job_and_not_the_worker,
    a_skipped_job_sends_nothing,
}
