//! Promise 9. A send or ack reported as done survives a power cut, and no consumer sees a message
//! that a crash could take back. Receive counts survive too.
//!
//! Faults in the middle of a write are for each store's own tests.

use futures_lite::future::poll_once;

use crate::harness::*;

async fn a_reported_send_survives_with_its_identity_and_place(t: &Fixture) -> Outcome {
    let config = fifo().hold_after(7);
    let queue = t.queue(config.clone()).await?;
    let sent = queue.send(message("A1").attribute("size", 7)).await?;
    queue.put("A2").await?;
    let queue = t.reopen().await?;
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
    let queue = t.reopen().await?;
    assert_eq!(queue.send(message("A1").dedup_id("x")).await?.id(), sent.id());
    assert_eq!(queue.contents().await?, "");
    Ok(())
}

async fn a_message_that_was_received_is_never_taken_back(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let receiver = t.waiting(queue.receive()).await;
    let mut send = Box::pin(queue.send(message("A1")));
    drop(poll_once(&mut send).await);
    let seen = receiver.woken().await?.id();
    let queue = t.reopen().await?;
    assert_eq!(queue.peek(PeekQuery::new()).await?[0].id(), seen);
    Ok(())
}

async fn receive_counts_survive_and_old_receipts_are_refused(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1").await?;
    let old = queue.take("A1").await?.receipt();
    // A power cut may forget a receive, unless a later write has been reported as done.
    queue.put("A2").await?;
    let queue = t.reopen().await?;
    t.advance(secs(30)).await;
    assert_eq!(queue.take("A1").await?.receive_count(), 2);
    assert_eq!(lost(queue.ack(old).await).0, LeaseEnd::Superseded);
    Ok(())
}

async fn a_dead_letter_is_in_exactly_one_queue_afterwards(t: &Fixture) -> Outcome {
    let (queue, _dead) = t.with_dead_letters(1).await?;
    queue.put("A1 A2").await?;
    queue.dead_letter_head("A").await?;
    assert_eq!(t.reopen().await?.contents().await?, "A2");
    assert_eq!(t.broker().queue("dead").await?.contents().await?, "A1");
    Ok(())
}

cases! {
    needs a durable store:
    a_reported_send_survives_with_its_identity_and_place,
    a_reported_ack_survives_and_so_does_its_key,
    a_message_that_was_received_is_never_taken_back,
    receive_counts_survive_and_old_receipts_are_refused,
    a_dead_letter_is_in_exactly_one_queue_afterwards,
}
