//! Whatever stops a group still stops it after a crash, and whatever ended that stays ended.

use crate::harness::*;

async fn a_hold_survives_a_laxer_policy_and_so_does_its_end(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(2)).await?;
    queue.put("A1 A2").await?;
    queue.fail("A1").await?;
    queue.take("A1").await?.nack_with(Nack::new().reason("no such account")).await?;
    // So that the hold cannot be worked out again from the attempts.
    queue.reconfigure(fifo()).await?;
    let before = queue.group("A").await?;
    t.cut_power();
    assert_eq!(queue.blocked("A").await?, Some(Blocked::Held(HoldReason::Poison)));
    assert_eq!(queue.group("A").await?, before);
    queue.resume_group("A").await?;
    t.cut_power();
    let delivery = queue.take("A1").await?;
    assert_eq!((delivery.receive_count(), delivery.attempts()), (3, 1));
    Ok(())
}

async fn a_hold_by_the_dead_letter_queue_outlasts_its_cause(t: &Fixture) -> Outcome {
    let (queue, dead) = t.with_dead_letters(1).await?;
    dead.reconfigure(fifo().max_backlog_bytes(1)).await?;
    queue.put("F1 G1").await?;
    queue.fail("F1").await?;
    t.broker().delete_queue("dead").await?;
    queue.fail("G1").await?;
    let dead = t.broker().create_queue("dead", fifo()).await?;
    t.cut_power();
    assert_eq!(queue.blocked("F").await?, Some(Blocked::Held(HoldReason::DeadLetterQueueFull)));
    assert_eq!(queue.blocked("G").await?, Some(Blocked::Held(HoldReason::DeadLetterQueueGone)));
    assert_eq!(dead.contents().await?, "");
    Ok(())
}

async fn a_held_message_of_a_standard_queue_stays_held(t: &Fixture) -> Outcome {
    let queue = t.queue(standard().hold_after(1)).await?;
    queue.put("A1 A2").await?;
    queue.fail("A1").await?;
    t.cut_power();
    assert_eq!(queue.consume().await?, "A2");
    assert_eq!(queue.resume_held().await?, 1);
    t.cut_power();
    assert_eq!(queue.consume().await?, "A1");
    Ok(())
}

async fn a_queue_stays_paused_and_then_resumed(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1").await?;
    queue.pause().await?;
    t.cut_power();
    queue.reconfigure(fifo().hold_after(9)).await?;
    t.cut_power();
    assert_eq!(queue.blocked("A").await?, Some(Blocked::QueuePaused));
    assert_eq!(queue.offers().await?, "");
    queue.resume().await?;
    t.cut_power();
    assert_eq!(queue.offers().await?, "A1");
    Ok(())
}

async fn each_group_stays_paused_or_resumed_with_or_without_messages(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1").await?;
    queue.pause_group("A").await?;
    queue.pause_group("B").await?;
    t.cut_power();
    queue.pause_group("C").await?;
    queue.put("B1 C1").await?;
    for group in ["B", "A", "C"] {
        t.cut_power();
        assert_eq!(queue.offers().await?, "");
        assert!(queue.resume_group(group).await?);
        t.cut_power();
        assert_eq!(queue.consume().await?, format!("{group}1"));
    }
    Ok(())
}

async fn delays_and_backoffs_end_when_they_would_have(t: &Fixture) -> Outcome {
    for (name, config) in [("fifo", fifo()), ("standard", standard())] {
        let queue = t.broker().create_queue(name, config.delay(secs(20))).await?;
        queue.send(message("B1").delay(secs(0))).await?;
        queue.take("B1").await?.nack_after(secs(30)).await?;
        queue.send(message("M1").delay(secs(10))).await?;
        queue.put("Q1").await?;
        for expected in ["M1", "Q1", "B1"] {
            t.advance(secs(4)).await;
            t.cut_power();
            let mut receiver = t.waiting(queue.receive()).await;
            t.advance(millis(5999)).await;
            assert!(receiver.still_waits().await);
            t.advance(millis(1)).await;
            let delivery = receiver.woken().await?;
            assert_eq!(text(&delivery), expected);
            delivery.ack().await?;
        }
    }
    Ok(())
}

async fn retention_counts_from_the_send_and_not_from_the_restart(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().retention(secs(60))).await?;
    queue.put("A1").await?;
    t.advance(secs(59)).await;
    // After a crash, the last commit is the last moment at which the store is known to have been open.
    queue.pause_group("B").await?;
    t.cut_power();
    assert_eq!(queue.totals().await?.expired_by_retention, 0);
    t.advance(secs(1)).await;
    assert_eq!(queue.totals().await?.expired_by_retention, 1);
    queue.reconfigure(fifo()).await?;
    t.cut_power();
    assert_eq!(queue.contents().await?, "");
    Ok(())
}

cases! {
    needs a durable store:
    a_hold_survives_a_laxer_policy_and_so_does_its_end,
    a_hold_by_the_dead_letter_queue_outlasts_its_cause,
    a_held_message_of_a_standard_queue_stays_held,
    a_queue_stays_paused_and_then_resumed,
    each_group_stays_paused_or_resumed_with_or_without_messages,
    delays_and_backoffs_end_when_they_would_have,
    retention_counts_from_the_send_and_not_from_the_restart,
}
