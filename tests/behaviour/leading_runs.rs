//! Visibility is per message: a group yields its leading run of visible messages, and stops at
//! the first that is in flight. These are the cases recorded against Amazon SQS.

use crate::harness::*;

/// A queue with leases of 10 seconds, and A1, A2 and A3 received together.
async fn three_in_flight(t: &Fixture) -> Outcome<(Queue, [Delivery; 3])> {
    let queue = t.queue(fifo().visibility_timeout(secs(10))).await?;
    queue.put("A1 A2 A3").await?;
    let run = queue.take_runs().await?.try_into().expect("three messages");
    Ok((queue, run))
}

async fn a_later_send_waits_behind_the_run(t: &Fixture) -> Outcome {
    let (queue, _run) = three_in_flight(t).await?;
    queue.put("A4").await?;
    assert_eq!(queue.offers().await?, "");
    Ok(())
}

async fn with_the_first_acked_the_rest_still_block(t: &Fixture) -> Outcome {
    let (queue, [first, ..]) = three_in_flight(t).await?;
    queue.put("A4").await?;
    first.ack().await?;
    assert_eq!(queue.offers().await?, "");
    Ok(())
}

async fn with_all_acked_a_waiting_receive_gets_the_next(t: &Fixture) -> Outcome {
    let (queue, run) = three_in_flight(t).await?;
    queue.put("A4").await?;
    let receiver = t.waiting(queue.receive()).await;
    queue.ack_batch(&run).await?.all_ok()?;
    assert_eq!(text(&*receiver.woken().await?), "A4");
    Ok(())
}

async fn with_all_expired_all_come_back(t: &Fixture) -> Outcome {
    let (queue, _run) = three_in_flight(t).await?;
    t.advance(secs(10)).await;
    assert_eq!(queue.offers().await?, "A1 A2 A3");
    Ok(())
}

async fn with_the_first_released_only_it_comes_back(t: &Fixture) -> Outcome {
    let (queue, [first, ..]) = three_in_flight(t).await?;
    first.nack().await?;
    assert_eq!(queue.offers().await?, "A1");
    Ok(())
}

async fn with_the_first_expired_only_it_comes_back(t: &Fixture) -> Outcome {
    let (queue, [first, ..]) = three_in_flight(t).await?;
    first.extend(secs(2)).await?;
    t.advance(secs(2)).await;
    assert_eq!(queue.offers().await?, "A1");
    Ok(())
}

async fn with_the_first_extended_nothing_comes_back_until_it_expires(t: &Fixture) -> Outcome {
    let (queue, [first, ..]) = three_in_flight(t).await?;
    first.extend(secs(15)).await?;
    t.advance(secs(12)).await;
    assert_eq!(queue.offers().await?, "");
    t.advance(secs(4)).await;
    assert_eq!(queue.offers().await?, "A1 A2 A3");
    Ok(())
}

async fn with_the_second_extended_the_first_comes_back(t: &Fixture) -> Outcome {
    let (queue, [_, second, _]) = three_in_flight(t).await?;
    second.extend(secs(15)).await?;
    t.advance(secs(10)).await;
    assert_eq!(queue.offers().await?, "A1");
    Ok(())
}

async fn with_the_third_extended_the_first_two_come_back(t: &Fixture) -> Outcome {
    let (queue, [.., third]) = three_in_flight(t).await?;
    third.extend(secs(15)).await?;
    t.advance(secs(10)).await;
    assert_eq!(queue.offers().await?, "A1 A2");
    Ok(())
}

async fn the_second_can_be_acked_first(t: &Fixture) -> Outcome {
    let (queue, [_, second, _]) = three_in_flight(t).await?;
    second.ack().await?;
    assert_eq!(queue.offers().await?, "");
    assert_eq!(queue.counts().await?, (0, 2, 0));
    assert_eq!(queue.contents().await?, "A1 A3");
    t.advance(secs(10)).await;
    assert_eq!(queue.offers().await?, "A1 A3");
    Ok(())
}

async fn a_batch_takes_all_it_can_from_one_group_then_fills_up(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 B1 A2 A3 B2").await?;
    let batch = queue.receive_batch_with(4, ReceiveOptions::new().leading_run()).await?;
    assert_eq!(bodies(&batch), "A1 A2 A3 B1");
    Ok(())
}

async fn groups_that_were_waiting_come_before_one_returning_from_flight(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 B1 A2 B2 A3 A4").await?;
    let batch = queue.receive_batch_with(2, ReceiveOptions::new().leading_run()).await?;
    queue.ack_batch(batch).await?.all_ok()?;
    assert_eq!(queue.offers().await?, "B1 B2 A3 A4");
    Ok(())
}

async fn a_run_stops_at_a_delayed_message(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let batch = [message("A1"), message("A2").delay(secs(5)), message("A3")];
    queue.send_batch(batch).await?.all_ok()?;
    assert_eq!(queue.offers().await?, "A1");
    Ok(())
}

async fn a_batch_can_keep_to_the_run_of_one_group(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 B1 A2 C1 B2 A3 B3 B4 B5").await?;
    let one_group = || ReceiveOptions::new().one_group().wait(Duration::ZERO);
    for expected in ["A1 A2 A3", "B1 B2 B3 B4", "C1", ""] {
        assert_eq!(bodies(&queue.receive_batch_with(4, one_group()).await?), expected);
    }
    let waiting = t.waiting(queue.receive_batch_with(4, ReceiveOptions::new().one_group())).await;
    queue.send_batch(["D1", "E1", "D2"].map(message)).await?.all_ok()?;
    assert_eq!(bodies(&waiting.woken().await?), "D1 D2");
    assert_eq!(queue.offers().await?, "E1");
    Ok(())
}

async fn on_a_standard_queue_one_group_is_one_message(t: &Fixture) -> Outcome {
    let queue = t.queue(standard()).await?;
    queue.put("A1 A2").await?;
    assert_eq!(
        bodies(&queue.receive_batch_with(4, ReceiveOptions::new().one_group()).await?),
        "A1"
    );
    Ok(())
}

cases! {
    a_batch_can_keep_to_the_run_of_one_group,
    on_a_standard_queue_one_group_is_one_message,
    a_later_send_waits_behind_the_run,
    with_the_first_acked_the_rest_still_block,
    with_all_acked_a_waiting_receive_gets_the_next,
    with_all_expired_all_come_back,
    with_the_first_released_only_it_comes_back,
    with_the_first_expired_only_it_comes_back,
    with_the_first_extended_nothing_comes_back_until_it_expires,
    with_the_second_extended_the_first_comes_back,
    with_the_third_extended_the_first_two_come_back,
    the_second_can_be_acked_first,
    a_batch_takes_all_it_can_from_one_group_then_fills_up,
    groups_that_were_waiting_come_before_one_returning_from_flight,
    a_run_stops_at_a_delayed_message,
}
