//! When an attempt ends without a word, the next one is told.

use tokio::time::timeout;

use crate::harness::*;

/// Notes `doubt` if it is told of an earlier attempt, and then does as `handler` does.
async fn wary<H, F>(t: &Fixture, queue: &Queue, handler: H) -> Result<Worker>
where
    H: FnOnce(Job) -> F + Clone + Send + Sync + 'static,
    F: Future<Output = Handled> + Send + 'static,
{
    let log = t.log.clone();
    let worker = t.worker(queue, move |job: Job| {
        if job.earlier_outcome_unknown() {
            log.note("doubt");
        }
        handler(job)
    });
    Ok(worker.facts(t.facts().await?))
}

async fn w7_the_claim_of_a_killed_worker_is_taken_over(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1#k A2").await?;
    let (tokens, seen) = std::sync::mpsc::channel();
    let handler = async move |job: Job| {
        tokens.send(job.token().unwrap())?;
        work(2).await
    };
    assert!(timeout(secs(1), wary(t, &queue, handler.clone()).await?.run(never())).await.is_err());
    assert_eq!(finish(wary(t, &queue, handler).await?).await?, "succeeded 2");
    assert_eq!(t.log.take(), "A1@0 A1@30 doubt@30 A2@32");
    let tokens = Vec::from_iter(seen.try_iter());
    assert!(tokens.len() == 3 && tokens.is_sorted_by(|a, b| a < b), "{tokens:?}");
    Ok(())
}

async fn w7_after_a_restart_it_is_taken_over_at_once(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1#k").await?;
    assert!(timeout(secs(1), wary(t, &queue, |_| work(2)).await?.run(never())).await.is_err());
    let queue = t.reopen().await?;
    assert_eq!(finish(wary(t, &queue, |_| work(2)).await?).await?, "succeeded 1");
    assert_eq!(t.log.take(), "A1@0 A1@1 doubt@1");
    Ok(())
}

async fn a_panic_a_timeout_or_the_handlers_word_leaves_doubt_and_an_error_none(
    t: &Fixture,
) -> Outcome {
    let queue = t.queue(fifo(), "A1 B1 C1 D1").await?;
    let worker = wary(t, &queue, async |job: Job| match (job.group(), job.attempts()) {
        ("A", 1) => Err(Failure::new("refused").after(secs(10))),
        ("B", 1) => Err(Failure::new("no reply").outcome_unknown().after(secs(20))),
        ("C", 1) => panic!("halfway"),
        ("D", 1) => pending().await,
        _ => Ok(()),
    });
    finish(worker.await?.time_limit(secs(5)).concurrency(4)).await?;
    assert_eq!(t.log.take(), "A1@0 B1@0 C1@0 D1@0 C1@1 doubt@1 D1@6 doubt@6 A1@10 B1@20 doubt@20");
    Ok(())
}

async fn the_end_of_the_grace_period_leaves_doubt_and_frees_the_key(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1").await?;
    wary(t, &queue, |_| pending()).await?.grace_period(secs(1)).run(t.at(1)).await?;
    assert_eq!(finish(wary(t, &queue, |_| work(0)).await?).await?, "succeeded 1");
    assert_eq!(t.log.take(), "A1@0 A1@2 doubt@2");
    Ok(())
}

async fn doubt_outlasts_a_plain_failure(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1").await?;
    let worker = wary(t, &queue, async |job: Job| match job.attempts() {
        1 => Err(Failure::new("no reply").outcome_unknown()),
        attempts => fail_if(attempts == 2),
    });
    finish(worker.await?).await?;
    assert_eq!(t.log.take(), "A1@0 A1@1 doubt@1 A1@3 doubt@3");
    Ok(())
}

async fn a_job_that_lost_its_lease_keeps_others_out_until_it_ends(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().visibility_timeout(secs(3)), "A1").await?;
    let run = start(wary(t, &queue, |_| work(10)).await?.concurrency(2), t.at(60));
    t.at(0.5).await;
    queue.revoke_lease("A").await?;
    assert_eq!(run.await?, "succeeded 1, released 10, lost 1");
    assert_eq!(t.log.take(), "A1@0 A1@10.5 doubt@10.5");
    Ok(())
}

/// Its first attempt succeeds just after its lease has ended, before any extension can notice.
async fn late(t: &Fixture, queue: &Queue, target: Option<Queue>) -> Result<Worker> {
    let same = queue.clone();
    let handler = async move |job: Job| {
        job.set_result("paid");
        target.inspect(|target| job.send_on_ack(target, message("X1")));
        if job.receive_count() == 1 {
            same.revoke_lease("A").await?;
        }
        Ok(())
    };
    wary(t, queue, handler).await
}

async fn work_that_ends_after_its_lease_is_recorded_and_not_repeated(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1#k").await?;
    assert_eq!(finish(late(t, &queue, None).await?).await?, "skipped 1, lost 1");
    assert_eq!(t.log.take(), "A1@0");
    assert_eq!(t.facts().await?.get("k").await?.unwrap().result, "paid");
    Ok(())
}

async fn late_work_with_follow_ups_runs_again_so_that_they_are_sent(t: &Fixture) -> Outcome {
    let (queue, out) = (t.queue(fifo(), "A1#k").await?, t.other_queue("out", fifo()).await?);
    assert_eq!(finish(late(t, &queue, Some(out.clone())).await?).await?, "succeeded 1, lost 1");
    assert_eq!(t.log.take(), "A1@0 A1@0 doubt@0");
    assert_eq!(contents(&out).await?, "X1");
    Ok(())
}

async fn a_job_that_lost_its_claim_is_told_and_commits_nothing(t: &Fixture) -> Outcome {
    // It is found out by the commit, and by the extension.
    for (key, expected) in [("early", "A1@0"), ("late", "A1@0 lost@10")] {
        let (facts, out) = (t.facts().await?, t.other_queue("out", fifo()).await?);
        let (queue, log) = (t.queue(fifo().hold_after(1), &format!("A1#{key}")).await?, Log::new());
        let (store, target, notes) = (facts.clone(), out.clone(), log.clone());
        let worker = log.worker(&queue, async move |job: Job| {
            job.send_on_ack(&target, message("X1"));
            store.find_claim(key, job.token().unwrap()).await?.abandon().await?;
            claim(&store, key, secs(60)).await?.complete("theirs").await?;
            if key == "late" {
                notes.note_loss(job).await;
            }
            Ok(())
        });
        assert_eq!(finish(worker.facts(facts.clone())).await?, "skipped 1, lost 1");
        assert_eq!(log.take(), expected);
        assert_eq!(facts.get(key).await?.unwrap().result, "theirs");
        assert_eq!(contents(&out).await?, "");
    }
    Ok(())
}

cases! {
    w7_the_claim_of_a_killed_worker_is_taken_over,
    a_panic_a_timeout_or_the_handlers_word_leaves_doubt_and_an_error_none,
    the_end_of_the_grace_period_leaves_doubt_and_frees_the_key,
    doubt_outlasts_a_plain_failure,
    a_job_that_lost_its_lease_keeps_others_out_until_it_ends,
    work_that_ends_after_its_lease_is_recorded_and_not_repeated,
    late_work_with_follow_ups_runs_again_so_that_they_are_sent,
    a_job_that_lost_its_claim_is_told_and_commits_nothing,
    ; on disk:
    w7_after_a_restart_it_is_taken_over_at_once,
}
