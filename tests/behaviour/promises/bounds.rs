//! Promise 8. Past a limit, `send` fails at once, says which, and hands the message back; a waiting
//! variant gives backpressure. An idle queue keeps nothing.
//!
//! The `in_process` tests measure the memory itself.

use crate::harness::*;

fn room_for(messages: u64) -> QueueConfig {
    fifo().max_backlog_bytes(messages * SIZE).max_group_bytes(messages * SIZE)
}

async fn a_full_backlog_refuses_a_send_and_hands_it_back(t: &Fixture) -> Outcome {
    let queue = t.queue(room_for(2)).await?;
    queue.put("A1 B1").await?;
    let third = message("C1").dedup_id("x").delay(secs(3)).attribute("size", 7);
    let (error, back) = queue.send(third).await.unwrap_err().into_parts();
    assert!(error.to_string().starts_with("the queue's backlog is full at 406 bytes;"), "{error}");
    assert_eq!(back.body(), "C1");
    assert_eq!((back.get_group(), back.get_dedup_id()), (Some("C"), Some("x")));
    assert_eq!(back.get_delay(), Some(secs(3)));
    assert_eq!(back.get_attribute("size"), Some(&AttributeValue::Integer(7)));
    Ok(())
}

async fn a_message_takes_room_until_it_is_acked(t: &Fixture) -> Outcome {
    let queue = t.queue(room_for(1)).await?;
    queue.put("A1").await?;
    let delivery = queue.take("A1").await?;
    assert_eq!(full(queue.send(message("B1")).await), (Limit::Backlog, SIZE));
    delivery.ack().await?;
    queue.put("B1").await?;
    assert_eq!(queue.stats().await?.backlog, SIZE);
    Ok(())
}

async fn a_held_group_fills_only_its_own_half_of_the_queue(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(1).max_backlog_bytes(6 * SIZE)).await?;
    queue.put("A1").await?;
    queue.fail("A1").await?;
    queue.put("A2 A3").await?;
    let error = queue.send(message("A4")).await.unwrap_err().to_string();
    assert!(error.starts_with(r#"the backlog of group "A" is full at 609 bytes;"#), "{error}");
    queue.put("B1").await?;
    assert_eq!(queue.consume().await?, "B1");
    Ok(())
}

async fn a_waiting_send_goes_on_when_the_backlog_has_room(t: &Fixture) -> Outcome {
    let queue = t.queue(room_for(1)).await?;
    queue.put("A1").await?;
    let mut sender = t.waiting(queue.send_wait(message("B1"))).await;
    let delivery = queue.take("A1").await?;
    assert!(sender.still_waits().await);
    delivery.ack().await?;
    sender.woken().await?;
    assert_eq!(queue.contents().await?, "B1");
    Ok(())
}

async fn a_waiting_send_goes_on_when_its_own_group_has_room(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().max_group_bytes(SIZE)).await?;
    queue.put("B1 A1").await?;
    let mut to_a = t.waiting(queue.send_wait(message("A2"))).await;
    let to_b = t.waiting(queue.send_wait(message("B2"))).await;
    queue.take("B1").await?.ack().await?;
    to_b.woken().await?;
    assert!(to_a.still_waits().await);
    Ok(())
}

async fn a_waiting_send_goes_on_when_a_key_expires(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().max_window_bytes(40)).await?;
    queue.send(message("A1").dedup_id("x")).await?;
    let mut sender = t.waiting(queue.send_wait(message("A2").dedup_id("y"))).await;
    t.advance(secs(299)).await;
    assert!(sender.still_waits().await);
    t.advance(secs(1)).await;
    assert!(!sender.woken().await?.is_duplicate());
    Ok(())
}

async fn a_waiting_send_goes_on_when_the_limit_is_raised(t: &Fixture) -> Outcome {
    let queue = t.queue(room_for(1)).await?;
    queue.put("A1").await?;
    let sender = t.waiting(queue.send_wait(message("A2"))).await;
    queue.reconfigure(room_for(2)).await?;
    sender.woken().await?;
    assert_eq!(queue.contents().await?, "A1 A2");
    Ok(())
}

async fn room_for_many_lets_every_waiting_send_go_on(t: &Fixture) -> Outcome {
    let queue = t.queue(room_for(3)).await?;
    queue.put("A1 A2 A3").await?;
    let mut senders = Vec::new();
    for name in ["B1", "C1", "D1"] {
        senders.push(t.waiting(queue.send_wait(message(name))).await);
    }
    queue.purge().await?;
    for sender in senders {
        sender.woken().await?;
    }
    assert_eq!(queue.contents().await?, "B1 C1 D1");
    Ok(())
}

async fn a_waiting_send_is_not_stranded_behind_one_that_is_too_large(t: &Fixture) -> Outcome {
    let queue = t.queue(room_for(2)).await?;
    queue.put("A1 B1").await?;
    let mut large = t.waiting(queue.send_wait(message("C1 and some more"))).await;
    let small = t.waiting(queue.send_wait(message("D1"))).await;
    queue.take("A1").await?.ack().await?;
    assert!(large.still_waits().await);
    small.woken().await?;
    assert_eq!(queue.consume().await?, "B1 D1");
    large.woken().await?;
    Ok(())
}

async fn a_message_that_can_never_fit_is_refused_rather_than_kept_waiting(t: &Fixture) -> Outcome {
    let queue = t.queue(room_for(1)).await?;
    let error = invalid(queue.send_wait(message("A10")).await);
    assert!(error.contains("message size: 204 bytes") && error.contains("at most 203"), "{error}");
    Ok(())
}

async fn lowering_a_limit_refuses_new_messages_and_drops_none(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 A2 A3").await?;
    queue.reconfigure(room_for(1)).await?;
    assert_eq!(full(queue.send(message("B1")).await), (Limit::Backlog, SIZE));
    assert_eq!(queue.consume().await?, "A1 A2 A3");
    Ok(())
}

async fn backpressure_from_many_threads_loses_nothing(t: &Fixture) -> Outcome {
    let queue = t.queue(room_for(3).max_group_bytes(2 * SIZE)).await?;
    in_parallel(6, &queue, async |queue, thread| {
        for _ in 0..1000 {
            match ["A1", "A2", "B1"].get(thread) {
                Some(name) => drop(queue.send_wait(message(name)).await?),
                None => queue.receive().await?.ack().await?,
            }
        }
        Ok(())
    })
    .await?;
    assert_eq!(queue.totals().await?.acked, 3000);
    Ok(())
}

async fn one_off_groups_and_keys_are_gone_once_the_window_passes(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let one_off = |n: u32| Message::new("").group(n.to_string()).dedup_id(n.to_string());
    queue.send_batch((0..10_000).map(one_off)).await?.all_ok()?;
    queue.ack_batch(queue.receive_batch(10_000).await?).await?.all_ok()?;
    assert_eq!(queue.stats().await?.window_keys, 10_000);
    t.advance(secs(300)).await;
    let stats = queue.stats().await?;
    assert_eq!((stats.groups, stats.window_keys, stats.backlog), (0, 0, 0));
    assert_eq!(queue.groups(GroupQuery::new()).await?.groups, []);
    Ok(())
}

async fn a_waiting_send_goes_on_when_the_keys_are_forgotten(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().max_window_bytes(40)).await?;
    queue.send(message("A1").dedup_id("x")).await?;
    let sender = t.waiting(queue.send_wait(message("A2").dedup_id("y"))).await;
    queue.purge_and_forget().await?;
    sender.woken().await?;
    assert_eq!(queue.contents().await?, "A2");
    Ok(())
}

async fn a_waiting_send_that_fits_its_group_goes_ahead_of_one_that_does_not(
    t: &Fixture,
) -> Outcome {
    let queue = t.queue(fifo().max_group_bytes(2 * SIZE)).await?;
    queue.put("A1 A2").await?;
    let mut large = t.waiting(queue.send_wait(message("A3 and some more"))).await;
    let small = t.waiting(queue.send_wait(message("A4"))).await;
    queue.take("A1").await?.ack().await?;
    assert!(large.still_waits().await);
    small.woken().await?;
    Ok(())
}

cases! {
    a_full_backlog_refuses_a_send_and_hands_it_back,
    a_message_takes_room_until_it_is_acked,
    a_held_group_fills_only_its_own_half_of_the_queue,
    a_waiting_send_goes_on_when_the_backlog_has_room,
    a_waiting_send_goes_on_when_its_own_group_has_room,
    a_waiting_send_goes_on_when_a_key_expires,
    a_waiting_send_goes_on_when_the_limit_is_raised,
    room_for_many_lets_every_waiting_send_go_on,
    a_waiting_send_is_not_stranded_behind_one_that_is_too_large,
    a_message_that_can_never_fit_is_refused_rather_than_kept_waiting,
    lowering_a_limit_refuses_new_messages_and_drops_none,
    backpressure_from_many_threads_loses_nothing,
    one_off_groups_and_keys_are_gone_once_the_window_passes,
    a_waiting_send_goes_on_when_the_keys_are_forgotten,
    a_waiting_send_that_fits_its_group_goes_ahead_of_one_that_does_not,
}
