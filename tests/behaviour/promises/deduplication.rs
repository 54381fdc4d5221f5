//! Promise 4. Of all sends with one key inside the window, exactly one is enqueued, and the others
//! return its ID and sequence number. A refused send leaves no key behind. Keys are never evicted.
//! Widening the window revives no expired key, and a change of scope forgets none.

use crate::harness::*;

async fn is_duplicate(queue: &Queue, id: &str) -> Outcome<bool> {
    Ok(queue.send(message("A1").dedup_id(id)).await?.is_duplicate())
}

async fn a_duplicate_is_dropped_and_returns_the_original(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let first = queue.send(message("A1").dedup_id("x")).await?;
    let again = queue.send(message("A2").dedup_id("x")).await?;
    assert_eq!((first.is_duplicate(), again.is_duplicate()), (false, true));
    assert_eq!((again.id(), again.sequence()), (first.id(), first.sequence()));
    assert_eq!(queue.consume().await?, "A1");
    Ok(())
}

async fn the_key_outlives_the_ack_and_a_duplicate_does_not_renew_it(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.send(message("A1").dedup_id("x")).await?;
    queue.take("A1").await?.ack().await?;
    t.advance(secs(299)).await;
    assert!(queue.send(message("A2").dedup_id("x")).await?.is_duplicate());
    t.advance(secs(2)).await;
    assert!(!queue.send(message("A3").dedup_id("x")).await?.is_duplicate());
    assert_eq!(queue.consume().await?, "A3");
    Ok(())
}

async fn the_window_is_counted_from_each_accepted_send(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    for _ in 0..3 {
        let accepted = queue.send(message("A1").dedup_id("x")).await?;
        assert!(!accepted.is_duplicate());
        t.advance(millis(299_999)).await;
        assert_eq!(queue.send(message("A1").dedup_id("x")).await?.id(), accepted.id());
        t.advance(millis(1)).await;
    }
    Ok(())
}

async fn of_racing_sends_exactly_one_is_enqueued_before_any_returns(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let replies = in_parallel(4, &queue, async |queue, _| {
        let mut replies = Vec::new();
        for key in (0..1000).map(|n| n.to_string()) {
            let sent = queue.send(Message::new("").group(&key).dedup_id(&key)).await?;
            let head = queue.group(&key).await?.and_then(|group| group.head);
            assert_eq!(head.map(|head| head.id), Some(sent.id()));
            replies.push(sent);
        }
        Ok(replies)
    })
    .await?;
    for key in 0..1000 {
        assert_eq!(replies.iter().filter(|sent| !sent[key].is_duplicate()).count(), 1);
    }
    assert_eq!(queue.counts().await?, (1000, 0, 0));
    Ok(())
}

async fn a_refused_send_leaves_no_key_behind(t: &Fixture) -> Outcome {
    let config = fifo().max_body_bytes(2).max_backlog_bytes(2 * SIZE + 1).max_group_bytes(SIZE + 1);
    let queue = t.queue(config).await?;
    queue.put("A1 B1").await?;
    let send = async |name| queue.send(message(name).dedup_id("x")).await;
    assert_eq!(full(send("A2").await).0, Limit::GroupBacklog("A".into()));
    assert_eq!(full(send("C1").await).0, Limit::Backlog);
    assert!(invalid(send("C10").await).starts_with("invalid body"));
    assert_eq!(queue.stats().await?.window_keys, 0);
    queue.consume().await?;
    assert!(!send("A2").await?.is_duplicate());
    Ok(())
}

async fn a_full_window_refuses_new_keys_and_evicts_none(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().max_window_bytes(2 * 40)).await?;
    assert!(!is_duplicate(&queue, "x").await?);
    t.advance(secs(100)).await;
    assert!(!is_duplicate(&queue, "y").await?);
    assert_eq!(full(queue.send(message("A1").dedup_id("z")).await), (Limit::Window, 2));
    assert!(is_duplicate(&queue, "x").await?);
    queue.send(message("A1")).await?;
    t.advance(secs(200)).await;
    assert!(!is_duplicate(&queue, "z").await?);
    assert!(is_duplicate(&queue, "y").await?);
    Ok(())
}

async fn a_duplicate_is_recognised_even_when_the_queue_is_full(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().max_group_bytes(SIZE + 1)).await?;
    assert!(!is_duplicate(&queue, "x").await?);
    assert!(is_duplicate(&queue, "x").await?);
    Ok(())
}

async fn widening_the_window_keeps_live_keys_and_revives_none(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().dedup_window(secs(10))).await?;
    is_duplicate(&queue, "expired").await?;
    t.advance(secs(5)).await;
    is_duplicate(&queue, "live").await?;
    t.advance(secs(5)).await;
    queue.reconfigure(fifo().dedup_window(secs(100))).await?;
    assert!(!is_duplicate(&queue, "expired").await?);
    t.advance(secs(94)).await;
    assert!(is_duplicate(&queue, "live").await?);
    t.advance(secs(1)).await;
    assert!(!is_duplicate(&queue, "live").await?);
    Ok(())
}

async fn a_change_of_scope_keeps_each_key_for_the_rest_of_its_window(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    for scope in [DedupScope::Group, DedupScope::Queue] {
        let original = queue.send(message("A1").dedup_id("x")).await?;
        assert!(!original.is_duplicate());
        t.advance(secs(100)).await;
        queue.reconfigure(fifo().dedup_scope(scope)).await?;
        t.advance(millis(199_999)).await;
        let retry = message("A1").dedup_id("x");
        assert_eq!(queue.send(retry.clone()).await?.id(), original.id());
        assert_eq!(queue.send_batch([retry.clone()]).await?.all_ok()?[0].id(), original.id());
        assert_eq!(t.transaction().send(&queue, retry).commit().await?[0].id(), original.id());
        assert_eq!((queue.stats().await?.window_keys, &*queue.consume().await?), (1, "A1"));
        t.advance(millis(1)).await;
    }
    Ok(())
}

async fn a_key_keeps_the_scope_in_which_it_was_accepted(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().dedup_scope(DedupScope::Group)).await?;
    let narrow = queue.send(message("A1").dedup_id("x")).await?.id();
    queue.reconfigure(fifo()).await?;
    let sends = ["A1", "B1", "C1", "A1"].map(|name| message(name).dedup_id("x"));
    let all = sends.into_iter().fold(t.transaction(), |all, one| all.send(&queue, one));
    let ids = Vec::from_iter(all.commit().await?.iter().map(Sent::id));
    assert_eq!(ids, [narrow, ids[1], ids[1], narrow]);
    queue.reconfigure(fifo().dedup_scope(DedupScope::Group)).await?;
    assert_eq!(queue.send(message("D1").dedup_id("x")).await?.id(), ids[1]);
    for name in ["E1", "F1"] {
        queue.send(message(name).dedup_id("y")).await?;
    }
    assert_eq!(queue.consume().await?, "A1 B1 E1 F1");
    Ok(())
}

cases! {
    a_duplicate_is_dropped_and_returns_the_original,
    the_key_outlives_the_ack_and_a_duplicate_does_not_renew_it,
    the_window_is_counted_from_each_accepted_send,
    of_racing_sends_exactly_one_is_enqueued_before_any_returns,
    a_refused_send_leaves_no_key_behind,
    a_full_window_refuses_new_keys_and_evicts_none,
    a_duplicate_is_recognised_even_when_the_queue_is_full,
    widening_the_window_keeps_live_keys_and_revives_none,
    a_change_of_scope_keeps_each_key_for_the_rest_of_its_window,
    a_key_keeps_the_scope_in_which_it_was_accepted,
}
