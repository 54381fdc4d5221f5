//! The ways to receive: waiting or not, singly, in a batch or as a stream.

use crate::harness::*;

async fn a_receive_that_does_not_wait_returns_nothing_at_once(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    assert_matches!(queue.try_receive().await?, None);
    assert_matches!(queue.receive_timeout(secs(0)).await?, None);
    assert_eq!(queue.receive_batch_with(5, ReceiveOptions::new().wait(secs(0))).await?.len(), 0);
    assert_eq!(queue.totals().await?.empty_receives, 3);
    Ok(())
}

async fn a_timed_receive_gives_up_on_time(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let mut single = t.waiting(queue.receive_timeout(secs(5))).await;
    let batch = t.waiting(queue.receive_batch_with(9, ReceiveOptions::new().wait(secs(5)))).await;
    t.advance(millis(4999)).await;
    assert!(single.still_waits().await);
    t.advance(millis(1)).await;
    assert_matches!(single.woken().await?, None);
    assert_eq!(batch.woken().await?.len(), 0);
    assert_eq!(queue.totals().await?.empty_receives, 2);
    Ok(())
}

async fn a_timed_receive_gets_a_message_due_at_its_last_moment(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let receiver = t.waiting(queue.receive_timeout(secs(5))).await;
    queue.send(message("A1").delay(secs(5))).await?;
    t.advance(secs(5)).await;
    assert_eq!(receiver.woken().await?.as_deref().map(text), Some("A1"));
    Ok(())
}

async fn a_batch_has_one_message_of_each_group_up_to_its_size(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 A2 B1 C1 C2").await?;
    assert_eq!(bodies(&queue.receive_batch(2).await?), "A1 B1");
    assert_eq!(bodies(&queue.receive_batch(2).await?), "C1");
    Ok(())
}

async fn a_batch_waits_for_one_message_and_no_more(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let receiver = t.waiting(queue.receive_batch(10)).await;
    queue.put("A1").await?;
    assert_eq!(bodies(&receiver.woken().await?), "A1");
    Ok(())
}

async fn a_receive_can_set_its_own_visibility_timeout(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 B1 C1").await?;
    drop(queue.receive_with(ReceiveOptions::new().visibility_timeout(None)).await?);
    drop(queue.receive_with(ReceiveOptions::new().visibility_timeout(secs(5))).await?);
    drop(queue.stream().visibility_timeout(secs(100)).next().await);
    for (step, expected) in [(5, "B1"), (94, ""), (1, "C1"), (1_000_000, "")] {
        t.advance(secs(step)).await;
        assert_eq!(queue.consume().await?, expected);
    }
    Ok(())
}

async fn an_unlimited_lease_never_expires(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().visibility_timeout(None)).await?;
    queue.put("A1").await?;
    let delivery = queue.take("A1").await?;
    t.advance(limits::DURATION * 2).await;
    assert_eq!((delivery.deadline(), delivery.ack().await), (None, Ok(())));
    Ok(())
}

async fn a_lease_of_zero_counts_as_a_receive_and_leaves_the_group_open(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 B1").await?;
    let batch =
        queue.receive_batch_with(10, ReceiveOptions::new().visibility_timeout(secs(0))).await?;
    assert_eq!(bodies(&batch), "A1 B1");
    assert_eq!(lost(batch[0].ack().await), (LeaseEnd::Expired, secs(0), Some(1)));
    assert_eq!(queue.take("A1").await?.receive_count(), 2);
    Ok(())
}

async fn a_stream_fetches_nothing_ahead_and_yields_one_of_a_group(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 A2 B1").await?;
    let mut stream = queue.stream();
    let a1 = stream.next().await.unwrap()?;
    assert_eq!(queue.counts().await?, (2, 1, 0));
    assert_eq!(text(&*stream.next().await.unwrap()?), "B1");
    let next = t.waiting(stream.next()).await;
    a1.ack().await?;
    assert_eq!(text(&*next.woken().await.unwrap()?), "A2");
    Ok(())
}

async fn a_timed_receive_on_a_paused_queue_gives_up_on_time(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.pause().await?;
    let receiver = t.waiting(queue.receive_timeout(secs(5))).await;
    queue.put("A1").await?;
    t.advance(secs(5)).await;
    assert_matches!(receiver.woken().await?, None);
    Ok(())
}

async fn the_longest_duration_waits_for_ever(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let mut receiver = t.waiting(queue.receive_timeout(Duration::MAX)).await;
    t.advance(limits::DURATION + secs(1)).await;
    assert!(receiver.still_waits().await);
    queue.put("A1").await?;
    assert_eq!(receiver.woken().await?.unwrap().body(), "A1");
    Ok(())
}

cases! {
    a_receive_that_does_not_wait_returns_nothing_at_once,
    a_timed_receive_gives_up_on_time,
    a_timed_receive_gets_a_message_due_at_its_last_moment,
    a_batch_has_one_message_of_each_group_up_to_its_size,
    a_batch_waits_for_one_message_and_no_more,
    a_receive_can_set_its_own_visibility_timeout,
    an_unlimited_lease_never_expires,
    a_lease_of_zero_counts_as_a_receive_and_leaves_the_group_open,
    a_stream_fetches_nothing_ahead_and_yields_one_of_a_group,
    a_timed_receive_on_a_paused_queue_gives_up_on_time,
    the_longest_duration_waits_for_ever,
}
