//! Each job of a batch has its own fact and its own follow-ups.

use std::sync::Mutex;

use crate::harness::*;

async fn the_handler_gets_only_the_heads_that_were_claimed(t: &Fixture) -> Outcome {
    let (queue, facts) = (t.queue(fifo(), "A1#a B1#b C1#c D1#d").await?, t.facts().await?);
    claim(&facts, "b", secs(9)).await?.complete("").await?;
    let _elsewhere = claim(&facts, "c", millis(1500)).await?;
    let worker = t.batch_worker(&queue, 9, async |jobs: Vec<Job>| {
        jobs.iter().for_each(|job| job.set_result(job.body().clone()));
        Ok(())
    });
    assert_eq!(finish(worker.facts(facts.clone())).await?, "succeeded 3, skipped 1, released 2");
    assert_eq!(t.log.take(), "[A1 D1]@0 [C1]@2");
    let done = facts.claim("d", secs(1)).await?;
    assert!(matches!(&done, ClaimOutcome::Completed(fact) if fact.result == "D1"), "{done:?}");
    Ok(())
}

async fn a_run_stops_before_work_that_is_in_progress_elsewhere(t: &Fixture) -> Outcome {
    let (queue, facts) = (t.queue(fifo(), "A1#a A2#b A3#c A4#d A5#e").await?, t.facts().await?);
    claim(&facts, "b", secs(9)).await?.complete("").await?;
    let _elsewhere = claim(&facts, "d", millis(500)).await?;
    let worker = t.batches_taking(&queue, 9, 0).one_group().facts(facts);
    assert_eq!(finish(worker).await?, "succeeded 4, skipped 1, released 2");
    assert_eq!(t.log.take(), "[A1 A3]@0 [A4 A5]@1");
    Ok(())
}

async fn the_same_work_twice_in_a_batch_is_done_once(t: &Fixture) -> Outcome {
    let (queue, facts) = (t.queue(fifo(), "").await?, t.facts().await?);
    for (names, is_run) in [("A1 B1", false), ("A2 A2", true)] {
        put(&queue, names).await?;
        let worker = t.batches_taking(&queue, 9, 0);
        let worker = worker.facts_by(facts.clone(), |job| Ok(name(job)[1..].to_owned()));
        let worker = if is_run { worker.one_group() } else { worker };
        assert_eq!(finish(worker).await?, "succeeded 1, skipped 1, released 1");
    }
    Ok(())
}

async fn the_claims_are_extended(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().visibility_timeout(secs(3)), "A1#a B1#b").await?;
    let facts = t.facts().await?;
    let run = start(t.batches_taking(&queue, 9, 20).facts(facts.clone()), t.at(30));
    t.at(15.5).await;
    for key in ["a", "b"] {
        assert!(matches!(facts.claim(key, secs(1)).await?, ClaimOutcome::InProgress { .. }));
    }
    assert_eq!(run.await?, "succeeded 2");
    Ok(())
}

async fn a_half_has_new_tokens_and_is_told_of_an_unknown_outcome(t: &Fixture) -> Outcome {
    let (queue, facts) = (t.queue(fifo(), "").await?, t.facts().await?);
    for is_unknown in [false, true] {
        put(&queue, "A1 B1").await?;
        let seen = Arc::new(Mutex::new(Vec::new()));
        let shared = seen.clone();
        let worker = t.batch_worker(&queue, 2, async move |jobs: Vec<Job>| {
            if let Some(job) = find(&jobs, "A1") {
                shared.lock().unwrap().push((job.token().unwrap(), job.earlier_outcome_unknown()));
            }
            let handled = fail_if(jobs.len() > 1);
            if is_unknown { handled.map_err(Failure::outcome_unknown) } else { handled }
        });
        assert_eq!(finish(worker.facts(facts.clone())).await?, "succeeded 2");
        let [(first, false), (second, told)] = seen.lock().unwrap()[..] else { panic!() };
        assert!(second > first);
        assert_eq!(told, is_unknown);
    }
    Ok(())
}

async fn a_job_behind_a_failure_is_told_that_it_may_have_been_done(t: &Fixture) -> Outcome {
    let (queue, log) = (t.queue(fifo(), "A1 A2").await?, t.log.clone());
    let worker = t.batch_worker(&queue, 2, async move |jobs: Vec<Job>| {
        log.note(format!("{:?}", [0, 1].map(|at| jobs[at].earlier_outcome_unknown())));
        if jobs[0].attempts() == 1 {
            jobs[0].fail("broken");
        }
        Ok(())
    });
    finish(worker.one_group().facts(t.facts().await?)).await?;
    assert_eq!(t.log.take(), "[A1 A2]@0 [false, false]@0 [A1 A2]@1 [false, true]@1");
    Ok(())
}

async fn deleting_the_fact_store_ends_the_worker_and_frees_the_batch(t: &Fixture) -> Outcome {
    let (queue, facts) = (t.queue(fifo(), "A1 B1").await?, t.facts().await?);
    t.broker().delete_fact_store("done").await?;
    let ended = finish(t.batches_taking(&queue, 9, 0).facts(facts)).await;
    assert!(matches!(ended, Err(Error::FactStoreDeleted)), "{ended:?}");
    assert_eq!((queue.stats().await?.in_flight, head(&queue, "B").await?.attempts), (0, 0));
    Ok(())
}

async fn follow_ups_are_sent_once_and_in_the_order_of_their_run(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1 A2 A3 A4 A5 A6").await?;
    let out = t.other_queue("out", fifo()).await?;
    let target = out.clone();
    let worker = t.batch_worker(&queue, 9, async move |jobs: Vec<Job>| {
        jobs.iter().for_each(|job| job.send_on_ack(&target, message(name(job))));
        if let Some(job) = find(&jobs, "A2").filter(|job| job.attempts() == 1) {
            job.fail("broken");
        }
        fail_if(jobs.len() > 3)
    });
    assert_eq!(finish(worker.one_group()).await?, "succeeded 6, failed 1, released 4");
    assert_eq!(contents(&out).await?, "A1 A2 A3 A4 A5 A6");
    Ok(())
}

async fn a_follow_up_with_no_room_holds_up_no_other_head(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().visibility_timeout(secs(3)), "A1 B1 C1").await?;
    let out = t.other_queue("out", fifo().max_group_bytes(SIZE)).await?;
    put(&out, "A0").await?;
    let target = out.clone();
    let worker = t.batch_worker(&queue, 9, async move |jobs: Vec<Job>| {
        jobs.iter().for_each(|job| job.send_on_ack(&target, message(name(job))));
        Ok(())
    });
    let run = start(worker, t.at(20));
    t.at(10).await;
    assert_eq!([contents(&queue).await?, contents(&out).await?], ["A1", "A0 B1 C1"]);
    out.receive().await?.ack().await?;
    assert_eq!(run.await?, "succeeded 3");
    assert_eq!(t.log.take(), "[A1 B1 C1]@0");
    assert_eq!(contents(&out).await?, "A1 B1 C1");
    Ok(())
}

async fn more_heads_than_can_overlap_each_get_their_fact(t: &Fixture) -> Outcome {
    let (queue, facts) = (t.queue(fifo().dedup_window(secs(0)), "").await?, t.facts().await?);
    for expected in ["succeeded 300", "skipped 300"] {
        let messages = (0..300).map(|n| Message::new(n.to_string()).group(n.to_string()));
        queue.send_batch(messages).await?.all_ok()?;
        let worker = t.batches_taking(&queue, 300, 0);
        assert_eq!(
            finish(worker.facts_by(facts.clone(), |job| Ok(name(job).into()))).await?,
            expected
        );
    }
    assert_eq!(t.log.take_entries().len(), 1);
    Ok(())
}

cases! {
    the_handler_gets_only_the_heads_that_were_claimed,
    a_run_stops_before_work_that_is_in_progress_elsewhere,
    the_same_work_twice_in_a_batch_is_done_once,
    the_claims_are_extended,
    a_half_has_new_tokens_and_is_told_of_an_unknown_outcome,
    a_job_behind_a_failure_is_told_that_it_may_have_been_done,
    deleting_the_fact_store_ends_the_worker_and_frees_the_batch,
    follow_ups_are_sent_once_and_in_the_order_of_their_run,
    a_follow_up_with_no_room_holds_up_no_other_head,
    more_heads_than_can_overlap_each_get_their_fact,
}
