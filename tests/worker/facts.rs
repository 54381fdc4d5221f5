//! With a fact store, each piece of work is done once.

use crate::harness::*;

fn no_window() -> QueueConfig {
    fifo().dedup_window(Duration::ZERO)
}

async fn w9_a_send_that_is_repeated_after_the_window_is_handled_once(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1#k").await?;
    assert_eq!(finish(t.taking(&queue, 0).facts(t.facts().await?)).await?, "succeeded 1");
    t.at(360).await;
    let queue = t.reopen().await?;
    put(&queue, "A1#k A2#l").await?;
    let worker = t.taking(&queue, 0).facts(t.facts().await?).prefetch(2);
    assert_eq!(finish(worker).await?, "succeeded 1, skipped 1");
    assert_eq!(t.log.take(), "A1@0 A2@360");
    Ok(())
}

async fn the_fact_is_completed_with_the_result_of_the_attempt_that_succeeds(
    t: &Fixture,
) -> Outcome {
    let (queue, facts) = (t.queue(fifo(), "A1#k").await?, t.facts().await?);
    let worker = t.worker(&queue, async |job: Job| {
        job.set_result(format!("receipt {}", job.attempts()));
        fail_if(job.attempts() == 1)
    });
    let run = start(worker.facts(facts.clone()), t.at(5));
    t.at(0.5).await;
    assert_eq!(facts.stats().await?, FactStats::default(), "a failure frees the key");
    assert_eq!(run.await?, "succeeded 1, failed 1");
    assert_eq!(facts.get("k").await?.unwrap().result, "receipt 2");
    Ok(())
}

async fn work_is_done_again_once_its_fact_has_expired(t: &Fixture) -> Outcome {
    let queue = t.queue(no_window(), "").await?;
    let facts = t.broker().create_fact_store("done", FactConfig::new().retention(secs(60))).await?;
    let run = start(t.taking(&queue, 0).facts(facts), t.at(99));
    for time in [0, 59, 61] {
        t.at(time).await;
        put(&queue, "A1#k").await?;
    }
    assert_eq!(run.await?, "succeeded 2, skipped 1");
    assert_eq!(t.log.take(), "A1@0 A1@61");
    Ok(())
}

async fn w8_work_in_progress_is_put_back_at_no_cost_and_stays_locked(t: &Fixture) -> Outcome {
    let (facts, mut runs) = (t.facts().await?, Vec::new());
    for (name, sent_at) in [("A", 0.0), ("B", 0.25), ("C", 0.5)] {
        t.at(sent_at).await;
        let queue = t.other_queue(name, fifo().hold_after(1)).await?;
        put(&queue, &format!("{name}1#k")).await?;
        runs.push(start(t.taking(&queue, 3).facts(facts.clone()), t.at(9)));
    }
    let expected = ["succeeded 1", "skipped 1, released 3", "skipped 1, released 3"];
    for (run, expected) in runs.into_iter().zip(expected) {
        assert_eq!(run.await?, expected);
    }
    assert_eq!(t.log.take(), "A1@0");
    Ok(())
}

async fn a_group_waits_behind_work_in_progress_and_does_it_if_that_fails(t: &Fixture) -> Outcome {
    let (queue, facts) = (t.queue(fifo().hold_after(1), "A1#k A2 B1").await?, t.facts().await?);
    let elsewhere = claim(&facts, "k", secs(60)).await?;
    let run = start(t.taking(&queue, 0).facts(facts).prefetch(2), t.at(9));
    t.at(2.5).await;
    assert!(head(&queue, "A").await?.last_error.unwrap().contains("in progress elsewhere"));
    elsewhere.release().await?;
    run.await?;
    assert_eq!(t.log.take(), "B1@0 A1@3 A2@3");
    Ok(())
}

async fn the_claim_is_extended_with_the_lease(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().visibility_timeout(secs(1)), "A1#k").await?;
    let facts = t.facts().await?;
    let run = start(t.taking(&queue, 10).facts(facts.clone()), t.at(11));
    for tenth in 1..100 {
        t.at(f64::from(tenth) / 10.0).await;
        assert!(matches!(facts.claim("k", secs(1)).await?, ClaimOutcome::InProgress { .. }));
    }
    assert_eq!(run.await?, "succeeded 1");
    Ok(())
}

async fn the_key_follows_the_queues_scope_or_else_the_message_id(t: &Fixture) -> Outcome {
    let (queue, facts) = (t.queue(no_window(), "A1#k B1#k").await?, t.facts().await?);
    let worker = || t.taking(&queue, 0).facts(facts.clone());
    assert_eq!(finish(worker()).await?, "succeeded 1, skipped 1");

    queue.reconfigure(no_window().dedup_scope(DedupScope::Group)).await?;
    put(&queue, "A1#k B1#k B1#k").await?;
    let id = queue.send(message("C1")).await?.id();
    assert_eq!(finish(worker()).await?, "succeeded 3, skipped 1");
    for key in ["k", "1:A:k", "1:B:k", &id.to_string()] {
        assert!(facts.get(key).await?.is_some(), "{key}");
    }
    Ok(())
}

async fn a_key_that_cannot_be_made_fails_the_message_without_running_it(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(2), "A1 B1 C1 D1").await?;
    let worker = t.taking(&queue, 0).facts_by(t.facts().await?, |job| match job.group() {
        "A" => Err(Failure::new("no order number")),
        "B" => Ok("k".repeat(limits::FACT_KEY_BYTES + 1)),
        "C" => panic!("no key"),
        _ => Ok("k".to_owned()),
    });
    assert_eq!(finish(worker).await?, "succeeded 1, failed 4, failed_permanently 1");
    assert_eq!(t.log.take(), "D1@0");
    assert!(head(&queue, "B").await?.last_error.unwrap().contains("invalid fact key"));
    Ok(())
}

async fn a_full_store_delays_new_work_at_no_cost(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(1), "A1 A2").await?;
    let one_claim = FactConfig::new().max_bytes(160);
    let facts = t.broker().create_fact_store("done", one_claim).await?;
    let run = start(t.taking(&queue, 0).facts(facts), t.at(9));
    t.at(2.5).await;
    assert!(head(&queue, "A").await?.last_error.unwrap().contains("the fact store is full"));
    t.broker().create_fact_store("done", FactConfig::new().max_bytes(1000)).await?;
    assert_eq!(run.await?, "succeeded 2, released 3");
    assert_eq!(t.log.take(), "A1@0 A2@3");
    Ok(())
}

async fn a_redriven_dead_letter_keeps_its_key_and_is_run(t: &Fixture) -> Outcome {
    let (dead, facts) = (t.other_queue("dead", fifo()).await?, t.facts().await?);
    let queue = t.queue(fifo().dead_letter_queue("dead"), "A1#k").await?;
    let broken = t.worker(&queue, async |_| Err(Failure::permanent("broken")));
    assert_eq!(finish(broken.facts(facts.clone())).await?, "failed_permanently 1");
    dead.redrive(Redrive::all()).await?;
    assert_eq!(finish(t.taking(&queue, 0).facts(facts.clone())).await?, "succeeded 1");
    assert!(facts.get("k").await?.is_some());
    Ok(())
}

cases! {
    w9_a_send_that_is_repeated_after_the_window_is_handled_once,
    the_fact_is_completed_with_the_result_of_the_attempt_that_succeeds,
    work_is_done_again_once_its_fact_has_expired,
    w8_work_in_progress_is_put_back_at_no_cost_and_stays_locked,
    a_group_waits_behind_work_in_progress_and_does_it_if_that_fails,
    the_claim_is_extended_with_the_lease,
    the_key_follows_the_queues_scope_or_else_the_message_id,
    a_key_that_cannot_be_made_fails_the_message_without_running_it,
    a_full_store_delays_new_work_at_no_cost,
    a_redriven_dead_letter_keeps_its_key_and_is_run,
}
