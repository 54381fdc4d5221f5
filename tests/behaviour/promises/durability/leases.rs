//! What a crash does to the messages that are in flight.

use crate::harness::*;

async fn receive_counts_survive_and_old_receipts_are_refused(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1").await?;
    let old = queue.take("A1").await?.receipt();
    // A power cut may forget a receive, unless a later write has been reported as done.
    queue.put("A2").await?;
    t.cut_power();
    assert_eq!(queue.take("A1").await?.receive_count(), 2);
    assert_eq!(lost(queue.ack(old).await).0, LeaseEnd::Superseded);
    Ok(())
}

async fn the_receipt_of_a_receive_that_a_power_cut_may_forget_is_refused(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1").await?;
    let old = queue.take("A1").await?.receipt();
    t.cut_power();
    let current = queue.take("A1").await?;
    assert_eq!(lost(queue.ack(&old).await).0, LeaseEnd::Superseded);
    assert_eq!(lost(queue.nack(&old).await).0, LeaseEnd::Superseded);
    assert_eq!(queue.counts().await?, (0, 1, 0));
    current.ack().await?;
    assert_eq!(queue.contents().await?, "");
    Ok(())
}

async fn even_an_unlimited_lease_ends_at_once_as_a_failed_attempt(t: &Fixture) -> Outcome {
    for (name, config) in [("fifo", fifo()), ("standard", standard())] {
        let queue = t.broker().create_queue(name, config.visibility_timeout(None)).await?;
        queue.put("A1").await?;
        let first_received_at = queue.take("A1").await?.first_received_at();
        t.advance(secs(5)).await;
        t.kill_process();
        let again = queue.take("A1").await?;
        assert_eq!((again.receive_count(), again.attempts()), (2, 2));
        assert_eq!(again.first_received_at(), first_received_at);
        assert_matches!(again.last_error(), Some(error) if error.contains("the broker stopped"));
    }
    Ok(())
}

async fn a_message_that_kills_the_process_is_held(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(3)).await?;
    queue.put("A1 A2").await?;
    for attempt in 1..=3 {
        assert_eq!(queue.take("A1").await?.attempts(), attempt);
        t.kill_process();
    }
    assert_eq!(queue.blocked("A").await?, Some(Blocked::Held(HoldReason::Poison)));
    assert_eq!(queue.offers().await?, "");
    Ok(())
}

async fn a_message_that_kills_the_process_is_dead_lettered_without_its_run(t: &Fixture) -> Outcome {
    let (queue, dead) = t.with_dead_letters(2).await?;
    queue.put("A1 A2").await?;
    for _ in 0..2 {
        assert_eq!(queue.offers().await?, "A1 A2");
        t.kill_process();
    }
    // The move is made while the store opens, so this crash can come before it is written.
    t.cut_power();
    let letter = dead.take("A1").await?.dead_letter().cloned().unwrap();
    assert_matches!(letter.reason, Some(reason) if reason.contains("the broker stopped"));
    assert_eq!((letter.receive_count, dead.counts().await?), (2, (0, 1, 0)));
    let next = queue.take("A2").await?;
    assert_eq!((next.receive_count(), next.attempts()), (3, 1));
    Ok(())
}

async fn a_restart_with_no_receive_costs_no_attempt(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(2)).await?;
    queue.put("A1").await?;
    drop(queue.take("A1").await?);
    for _ in 0..3 {
        t.kill_process();
    }
    assert_eq!(queue.take("A1").await?.attempts(), 2);
    Ok(())
}

async fn kept_leases_have_their_deadlines_and_receipts(t: &Fixture) -> Outcome {
    t.keep_leases(true);
    let queue = t.queue(fifo()).await?;
    queue.put("A1 B1 C1").await?;
    let batch = queue.receive_batch(3).await?;
    batch[1].extend(secs(60)).await?;
    t.cut_power();
    queue.ack(batch[0].receipt()).await?;
    for (step, expected) in [(29_999, ""), (1, "C1"), (29_999, ""), (1, "B1")] {
        t.advance(millis(step)).await;
        assert_eq!(queue.consume().await?, expected);
    }
    Ok(())
}

async fn a_released_lease_is_not_revived_by_a_run_that_keeps_leases(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1").await?;
    let old = queue.take("A1").await?.receipt();
    t.kill_process();
    assert_eq!(lost(queue.ack(&old).await).0, LeaseEnd::Expired);
    t.keep_leases(true);
    t.kill_process();
    assert_eq!(lost(queue.ack(&old).await).0, LeaseEnd::Expired);
    assert_eq!(queue.offers().await?, "A1");
    Ok(())
}

cases! {
    needs a durable store:
    #[not_shared = "a lease outlives its broker, because others may still be running"]
    receive_counts_survive_and_old_receipts_are_refused,
    #[not_shared = "a lease outlives its broker, because others may still be running"]
    the_receipt_of_a_receive_that_a_power_cut_may_forget_is_refused,
    #[not_shared = "a lease outlives its broker, because others may still be running"]
    even_an_unlimited_lease_ends_at_once_as_a_failed_attempt,
    #[not_shared = "a lease outlives its broker, because others may still be running"]
    a_message_that_kills_the_process_is_held,
    #[not_shared = "a lease outlives its broker, because others may still be running"]
    a_message_that_kills_the_process_is_dead_lettered_without_its_run,
    #[not_shared = "a lease outlives its broker, because others may still be running"]
    a_restart_with_no_receive_costs_no_attempt,
    kept_leases_have_their_deadlines_and_receipts,
    #[not_shared = "a lease outlives its broker, because others may still be running"]
    a_released_lease_is_not_revived_by_a_run_that_keeps_leases,
}
