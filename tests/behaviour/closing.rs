//! Closing a queue to sends, draining it, and closing the broker.

use crate::harness::*;

async fn a_closed_queue_refuses_sends_and_delivers_what_it_has(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 A2").await?;
    queue.close().await?;
    queue.close().await?;
    let refused = queue.send(message("A3")).await.unwrap_err();
    assert_eq!((refused.error(), &refused.message().body()[..]), (&Error::QueueClosed, &b"A3"[..]));
    assert!(queue.stats().await?.closed);
    assert_eq!(queue.consume().await?, "A1 A2");
    assert_matches!(queue.receive().await, Err(Error::Drained));
    assert_matches!(queue.receive_timeout(secs(5)).await, Err(Error::Drained));
    assert_matches!(queue.try_receive().await, Ok(None));
    Ok(())
}

async fn closing_an_empty_queue_ends_every_wait(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let mut stream = queue.stream();
    let next = t.waiting(stream.next()).await;
    let receiver = t.waiting(queue.receive_batch(10)).await;
    let drained = t.waiting(queue.drained()).await;
    queue.close().await?;
    assert_matches!(next.woken().await, None);
    assert_matches!(receiver.woken().await, Err(Error::Drained));
    assert_eq!(drained.woken().await, Ok(()));
    assert_matches!(stream.next().await, None);
    Ok(())
}

async fn closing_hands_a_waiting_send_its_message_back(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().max_group_bytes(SIZE)).await?;
    queue.put("A1").await?;
    let sender = t.waiting(queue.send_wait(message("A2"))).await;
    queue.close().await?;
    let (error, back) = sender.woken().await.unwrap_err().into_parts();
    assert_eq!(error, Error::QueueClosed);
    assert_eq!(back.body(), "A2");
    Ok(())
}

async fn a_stream_ends_only_after_the_last_ack(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1").await?;
    queue.close().await?;
    let mut stream = queue.stream();
    let first = stream.next().await.unwrap()?;
    let next = t.waiting(stream.next()).await;
    first.nack().await?;
    let retry = next.woken().await.unwrap()?;
    let next = t.waiting(stream.next()).await;
    retry.ack().await?;
    assert_matches!(next.woken().await, None);
    Ok(())
}

async fn held_and_delayed_messages_keep_a_queue_from_draining(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(1)).await?;
    queue.put("A1").await?;
    queue.fail("A1").await?;
    queue.send(message("B1").delay(secs(5))).await?;
    queue.close().await?;
    let mut drained = t.waiting(queue.drained()).await;
    t.advance(secs(5)).await;
    assert_eq!(queue.consume().await?, "B1");
    assert!(drained.still_waits().await);
    queue.purge_group("A").await?;
    assert_eq!(drained.woken().await, Ok(()));
    Ok(())
}

async fn dead_lettering_or_retention_of_the_last_message_drains_the_queue(t: &Fixture) -> Outcome {
    let (queue, dead) = t.with_dead_letters(1).await?;
    dead.reconfigure(fifo().retention(secs(60))).await?;
    queue.put("A1").await?;
    queue.close().await?;
    let drained = t.waiting(queue.drained()).await;
    queue.fail("A1").await?;
    assert_eq!(drained.woken().await, Ok(()));
    dead.close().await?;
    let drained = t.waiting(dead.drained()).await;
    t.advance(secs(60)).await;
    assert_eq!(drained.woken().await, Ok(()));
    Ok(())
}

async fn closing_the_broker_wakes_every_waiter(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().max_group_bytes(SIZE).delay(secs(9))).await?;
    queue.put("A1").await?;
    let mut stream = queue.stream();
    let next = t.waiting(stream.next()).await;
    let receiver = t.waiting(queue.receive_timeout(secs(5))).await;
    let sender = t.waiting(queue.send_wait(message("A2"))).await;
    let drained = t.waiting(queue.drained()).await;
    t.broker().close().await?;
    assert_matches!(next.woken().await, Some(Err(Error::BrokerClosed)));
    assert_matches!(stream.next().await, None);
    assert_matches!(receiver.woken().await, Err(Error::BrokerClosed));
    assert_eq!(sender.woken().await.unwrap_err().error(), &Error::BrokerClosed);
    assert_eq!(drained.woken().await, Err(Error::BrokerClosed));
    Ok(())
}

async fn closing_the_broker_reports_what_remains(t: &Fixture) -> Outcome {
    let (queue, _dead) = t.with_dead_letters(1).await?;
    queue.put("A1 B1 B2 B3").await?;
    queue.fail("A1").await?;
    let _in_flight = queue.take("B1").await?;
    let report = t.broker().close().await?;
    assert_eq!(report.messages(), 4);
    assert_eq!((report.queues["jobs"].visible, report.queues["jobs"].in_flight), (2, 1));
    assert_eq!(report.queues["dead"].visible, 1);
    assert_eq!(queue.contents().await?, "B1 B2 B3");
    Ok(())
}

async fn a_closed_broker_refuses_every_change(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1").await?;
    let delivery = queue.take("A1").await?;
    t.broker().close().await?;
    assert_eq!(delivery.ack().await, Err(Error::BrokerClosed));
    assert_eq!(queue.put("A2").await, Err(Error::BrokerClosed));
    assert_eq!(queue.purge().await, Err(Error::BrokerClosed));
    assert_eq!(queue.pause_group("A").await, Err(Error::BrokerClosed));
    assert_eq!(queue.reconfigure(fifo()).await, Err(Error::BrokerClosed));
    assert_matches!(queue.try_receive().await, Err(Error::BrokerClosed));
    assert_matches!(t.queue(fifo()).await, Err(Error::BrokerClosed));
    assert_eq!(t.broker().delete_queue("jobs").await, Err(Error::BrokerClosed));
    Ok(())
}

async fn after_the_broker_closes_inspection_changes_nothing(t: &Fixture) -> Outcome {
    let (queue, _dead) = t.with_dead_letters(1).await?;
    queue.reconfigure(queue.config().await?.retention(secs(60))).await?;
    queue.put("A1 B1").await?;
    let _in_flight = queue.take("A1").await?;
    assert_eq!(t.broker().close().await?.messages(), 2);
    t.advance(secs(3600)).await;
    assert_eq!(queue.contents().await?, "A1 B1");
    Ok(())
}

async fn a_queue_is_drained_once_it_is_closed_and_empty(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    assert!(!queue.is_drained().await?, "it is empty, but open");
    queue.put("A1").await?;
    queue.close().await?;
    assert!(!queue.is_drained().await?, "a message waits");
    let delivery = queue.take("A1").await?;
    assert_matches!(queue.try_receive().await, Ok(None));
    assert!(!queue.is_drained().await?, "a message is in flight");
    delivery.ack().await?;
    assert!(queue.is_drained().await?);
    Ok(())
}

cases! {
    a_closed_queue_refuses_sends_and_delivers_what_it_has,
    closing_an_empty_queue_ends_every_wait,
    closing_hands_a_waiting_send_its_message_back,
    a_stream_ends_only_after_the_last_ack,
    held_and_delayed_messages_keep_a_queue_from_draining,
    dead_lettering_or_retention_of_the_last_message_drains_the_queue,
    closing_the_broker_wakes_every_waiter,
    closing_the_broker_reports_what_remains,
    a_closed_broker_refuses_every_change,
    after_the_broker_closes_inspection_changes_nothing,
    a_queue_is_drained_once_it_is_closed_and_empty,
}
