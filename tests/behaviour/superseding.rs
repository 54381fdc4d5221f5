//! Keeping only the latest message of a busy group.

use crate::harness::*;

async fn update(queue: &Queue, names: &str) -> Outcome {
    for name in names.split(' ') {
        queue.send(message(name).supersede()).await?;
    }
    Ok(())
}

async fn a_busy_group_does_its_current_work_and_then_the_latest(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    update(&queue, "A1 A2").await?;
    let current = queue.take("A2").await?;
    update(&queue, "A3 A4 B1 A5").await?;
    assert_eq!(queue.counts().await?, (2, 1, 0));
    current.ack().await?;
    assert_eq!(queue.consume().await?, "B1 A5");
    assert_eq!(queue.totals().await?.superseded, 3);
    Ok(())
}

async fn only_a_last_message_that_was_sent_so_is_replaced(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1").await?;
    update(&queue, "A2 A3").await?;
    queue.put("A4").await?;
    update(&queue, "A5 A6").await?;
    assert_eq!(queue.consume().await?, "A1 A3 A4 A6");
    Ok(())
}

async fn a_message_that_has_been_received_stays(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    update(&queue, "A1").await?;
    queue.fail("A1").await?;
    update(&queue, "A2").await?;
    assert_eq!(queue.consume().await?, "A1 A2");
    Ok(())
}

async fn a_group_keeps_its_place_in_line(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    update(&queue, "A1 B1 A2").await?;
    assert_eq!(queue.consume().await?, "A2 B1");
    Ok(())
}

async fn a_duplicate_replaces_nothing_and_the_key_of_what_was_replaced_stays(
    t: &Fixture,
) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let update = |name| message(name).dedup_id(name).supersede();
    let sent = queue.send_batch(["A1", "A2", "A1"].map(update)).await?.all_ok()?;
    assert!(sent[2].is_duplicate());
    assert_eq!(queue.status(sent[0].id()).await?.status, Status::Gone);
    t.transaction().send(&queue, update("A3")).send(&queue, update("A4")).commit().await?;
    assert_eq!(queue.consume().await?, "A4");
    Ok(())
}

async fn a_scheduled_message_replaces_as_it_joins(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1").await?;
    queue.send(message("A4").supersede().enqueue_at(t.now() + secs(10))).await?;
    update(&queue, "A2 A3").await?;
    assert_eq!(queue.contents().await?, "A1 A4 A3");
    t.advance(secs(10)).await;
    assert_eq!(queue.consume().await?, "A1 A4");
    Ok(())
}

async fn a_standard_queue_refuses_it(t: &Fixture) -> Outcome {
    let queue = t.queue(standard()).await?;
    assert!(invalid(queue.send(message("A1").supersede()).await).contains("supersede"));
    Ok(())
}

cases! {
    a_busy_group_does_its_current_work_and_then_the_latest,
    only_a_last_message_that_was_sent_so_is_replaced,
    a_message_that_has_been_received_stays,
    a_group_keeps_its_place_in_line,
    a_duplicate_replaces_nothing_and_the_key_of_what_was_replaced_stays,
    a_scheduled_message_replaces_as_it_joins,
    a_standard_queue_refuses_it,
}
