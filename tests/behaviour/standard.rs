//! Standard queues: every message stands alone.

use crate::harness::*;

async fn a_group_is_only_a_label_and_is_optional(t: &Fixture) -> Outcome {
    let queue = t.queue(standard()).await?;
    queue.put("A1 A1").await?;
    queue.send(Message::new("bare")).await?;
    let batch = queue.receive_batch(10).await?;
    assert_eq!(bodies(&batch), "A1 bare A1");
    assert_eq!(Vec::from_iter(batch.iter().map(|delivery| delivery.group())), ["A", "", "A"]);
    assert_eq!(bodies(&queue.peek(PeekQuery::new().group("A")).await?), "A1 A1");
    Ok(())
}

async fn an_expired_message_comes_back_ahead_of_later_sends(t: &Fixture) -> Outcome {
    let queue = t.queue(standard()).await?;
    queue.put("A1 A2").await?;
    drop(queue.take("A1").await?);
    t.advance(secs(30)).await;
    assert_eq!(queue.consume().await?, "A1 A2");
    Ok(())
}

async fn a_late_or_superseded_ack_still_removes_the_message(t: &Fixture) -> Outcome {
    let queue = t.queue(standard()).await?;
    queue.put("A1 A2").await?;
    let stalled = queue.receive_batch(2).await?;
    t.advance(secs(30)).await;
    let current = queue.take("A1").await?;
    queue.ack(stalled[0].receipt()).await?;
    stalled[1].ack().await?;
    current.ack().await?;
    let totals = queue.totals().await?;
    assert_eq!((totals.acked, totals.late_acks), (2, 2));
    assert_eq!(lost(current.extend(secs(5)).await).0, LeaseEnd::Removed);
    assert_eq!(queue.contents().await?, "");
    Ok(())
}

async fn a_late_extension_hides_the_message_again(t: &Fixture) -> Outcome {
    let queue = t.queue(standard()).await?;
    queue.put("A1").await?;
    let stalled = queue.take("A1").await?;
    t.advance(secs(30)).await;
    stalled.extend(secs(10)).await?;
    assert_eq!(queue.offers().await?, "");
    t.advance(secs(10)).await;
    assert_eq!(queue.offers().await?, "A1");
    Ok(())
}

async fn a_poison_message_is_held_alone(t: &Fixture) -> Outcome {
    let queue = t.queue(standard().hold_after(1)).await?;
    queue.put("A1 A2").await?;
    queue.fail("A1").await?;
    assert_eq!(queue.consume().await?, "A2");
    assert_eq!(queue.resume_held().await?, 1);
    assert_eq!(queue.consume().await?, "A1");
    Ok(())
}

async fn dead_letters_go_and_come_back(t: &Fixture) -> Outcome {
    let dead = t.broker().create_queue("dead", standard()).await?;
    let queue = t.queue(standard().dead_letter_after(1, "dead")).await?;
    queue.send(Message::new("bare")).await?;
    queue.put("A1 A2").await?;
    queue.fail("bare A1 A2").await?;
    assert_eq!(dead.redrive(Redrive::all().group("A")).await?, 2);
    assert_eq!(dead.redrive(Redrive::all()).await?, 1);
    assert_eq!(queue.consume().await?, "A1 bare A2");
    Ok(())
}

async fn one_label_can_fill_the_whole_backlog(t: &Fixture) -> Outcome {
    let queue = t.queue(standard().max_backlog_bytes(3 * SIZE)).await?;
    queue.put("A1 A2 A3").await?;
    assert_eq!(full(queue.put("A4").await), (Limit::Backlog, 3 * SIZE));
    Ok(())
}

async fn what_only_fifo_has_is_refused_rather_than_ignored(t: &Fixture) -> Outcome {
    let queue = t.queue(standard()).await?;
    assert!(
        invalid(queue.send(message("A1").dedup_id("x")).await).contains("does not deduplicate")
    );
    for (field, config) in [
        ("dedup_window", standard().dedup_window(secs(1))),
        ("content_hash", standard().content_hash(ContentHash::Sha256)),
        ("dedup_scope", standard().dedup_scope(DedupScope::Group)),
        ("content_dedup", standard().content_dedup(true)),
        ("require_dedup_id", standard().require_dedup_id(true)),
        ("max_group_bytes", standard().max_group_bytes(1000)),
    ] {
        let error = invalid(queue.reconfigure(config).await);
        assert!(error.starts_with(&format!("invalid {field}: set on a standard queue")), "{error}");
    }
    assert_matches!(queue.group("A").await, Err(Error::WrongKind { .. }));
    assert_matches!(queue.groups(GroupQuery::new()).await, Err(Error::WrongKind { .. }));
    assert_matches!(queue.pause_group("A").await, Err(Error::WrongKind { .. }));
    assert_matches!(queue.purge_group("A").await, Err(Error::WrongKind { .. }));
    Ok(())
}

async fn many_expired_messages_come_back_in_send_order(t: &Fixture) -> Outcome {
    let queue = t.queue(standard()).await?;
    queue.put("A1 A2 A3 A4 A5").await?;
    for _ in 0..3 {
        assert_eq!(queue.offers().await?, "A1 A2 A3 A4 A5");
        t.advance(secs(30)).await;
    }
    Ok(())
}

cases! {
    a_group_is_only_a_label_and_is_optional,
    an_expired_message_comes_back_ahead_of_later_sends,
    a_late_or_superseded_ack_still_removes_the_message,
    a_late_extension_hides_the_message_again,
    a_poison_message_is_held_alone,
    dead_letters_go_and_come_back,
    one_label_can_fill_the_whole_backlog,
    what_only_fifo_has_is_refused_rather_than_ignored,
    many_expired_messages_come_back_in_send_order,
}
