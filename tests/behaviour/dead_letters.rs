//! Moving a message that keeps failing to another queue.

use crate::harness::*;

async fn a_message_moves_after_exactly_its_attempts_and_its_group_goes_on(t: &Fixture) -> Outcome {
    let (queue, dead) = t.with_dead_letters(3).await?;
    queue.put("A1 A2").await?;
    queue.fail("A1 A1").await?;
    assert_eq!(dead.contents().await?, "");
    queue.fail("A1").await?;
    assert_eq!(queue.consume().await?, "A2");
    assert_eq!(dead.consume().await?, "A1");
    Ok(())
}

async fn a_dead_letter_keeps_its_identity_and_says_where_and_why(t: &Fixture) -> Outcome {
    let ((queue, dead), start) = (t.with_dead_letters(2).await?, t.now());
    let sent = queue.send(message("A1").dedup_id("x").attribute("size", 7)).await?;
    queue.fail("A1").await?;
    t.advance(secs(5)).await;
    queue.take("A1").await?.nack_with(Nack::new().reason("no such account")).await?;

    let moved = dead.take("A1").await?;
    assert_eq!((moved.id(), moved.group(), moved.dedup_id()), (sent.id(), "A", Some("x")));
    assert_eq!(moved.attribute("size"), Some(&7.into()));
    assert_eq!((moved.receive_count(), moved.attempts()), (3, 1));
    assert_eq!((moved.sent_at(), moved.first_received_at()), (start + secs(5), Some(start)));
    let letter = moved.dead_letter().unwrap();
    assert_eq!((&*letter.source, letter.receive_count), ("jobs", 2));
    assert_eq!(letter.reason.as_deref(), Some("no such account"));
    assert_eq!((letter.sent_at, letter.moved_at), (start, start + secs(5)));
    assert_eq!(dead.totals().await?.redelivered, 0);
    dead.ack(moved.receipt()).await?;
    assert_eq!(dead.contents().await?, "");
    Ok(())
}

async fn an_expired_lease_moves_the_message_with_no_further_call(t: &Fixture) -> Outcome {
    let (queue, dead) = t.with_dead_letters(1).await?;
    queue.put("A1").await?;
    drop(queue.take("A1").await?);
    t.advance(secs(30)).await;
    let reason = dead.take("A1").await?.dead_letter().unwrap().reason.clone();
    assert_matches!(reason, Some(reason) if reason.contains("expired"));
    Ok(())
}

async fn a_dead_letter_skips_the_window_delay_and_rules_for_new_sends(t: &Fixture) -> Outcome {
    let (queue, dead) = t.with_dead_letters(1).await?;
    dead.reconfigure(fifo().delay(secs(60)).require_dedup_id(true)).await?;
    dead.send(message("B1").dedup_id("x")).await?;
    queue.send(message("A1").dedup_id("x")).await?;
    queue.put("A2").await?;
    queue.fail("A1 A2").await?;
    assert_eq!(dead.consume().await?, "A1 A2");
    Ok(())
}

async fn the_key_of_a_dead_letter_stays_in_its_source(t: &Fixture) -> Outcome {
    let (queue, _dead) = t.with_dead_letters(1).await?;
    queue.send(message("A1").dedup_id("x")).await?;
    queue.fail("A1").await?;
    assert!(queue.send(message("A1").dedup_id("x")).await?.is_duplicate());
    Ok(())
}

async fn a_queue_that_names_itself_moves_the_message_to_the_back(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().dead_letter_after(1, "jobs")).await?;
    queue.put("A1 A2").await?;
    queue.fail("A1").await?;
    assert_eq!(queue.consume().await?, "A2 A1");
    Ok(())
}

async fn two_queues_dead_letter_into_each_other_under_load(t: &Fixture) -> Outcome {
    let (one, two) = t.with_dead_letters(1).await?;
    two.reconfigure(fifo().dead_letter_after(1, "jobs")).await?;
    for queue in [&one, &two] {
        queue.put("A1 A2 B1 B2 C1 C2").await?;
    }
    let other = two.clone();
    in_parallel(4, &one, async move |one, thread| {
        let queue = if thread % 2 == 0 { &one } else { &other };
        for _ in 0..3000 {
            queue.receive().await?.nack().await?;
        }
        Ok(())
    })
    .await?;
    for stats in [one.stats().await?, two.stats().await?] {
        assert_eq!((stats.messages(), stats.totals.dead_lettered), (6, 6000));
    }
    Ok(())
}

cases! {
    a_message_moves_after_exactly_its_attempts_and_its_group_goes_on,
    a_dead_letter_keeps_its_identity_and_says_where_and_why,
    an_expired_lease_moves_the_message_with_no_further_call,
    a_dead_letter_skips_the_window_delay_and_rules_for_new_sends,
    the_key_of_a_dead_letter_stays_in_its_source,
    a_queue_that_names_itself_moves_the_message_to_the_back,
    two_queues_dead_letter_into_each_other_under_load,
}
