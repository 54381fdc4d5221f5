//! Messages that wait outside their groups until a time.

use crate::harness::*;

async fn schedule(t: &Fixture, queue: &Queue, name: &str, seconds: u64) -> Outcome<Sent> {
    Ok(queue.send(message(name).enqueue_at(t.now() + secs(seconds))).await?)
}

async fn a_scheduled_message_blocks_nothing_and_joins_the_end_of_its_group(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let sent = schedule(t, &queue, "A3", 86_400).await?;
    assert_eq!((queue.group("A").await?, queue.stats().await?.scheduled), (None, 1));
    queue.put("A1").await?;
    assert_eq!(queue.consume().await?, "A1");
    t.advance(secs(86_400) - millis(1)).await;
    let before = queue.send(message("A2")).await?;
    assert_eq!(queue.counts().await?, (1, 0, 0));
    t.advance(millis(1)).await;
    queue.put("A4").await?;
    let run = queue.take_runs().await?;
    assert_eq!(bodies(&run), "A2 A3 A4");
    assert_eq!((run[1].id(), run[1].sent_at()), (sent.id(), t.now()));
    assert!(before.sequence() < run[1].sequence() && run[1].sequence() < run[2].sequence());
    assert_eq!(queue.totals().await?.sent, 4);
    Ok(())
}

async fn messages_join_by_their_times_and_then_by_their_sends(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    for (name, seconds) in [("A4", 20), ("A1", 10), ("A2", 10), ("A5", 20), ("A3", 10)] {
        schedule(t, &queue, name, seconds).await?;
    }
    t.advance(secs(30)).await;
    assert_eq!(queue.consume().await?, "A1 A2 A3 A4 A5");
    Ok(())
}

async fn a_time_that_has_passed_is_due_at_once(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.send(message("A1").enqueue_at(t.now())).await?;
    queue.put("A2").await?;
    queue.send(message("A3").enqueue_at(std::time::UNIX_EPOCH - secs(1))).await?;
    assert_eq!(queue.consume().await?, "A1 A2 A3");
    Ok(())
}

async fn a_message_that_falls_due_wakes_a_receiver(t: &Fixture) -> Outcome {
    for config in [fifo(), standard()] {
        let queue = t.broker().create_queue(config.kind().to_string(), config).await?;
        let sent = schedule(t, &queue, "A1", 10).await?;
        let waiting = t.waiting(queue.receive()).await;
        t.advance(secs(10)).await;
        assert_eq!(waiting.woken().await?.id(), sent.id());
    }
    Ok(())
}

async fn it_is_deduplicated_at_the_send(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let later = message("A1").dedup_id("key").enqueue_at(t.now() + secs(600));
    let sent = queue.send(later.clone()).await?;
    let again = queue.send(message("A2").dedup_id("key")).await?;
    assert_eq!((again.is_duplicate(), again.id()), (true, sent.id()));
    t.advance(secs(599)).await;
    assert!(!queue.send(message("A0").dedup_id("key")).await?.is_duplicate());
    t.advance(secs(1)).await;
    assert_eq!(queue.consume().await?, "A0 A1");
    Ok(())
}

async fn retention_begins_at_the_join_and_the_queue_delay_does_not_apply(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().retention(secs(10)).delay(secs(5))).await?;
    schedule(t, &queue, "A1", 60).await?;
    t.advance(secs(60)).await;
    assert_eq!(queue.counts().await?, (1, 0, 0));
    t.advance(secs(9)).await;
    assert_eq!(queue.contents().await?, "A1");
    t.advance(secs(1)).await;
    assert_eq!(queue.totals().await?.expired_by_retention, 1);
    Ok(())
}

async fn it_takes_its_room_at_the_send_so_that_nothing_can_refuse_the_join(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().max_group_bytes(SIZE + 128)).await?;
    schedule(t, &queue, "A1", 10).await?;
    assert_eq!(full(queue.send(message("A2")).await).0, Limit::GroupBacklog("A".into()));
    queue.pause_group("A").await?;
    queue.close().await?;
    assert!(!queue.is_drained().await?);
    t.advance(secs(10)).await;
    queue.resume_group("A").await?;
    assert_eq!(queue.consume().await?, "A1");
    assert!(queue.is_drained().await?);
    Ok(())
}

async fn a_peek_shows_it_and_a_purge_removes_it(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    schedule(t, &queue, "A2", 10).await?;
    queue.put("A1").await?;
    schedule(t, &queue, "B1", 10).await?;
    schedule(t, &queue, "C1", 10).await?;
    let peeked = queue.peek(PeekQuery::new().group("A")).await?;
    assert_eq!(bodies(&peeked), "A2 A1");
    assert_eq!(
        [peeked[0].state(), peeked[1].state()],
        [MessageState::Scheduled, MessageState::Visible]
    );
    assert_matches!(queue.purge_head("B").await, Err(Error::GroupNotFound { .. }));
    assert_eq!(queue.purge_group("A").await?, 2);
    assert_eq!(queue.purge_group("B").await?, 1);
    assert_eq!(queue.contents().await?, "C1");
    assert_eq!(queue.purge().await?, 1);
    t.advance(secs(10)).await;
    assert_eq!((queue.counts().await?, queue.offers().await?), ((0, 0, 0), "".into()));
    Ok(())
}

async fn it_keeps_its_id_and_large_body_as_a_dead_letter(t: &Fixture) -> Outcome {
    let (queue, dead) = t.with_dead_letters(1).await?;
    let sent = schedule(t, &queue, &large("A1"), 10).await?;
    t.advance(secs(10)).await;
    queue.fail(&large("A1")).await?;
    assert_eq!(dead.take(&large("A1")).await?.id(), sent.id());
    Ok(())
}

async fn a_transaction_and_a_batch_can_schedule(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let later = |name| message(name).enqueue_at(t.now() + secs(10));
    t.transaction().send(&queue, later("A3")).send(&queue, message("A1")).commit().await?;
    queue.send_batch([later("A4"), message("A2")]).await?.all_ok()?;
    assert_eq!(queue.consume().await?, "A1 A2");
    t.advance(secs(10)).await;
    assert_eq!(queue.consume().await?, "A3 A4");
    Ok(())
}

async fn more_than_a_slice_can_fall_due_together(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let later =
        |number: u32| Message::new(number.to_string()).group("A").enqueue_at(t.now() + secs(10));
    queue.send_batch((0..2500).map(later)).await?.all_ok()?;
    t.advance(secs(10)).await;
    assert_eq!(queue.counts().await?, (2500, 0, 0));
    let peeked = queue.peek(PeekQuery::new().limit(3000)).await?;
    assert!(peeked.iter().map(|one| text(one).parse::<u32>().unwrap()).eq(0..2500));
    Ok(())
}

async fn a_bad_time_is_refused_and_the_message_handed_back(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let last = t.now() + limits::DURATION;
    let refused = invalid(queue.send(message("A1").enqueue_at(last + secs(1))).await);
    assert!(refused.contains("enqueue_at") && refused.contains("3650 days"), "{refused}");
    assert!(
        invalid(queue.send(message("A1").enqueue_at(last).delay(secs(1))).await).contains("delay")
    );
    let refused = queue.send(Message::new("A1").enqueue_at(last)).await.unwrap_err();
    queue.send(refused.into_message().group("A")).await?;
    assert_eq!(queue.stats().await?.scheduled, 1);
    Ok(())
}

cases! {
    a_scheduled_message_blocks_nothing_and_joins_the_end_of_its_group,
    messages_join_by_their_times_and_then_by_their_sends,
    a_time_that_has_passed_is_due_at_once,
    a_message_that_falls_due_wakes_a_receiver,
    it_is_deduplicated_at_the_send,
    retention_begins_at_the_join_and_the_queue_delay_does_not_apply,
    it_takes_its_room_at_the_send_so_that_nothing_can_refuse_the_join,
    a_peek_shows_it_and_a_purge_removes_it,
    it_keeps_its_id_and_large_body_as_a_dead_letter,
    a_transaction_and_a_batch_can_schedule,
    more_than_a_slice_can_fall_due_together,
    a_bad_time_is_refused_and_the_message_handed_back,
}
