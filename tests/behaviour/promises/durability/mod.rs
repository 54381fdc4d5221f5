//! Promise 9. A send or ack reported as done survives a power cut, and no consumer sees a message
//! that a crash could take back. Receive counts survive too.
//!
//! Faults in the middle of a write are for each store's own tests.

mod cancelled_receives;
mod keys;
mod leases;
mod options;
mod settings;
mod waits;

use futures_lite::future::poll_once;

use crate::harness::*;

async fn a_reported_send_survives_with_its_identity_and_place(t: &Fixture) -> Outcome {
    let config = fifo().hold_after(7);
    let queue = t.queue(config.clone()).await?;
    let sent = queue.send(message("A1").attribute("size", 7)).await?;
    queue.put("A2").await?;
    t.cut_power();
    assert_eq!(queue.config().await?, config);
    assert!(queue.send(message("A3")).await?.sequence() > sent.sequence());
    let delivery = queue.take("A1").await?;
    assert_eq!((delivery.id(), delivery.attribute("size")), (sent.id(), Some(&7.into())));
    assert_eq!(queue.contents().await?, "A1 A2 A3");
    Ok(())
}

async fn a_reported_ack_survives_and_so_does_its_key(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let sent = queue.send(message("A1").dedup_id("x")).await?;
    queue.take("A1").await?.ack().await?;
    t.cut_power();
    assert_eq!(queue.send(message("A1").dedup_id("x")).await?.id(), sent.id());
    assert_eq!(queue.contents().await?, "");
    Ok(())
}

async fn a_message_that_was_received_is_never_taken_back(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let receiver = t.waiting(queue.receive()).await;
    let mut send = queue.send(message("A1"));
    drop(poll_once(&mut send).await);
    let seen = receiver.woken().await?.id();
    t.cut_power();
    assert_eq!(queue.peek(PeekQuery::new()).await?[0].id(), seen);
    Ok(())
}

async fn a_cancelled_batch_is_kept_with_its_keys_or_not_at_all(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    for round in 0..20 {
        let names = large("A1 B1 A2");
        let keyed = |name: &str| message(name).dedup_id(format!("{round} {}", &name[..2]));
        let batch = Vec::from_iter(names.split(' ').map(keyed));
        drop(poll_once(queue.send_batch(batch.clone())).await);
        if round % 2 == 0 {
            t.broker().sync().await?;
        }
        t.cut_power();
        let was_kept = !queue.contents().await?.is_empty();
        let again = queue.send_batch(batch).await?.all_ok()?;
        assert_eq!(Vec::from_iter(again.iter().map(Sent::is_duplicate)), [was_kept; 3]);
        assert_eq!(queue.consume().await?, names);
    }
    Ok(())
}

async fn a_dead_letter_is_in_exactly_one_queue_afterwards(t: &Fixture) -> Outcome {
    let (queue, dead) = t.with_dead_letters(1).await?;
    queue.put("A1 A2").await?;
    queue.dead_letter_head("A").await?;
    t.cut_power();
    assert_eq!(queue.contents().await?, "A2");
    assert_eq!(dead.contents().await?, "A1");
    Ok(())
}

async fn a_dead_letter_that_was_acked_comes_back_to_neither_queue(t: &Fixture) -> Outcome {
    let (queue, dead) = t.with_dead_letters(1).await?;
    queue.put("A1").await?;
    queue.fail("A1").await?;
    dead.take("A1").await?.ack().await?;
    t.cut_power();
    assert_eq!([queue.contents().await?, dead.contents().await?], ["", ""]);
    Ok(())
}

async fn a_dead_letter_keeps_its_details_and_its_way_back(t: &Fixture) -> Outcome {
    let ((queue, dead), start) = (t.with_dead_letters(2).await?, t.now());
    let sent = queue.send(message("A1").dedup_id("x").attribute("size", 7)).await?;
    queue.fail("A1").await?;
    t.advance(secs(5)).await;
    queue.take("A1").await?.nack_with(Nack::new().reason("no such account")).await?;
    t.cut_power();
    let moved = &dead.peek(PeekQuery::new()).await?[0];
    assert_eq!((moved.id(), moved.group(), moved.dedup_id()), (sent.id(), "A", Some("x")));
    assert_eq!((moved.receive_count(), moved.attempts()), (2, 0));
    assert_eq!((moved.sent_at(), moved.first_received_at()), (start + secs(5), Some(start)));
    let letter = moved.dead_letter().unwrap();
    assert_eq!((&*letter.source, letter.receive_count), ("jobs", 2));
    assert_eq!(letter.reason.as_deref(), Some("no such account"));
    assert_eq!((letter.sent_at, letter.moved_at), (start, start + secs(5)));

    dead.redrive(Redrive::all()).await?;
    t.cut_power();
    assert_eq!(dead.contents().await?, "");
    let again = queue.take("A1").await?;
    assert_eq!((again.receive_count(), again.dead_letter()), (1, None));
    assert_eq!(again.attribute("size"), Some(&7.into()));
    Ok(())
}

async fn attributes_of_every_type_survive(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let attributes: [(&str, AttributeValue); 10] = [
        ("binary", vec![0, 255].into()),
        ("binary, empty", Vec::<u8>::new().into()),
        ("bool", true.into()),
        ("bool, false", false.into()),
        ("float", f64::MIN_POSITIVE.into()),
        ("float, infinite", f64::NEG_INFINITY.into()),
        ("integer", i64::MAX.into()),
        ("integer, negative", i64::MIN.into()),
        ("text", "é\0🦀".into()),
        ("text, empty", "".into()),
    ];
    let add = |message: Message, (name, value)| message.attribute(name, value);
    queue.send(attributes.clone().into_iter().fold(message("A1"), add)).await?;
    t.cut_power();
    let delivery = queue.take("A1").await?;
    let found = delivery.attributes().map(|(name, value)| (name, value.clone()));
    assert_eq!(Vec::from_iter(found), attributes);
    Ok(())
}

async fn a_store_or_a_queue_that_was_only_just_made_takes_writes(t: &Fixture) -> Outcome {
    t.cut_power();
    let queue = t.queue(fifo()).await?;
    t.cut_power();
    queue.put("A1").await?;
    t.cut_power();
    assert_eq!(queue.consume().await?, "A1");
    Ok(())
}

async fn a_deleted_queue_leaves_nothing_to_the_next_of_its_name(t: &Fixture) -> Outcome {
    let old = t.queue(fifo()).await?;
    let first = old.send(message("A1").dedup_id("x")).await?;
    old.pause_group("A").await?;
    t.broker().delete_queue("jobs").await?;
    t.cut_power();
    let new = t.queue(fifo()).await?;
    t.cut_power();
    assert_ne!(new.send(message("A2").dedup_id("x")).await?.id(), first.id());
    assert_eq!(new.consume().await?, "A2");
    Ok(())
}

async fn the_sequence_number_of_a_message_that_has_left_is_not_used_again(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let acked = queue.send(message("A1")).await?;
    queue.consume().await?;
    t.cut_power();
    let next = queue.send(message("A2")).await?;
    assert!(next.sequence() > acked.sequence() && next.id() != acked.id());
    Ok(())
}

cases! {
    needs a durable store:
    a_reported_send_survives_with_its_identity_and_place,
    a_reported_ack_survives_and_so_does_its_key,
    a_message_that_was_received_is_never_taken_back,
    a_cancelled_batch_is_kept_with_its_keys_or_not_at_all,
    a_dead_letter_is_in_exactly_one_queue_afterwards,
    a_dead_letter_that_was_acked_comes_back_to_neither_queue,
    a_dead_letter_keeps_its_details_and_its_way_back,
    attributes_of_every_type_survive,
    a_store_or_a_queue_that_was_only_just_made_takes_writes,
    a_deleted_queue_leaves_nothing_to_the_next_of_its_name,
    the_sequence_number_of_a_message_that_has_left_is_not_used_again,
}
