//! Whatever makes a message deliverable wakes a receiver that waits.

use crate::harness::*;

/// Starts a receive, which must wait, and returns the body that it gets after `event`.
async fn woken_by(
    t: &Fixture,
    queue: &Queue,
    event: impl Future<Output = Result<()>>,
) -> Outcome<String> {
    let receiver = t.waiting(queue.receive()).await;
    event.await?;
    Ok(bodies(&[receiver.woken().await?]))
}

async fn a_send(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    assert_eq!(woken_by(t, &queue, queue.put("A1")).await?, "A1");
    Ok(())
}

async fn a_nack_or_an_ack_of_a_head(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 B1 B2").await?;
    let (a1, b1) = (queue.take("A1").await?, queue.take("B1").await?);
    assert_eq!(woken_by(t, &queue, a1.nack()).await?, "A1");
    assert_eq!(woken_by(t, &queue, b1.ack()).await?, "B2");
    Ok(())
}

async fn the_end_of_a_delay_a_backoff_or_a_lease(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("L1 B1").await?;
    let _expires_at_30 = queue.take("L1").await?;
    queue.take("B1").await?.nack_after(secs(20)).await?;
    queue.send(message("D1").delay(secs(10))).await?;
    for expected in ["D1", "B1", "L1"] {
        let mut receiver = t.waiting(queue.receive()).await;
        t.advance(millis(9999)).await;
        assert!(receiver.still_waits().await);
        t.advance(millis(1)).await;
        assert_eq!(text(&*receiver.woken().await?), expected);
    }
    Ok(())
}

async fn resuming_the_queue(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.pause().await?;
    queue.put("A1").await?;
    assert_eq!(woken_by(t, &queue, queue.resume()).await?, "A1");
    Ok(())
}

async fn each_repair_of_a_group(t: &Fixture) -> Outcome {
    let (queue, _dead) = t.with_dead_letters(1).await?;
    queue.reconfigure(queue.config().await?.hold_after(1)).await?;
    queue.put("A1 A2").await?;
    queue.fail("A1").await?;
    let resume = async { queue.resume_group("A").await.map(drop) };
    assert_eq!(woken_by(t, &queue, resume).await?, "A1");
    let revoke = async { queue.revoke_lease("A").await.map(drop) };
    assert_eq!(woken_by(t, &queue, revoke).await?, "A1");
    let dead_letter = async { queue.dead_letter_head("A").await.map(drop) };
    assert_eq!(woken_by(t, &queue, dead_letter).await?, "A2");
    Ok(())
}

async fn a_dead_letter_and_its_redrive(t: &Fixture) -> Outcome {
    let (queue, dead) = t.with_dead_letters(1).await?;
    queue.put("A1").await?;
    assert_eq!(woken_by(t, &dead, queue.fail("A1")).await?, "A1");
    dead.revoke_lease("A").await?;
    let redrive = async { dead.redrive(Redrive::all()).await.map(drop) };
    assert_eq!(woken_by(t, &queue, redrive).await?, "A1");
    Ok(())
}

async fn a_shorter_queue_delay(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().delay(secs(60))).await?;
    queue.put("A1").await?;
    assert_eq!(woken_by(t, &queue, queue.reconfigure(fifo())).await?, "A1");
    Ok(())
}

async fn a_batch_wakes_one_receiver_for_each_group(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let mut receivers = Vec::new();
    for _ in 0..3 {
        receivers.push(t.waiting(queue.receive()).await);
    }
    queue.send_batch(["A1", "B1", "C1"].map(message)).await?.all_ok()?;
    let mut received = Vec::new();
    for receiver in receivers {
        received.push(receiver.woken().await?);
    }
    received.sort_by_key(|delivery| delivery.sequence());
    assert_eq!(bodies(&received), "A1 B1 C1");
    Ok(())
}

async fn ready_waits_for_a_message_and_leases_nothing(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.pause().await?;
    queue.send(message("A1").delay(secs(5))).await?;
    let (mut first, second) = (t.waiting(queue.ready()).await, t.waiting(queue.ready()).await);
    t.advance(secs(5)).await;
    assert!(first.still_waits().await);
    queue.resume().await?;
    first.woken().await?;
    second.woken().await?;

    let delivery = queue.take("A1").await?;
    assert_eq!(delivery.receive_count(), 1);
    let last = t.waiting(queue.ready()).await;
    queue.close().await?;
    delivery.ack().await?;
    assert_eq!(last.woken().await, Err(Error::Drained));
    Ok(())
}

async fn a_wait_for_ready_takes_no_wake_up_from_a_receiver(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let (ready, receive) = (t.waiting(queue.ready()).await, t.waiting(queue.receive()).await);
    queue.put("A1").await?;
    ready.woken().await?;
    assert_eq!(text(&*receive.woken().await?), "A1");
    Ok(())
}

cases! {
    #[not_reopened = "an open can make a group look ready until the next receive"]
    ready_waits_for_a_message_and_leases_nothing,
    a_wait_for_ready_takes_no_wake_up_from_a_receiver,
    a_send,
    a_nack_or_an_ack_of_a_head,
    the_end_of_a_delay_a_backoff_or_a_lease,
    resuming_the_queue,
    each_repair_of_a_group,
    a_dead_letter_and_its_redrive,
    a_shorter_queue_delay,
    a_batch_wakes_one_receiver_for_each_group,
}
