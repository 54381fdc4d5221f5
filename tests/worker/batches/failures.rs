//! A handler fails some jobs of its batch, and the rest succeed.

use crate::harness::*;

/// Fails the job `bad` while it has made at most `attempts`.
fn failing(t: &Fixture, queue: &Queue, bad: &'static str, attempts: u32) -> Worker {
    t.batch_worker(queue, 9, async move |jobs: Vec<Job>| {
        if let Some(job) = find(&jobs, bad).filter(|job| job.attempts() <= attempts) {
            job.fail("broken");
        }
        Ok(())
    })
}

async fn a_failed_head_backs_off_and_blocks_only_its_group(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1 B1 B2 C1 C2").await?;
    assert_eq!(finish(failing(t, &queue, "B1", 2)).await?, "succeeded 5, failed 2");
    assert_eq!(t.log.take(), "[A1 B1 C1]@0 [C2]@0 [B1]@1 [B1]@3 [B2]@3");
    Ok(())
}

async fn each_head_fails_in_its_own_way(t: &Fixture) -> Outcome {
    let dead = t.other_queue("dead", fifo()).await?;
    let queue = t.queue(fifo().dead_letter_after(5, "dead"), "A1 B1 C1 D1").await?;
    let worker = t.batch_worker(&queue, 9, async |jobs: Vec<Job>| {
        jobs[0].fail(Failure::permanent("hopeless"));
        jobs[1].fail(Failure::new("throttled").after(secs(20)).uncounted());
        jobs[2].fail(Failure::new("broken").after(secs(20)));
        Ok(())
    });
    let report = counts(worker.run(t.at(5)).await?);
    assert_eq!(report, "succeeded 1, failed 1, failed_permanently 1, released 1");
    assert_eq!([contents(&dead).await?, contents(&queue).await?], ["A1", "B1 C1"]);
    let (throttled, broken) = (head(&queue, "B").await?, head(&queue, "C").await?);
    assert_eq!((throttled.attempts, broken.attempts), (0, 1));
    assert_eq!(broken.last_error.as_deref(), Some("broken"));
    Ok(())
}

async fn in_a_run_nothing_is_acked_past_a_failure_or_charged_for_it(t: &Fixture) -> Outcome {
    let dead = t.other_queue("dead", fifo()).await?;
    for count_every_receive in [false, true] {
        let config = fifo().dead_letter_after(2, "dead").count_every_receive(count_every_receive);
        let (queue, log) = (t.queue(config, "A1 A2 A3 A4 A5").await?, Log::new());
        let worker = log.batch_worker(&queue, 9, async |jobs: Vec<Job>| {
            if find(&jobs, "A3").is_some() {
                jobs.iter()
                    .filter(|job| ["A3", "A5"].contains(&name(job)))
                    .for_each(|job| job.fail("no"));
            }
            fail_if(jobs.iter().any(|job| name(job) != "A3" && job.attempts() > 1))
        });
        assert_eq!(finish(worker.one_group()).await?, "succeeded 4, failed 2, released 4");
        assert_eq!(log.take(), "[A1 A2 A3 A4 A5]@0 [A3 A4 A5]@1 [A4 A5]@1");
        assert_eq!(contents(&dead).await?, "A3");
        dead.purge().await?;
    }
    Ok(())
}

async fn a_failure_in_a_run_can_hold_its_group(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(1), "A1 A2 A3").await?;
    let report = finish(failing(t, &queue, "A2", 1).one_group()).await?;
    assert_eq!(report, "succeeded 1, failed 1, released 1");
    assert_eq!(contents(&queue).await?, "A2 A3");
    assert_eq!(blocked(&queue, "A").await?, Some(Blocked::Held(HoldReason::Poison)));
    Ok(())
}

async fn a_single_job_can_be_failed_in_the_same_way(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(2), "A1").await?;
    let worker = t.worker(&queue, async |job: Job| {
        job.fail("broken");
        Ok(())
    });
    assert_eq!(finish(worker).await?, "failed 2");
    Ok(())
}

cases! {
    a_failed_head_backs_off_and_blocks_only_its_group,
    each_head_fails_in_its_own_way,
    in_a_run_nothing_is_acked_past_a_failure_or_charged_for_it,
    a_failure_in_a_run_can_hold_its_group,
    a_single_job_can_be_failed_in_the_same_way,
}
