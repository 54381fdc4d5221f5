//! Promise 7. Dropping a future loses no message and no wake-up. A cancelled write happens wholly
//! or not at all. A cancelled receive charges no attempt and blocks no group.

use futures_lite::future::poll_once;

use crate::harness::*;

async fn a_receive_dropped_while_waiting_takes_nothing(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    drop(t.waiting(queue.receive()).await);
    drop(t.waiting(queue.receive_batch(10)).await);
    drop(t.waiting(queue.receive_timeout(secs(5))).await);
    queue.put("A1").await?;
    assert_eq!(queue.take("A1").await?.receive_count(), 1);
    Ok(())
}

async fn a_receive_dropped_after_its_wake_up_charges_no_attempt(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(1)).await?;
    let cancelled = t.waiting(queue.receive()).await;
    queue.put("A1").await?;
    drop(cancelled);
    let delivery = queue.receive().await?;
    assert_eq!((delivery.receive_count(), delivery.attempts()), (1, 1));
    Ok(())
}

async fn a_dropped_receive_passes_its_wake_up_on(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    for survivor in 0..3 {
        let mut receivers = Vec::new();
        for _ in 0..3 {
            receivers.push(t.waiting(queue.receive()).await);
        }
        queue.put("A1").await?;
        let survivor = receivers.remove(survivor);
        drop(receivers);
        let delivery = survivor.woken().await?;
        assert_eq!(delivery.receive_count(), 1);
        delivery.ack().await?;
    }
    Ok(())
}

async fn a_stream_that_is_no_longer_polled_swallows_no_wake_up(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let mut neglected = queue.stream();
    drop(t.waiting(neglected.next()).await);
    let receiver = t.waiting(queue.receive()).await;
    queue.put("A1").await?;
    assert_eq!(text(&*receiver.woken().await?), "A1");
    queue.put("B1").await?;
    assert_eq!(text(&*neglected.next().await.unwrap()?), "B1");
    Ok(())
}

async fn a_dropped_waiting_send_leaves_nothing_and_passes_its_wake_up_on(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().max_group_bytes(SIZE + 1)).await?;
    queue.put("A1").await?;
    let cancelled = t.waiting(queue.send_wait(message("A2").dedup_id("x"))).await;
    let survivor = t.waiting(queue.send_wait(message("A3").dedup_id("x"))).await;
    queue.take("A1").await?.ack().await?;
    drop(cancelled);
    assert!(!survivor.woken().await?.is_duplicate());
    assert_eq!(queue.consume().await?, "A3");
    Ok(())
}

async fn a_cancelled_send_happens_wholly_or_not_at_all(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    drop(queue.send(message("A0")));
    drop(poll_once(queue.send(message("A1").dedup_id("x"))).await);
    // A key without its message would lose A1, and a message without its key would double it.
    queue.send(message("A1").dedup_id("x")).await?;
    assert_eq!(queue.consume().await?, "A1");
    Ok(())
}

async fn a_cancelled_ack_can_be_repeated(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 A2").await?;
    let delivery = queue.take("A1").await?;
    drop(poll_once(delivery.ack()).await);
    delivery.ack().await?;
    assert_eq!(queue.totals().await?.acked, 1);
    assert_eq!(queue.offers().await?, "A2");
    Ok(())
}

cases! {
    a_receive_dropped_while_waiting_takes_nothing,
    a_receive_dropped_after_its_wake_up_charges_no_attempt,
    a_dropped_receive_passes_its_wake_up_on,
    a_stream_that_is_no_longer_polled_swallows_no_wake_up,
    a_dropped_waiting_send_leaves_nothing_and_passes_its_wake_up_on,
    a_cancelled_send_happens_wholly_or_not_at_all,
    a_cancelled_ack_can_be_repeated,
}
