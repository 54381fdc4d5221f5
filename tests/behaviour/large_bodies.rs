//! Bodies that a store may keep only on disk, and so has to read back, move and erase.

use crate::harness::*;

async fn every_kind_of_receive_has_the_whole_body(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put(&large("A1 B1 C1 D1 E1 F1 F2")).await?;
    assert_eq!(text(&*queue.receive().await?), large("A1"));
    assert_eq!(queue.receive_timeout(secs(1)).await?.as_deref().map(text), Some(&*large("B1")));
    assert_eq!(text(&*queue.stream().next().await.unwrap()?), large("C1"));
    assert_eq!(bodies(&queue.receive_batch(2).await?), large("D1 E1"));
    assert_eq!(queue.offers().await?, large("F1 F2"));
    Ok(())
}

async fn a_waiting_receiver_or_stream_has_the_whole_body(t: &Fixture) -> Outcome {
    let queue = t.queue(standard()).await?;
    let receiver = t.waiting(queue.receive()).await;
    queue.put(&large("A1")).await?;
    assert_eq!(text(&*receiver.woken().await?), large("A1"));
    let mut stream = queue.stream();
    let next = t.waiting(stream.next()).await;
    queue.put(&large("A2")).await?;
    assert_eq!(text(&*next.woken().await.unwrap()?), large("A2"));
    Ok(())
}

async fn in_a_mixed_batch_each_message_has_its_own_body(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let names =
        ["A1".into(), large("A2"), "A".repeat(256), "A".repeat(257), "B1".into(), large("B2")];
    queue.send_batch(names.iter().map(|name| message(name))).await?.all_ok()?;
    assert_eq!(queue.contents().await?, names.join(" "));
    assert_eq!(queue.offers().await?, names.join(" "));
    Ok(())
}

async fn peeking_goes_by_pages_past_messages_that_have_left(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put(&large("A1 B1 C1 A2 B2 C2 A3")).await?;
    let mut after = 0;
    for expected in [large("A1 B1"), large("A2 B2"), large("A3"), String::new()] {
        let page = queue.peek(PeekQuery::new().limit(2).after(after)).await?;
        assert_eq!(bodies(&page), expected);
        after = page.last().map_or(after, |last| last.sequence());
        queue.purge_group("C").await?;
    }
    assert_eq!(bodies(&queue.peek(PeekQuery::new().group("B")).await?), large("B1 B2"));
    Ok(())
}

async fn a_retry_has_the_body_again_and_a_delivery_keeps_it(t: &Fixture) -> Outcome {
    let (queue, name) = (t.queue(fifo()).await?, large("A1"));
    queue.put(&name).await?;
    queue.fail(&name).await?;
    let expired = queue.take(&name).await?;
    t.advance(secs(30)).await;
    assert_eq!(queue.consume().await?, name);
    assert_eq!(text(&expired), name);
    Ok(())
}

async fn a_body_follows_its_message_to_the_dead_letters_and_back(t: &Fixture) -> Outcome {
    let (queue, dead) = t.with_dead_letters(1).await?;
    queue.put(&large("A1 A2")).await?;
    let backlog = queue.stats().await?.backlog;
    for _ in 0..2 {
        queue.fail(&large("A1")).await?;
        queue.dead_letter_head("A").await?;
        assert_eq!(dead.contents().await?, large("A1 A2"));
        assert_eq!(dead.redrive(Redrive::all()).await?, 2);
        assert_eq!(queue.stats().await?.backlog, backlog);
    }
    assert_eq!(queue.consume().await?, large("A1 A2"));
    Ok(())
}

async fn a_move_that_is_refused_keeps_the_body(t: &Fixture) -> Outcome {
    let (queue, dead) = t.with_dead_letters(1).await?;
    // There is room for the message, but not with its body.
    dead.reconfigure(fifo().max_group_bytes(2 * SIZE)).await?;
    queue.put(&large("A1")).await?;
    queue.fail(&large("A1")).await?;
    assert_eq!(queue.blocked("A").await?, Some(Blocked::Held(HoldReason::DeadLetterQueueFull)));
    assert_matches!(
        queue.redrive(Redrive::all().to("dead")).await,
        Err(Error::RedriveIncomplete { moved: 0, .. })
    );
    assert_eq!(queue.contents().await?, large("A1"));
    Ok(())
}

/// Writes and erases enough for a store with small segments to compact all that is older.
async fn churn(t: &Fixture) -> Outcome {
    let queue = t.broker().create_queue("busy", fifo()).await?;
    for _ in 0..40 {
        queue.put(&large("Z1")).await?;
        assert_eq!(queue.consume().await?, large("Z1"));
    }
    Ok(())
}

async fn a_moved_body_outlives_a_purge_and_the_deletion_of_its_source(t: &Fixture) -> Outcome {
    let (queue, dead) = t.with_dead_letters(1).await?;
    queue.put(&large("A1 B1 C1")).await?;
    queue.fail(&large("A1 B1")).await?;
    assert_eq!(queue.purge().await?, 1);
    queue.put(&large("D1")).await?;
    t.broker().delete_queue("jobs").await?;
    let queue = t.queue(fifo()).await?;
    queue.put(&large("E1")).await?;
    churn(t).await?;
    assert_eq!(dead.redrive(Redrive::all().group("B")).await?, 1);
    assert_eq!(dead.consume().await?, large("A1"));
    t.broker().delete_queue("dead").await?;
    churn(t).await?;
    assert_eq!(queue.consume().await?, large("E1 B1"));
    Ok(())
}

async fn removing_messages_spares_the_bodies_of_the_others(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().retention(secs(60))).await?;
    queue.put(&large("R1")).await?;
    t.advance(secs(1)).await;
    queue.put(&large("A1 B1 A2 B2 R2")).await?;
    queue.purge_head("A").await?;
    queue.purge_group("B").await?;
    t.advance(secs(59)).await;
    churn(t).await?;
    assert_eq!(queue.contents().await?, large("A2 R2"));
    Ok(())
}

cases! {
    every_kind_of_receive_has_the_whole_body,
    a_waiting_receiver_or_stream_has_the_whole_body,
    in_a_mixed_batch_each_message_has_its_own_body,
    peeking_goes_by_pages_past_messages_that_have_left,
    a_retry_has_the_body_again_and_a_delivery_keeps_it,
    a_body_follows_its_message_to_the_dead_letters_and_back,
    a_move_that_is_refused_keeps_the_body,
    a_moved_body_outlives_a_purge_and_the_deletion_of_its_source,
    removing_messages_spares_the_bodies_of_the_others,
}
