//! Promise 6. A message leaves only by ack, dead-lettering, purge or a retention period that the
//! user set, and each is counted. If the dead-letter queue is full or gone, the group is held.

use crate::harness::*;

async fn by_default_neither_age_nor_failure_removes_a_message(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1").await?;
    for _ in 0..1500 {
        queue.fail("A1").await?;
    }
    t.advance(secs(20 * 365 * 24 * 3600)).await;
    assert_eq!(queue.take("A1").await?.receive_count(), 1501);
    Ok(())
}

async fn each_way_of_leaving_is_counted(t: &Fixture) -> Outcome {
    let (queue, _dead) = t.with_dead_letters(1).await?;
    queue.reconfigure(queue.config().await?.retention(secs(60))).await?;
    queue.put("A1 B1 B2 C1 C2 C3 D1 D2 D3 D4").await?;
    assert_eq!(queue.purge_group("C").await?, 3);
    queue.pause_group("D").await?;
    queue.take("A1").await?.ack().await?;
    queue.fail("B1 B2").await?;
    t.advance(secs(60)).await;
    let Totals { sent, acked, dead_lettered, purged, expired_by_retention, .. } =
        queue.totals().await?;
    assert_eq!((sent, acked, dead_lettered, purged, expired_by_retention), (10, 1, 2, 3, 4));
    Ok(())
}

async fn a_full_dead_letter_queue_holds_the_group_and_says_why(t: &Fixture) -> Outcome {
    let (queue, dead) = t.with_dead_letters(1).await?;
    dead.reconfigure(fifo().max_backlog_bytes(SIZE).max_group_bytes(SIZE)).await?;
    queue.put("A1 B1 B2").await?;
    queue.fail("A1 B1").await?;
    let blocked = queue.blocked("B").await?.unwrap();
    assert_eq!(blocked, Blocked::Held(HoldReason::DeadLetterQueueFull));
    assert!(blocked.to_string().contains("the dead-letter queue is full; make room"), "{blocked}");
    assert_eq!(queue.offers().await?, "");
    assert_eq!(dead.consume().await?, "A1");
    queue.dead_letter_head("B").await?;
    assert_eq!(dead.contents().await?, "B1");
    assert_eq!(queue.consume().await?, "B2");
    Ok(())
}

async fn a_deleted_dead_letter_queue_holds_the_group(t: &Fixture) -> Outcome {
    let (queue, _deleted) = t.with_dead_letters(1).await?;
    t.broker().delete_queue("dead").await?;
    queue.put("A1 A2").await?;
    queue.fail("A1").await?;
    assert_eq!(queue.blocked("A").await?, Some(Blocked::Held(HoldReason::DeadLetterQueueGone)));
    let dead = t.broker().create_queue("dead", fifo()).await?;
    assert!(queue.resume_group("A").await?);
    queue.fail("A1").await?;
    assert_eq!(dead.contents().await?, "A1");
    assert_eq!(queue.contents().await?, "A2");
    Ok(())
}

async fn a_closed_dead_letter_queue_holds_the_group(t: &Fixture) -> Outcome {
    let (queue, dead) = t.with_dead_letters(1).await?;
    dead.close().await?;
    queue.put("A1").await?;
    queue.fail("A1").await?;
    assert_eq!(queue.blocked("A").await?, Some(Blocked::Held(HoldReason::DeadLetterQueueGone)));
    Ok(())
}

async fn a_dead_letter_queue_remade_as_the_other_kind_holds_the_group(t: &Fixture) -> Outcome {
    let (queue, _deleted) = t.with_dead_letters(1).await?;
    t.broker().delete_queue("dead").await?;
    t.broker().create_queue("dead", standard()).await?;
    queue.put("A1").await?;
    queue.fail("A1").await?;
    assert_eq!(queue.blocked("A").await?, Some(Blocked::Held(HoldReason::DeadLetterQueueGone)));
    Ok(())
}

cases! {
    by_default_neither_age_nor_failure_removes_a_message,
    each_way_of_leaving_is_counted,
    a_full_dead_letter_queue_holds_the_group_and_says_why,
    a_deleted_dead_letter_queue_holds_the_group,
    a_closed_dead_letter_queue_holds_the_group,
    a_dead_letter_queue_remade_as_the_other_kind_holds_the_group,
}
