//! Delays, on a queue and on a message.

use crate::harness::*;

async fn the_queue_delay_runs_from_each_send(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().delay(secs(10))).await?;
    queue.put("A1").await?;
    t.advance(secs(4)).await;
    queue.put("A2").await?;
    assert_eq!(queue.counts().await?, (0, 0, 2));
    t.advance(secs(6)).await;
    assert_eq!(queue.consume().await?, "A1");
    t.advance(secs(4)).await;
    assert_eq!(queue.consume().await?, "A2");
    Ok(())
}

async fn a_message_delay_replaces_the_queue_delay(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().delay(secs(10))).await?;
    queue.send(message("A1").delay(secs(20))).await?;
    queue.send(message("B1").delay(secs(0))).await?;
    queue.put("C1").await?;
    for expected in ["B1", "C1", "A1"] {
        assert_eq!(queue.consume().await?, expected);
        t.advance(secs(10)).await;
    }
    Ok(())
}

async fn a_retry_is_not_delayed_again(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().delay(secs(10))).await?;
    queue.put("A1").await?;
    t.advance(secs(10)).await;
    queue.fail("A1").await?;
    assert_eq!(queue.offers().await?, "A1");
    Ok(())
}

async fn on_a_fifo_queue_a_new_delay_applies_to_waiting_messages(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1").await?;
    queue.reconfigure(fifo().delay(secs(60))).await?;
    assert_eq!(queue.offers().await?, "");
    t.advance(secs(10)).await;
    queue.reconfigure(fifo().delay(secs(15))).await?;
    assert_eq!(queue.counts().await?, (0, 0, 1));
    t.advance(secs(5)).await;
    assert_eq!(queue.offers().await?, "A1");
    Ok(())
}

async fn on_a_standard_queue_a_new_delay_applies_only_to_new_messages(t: &Fixture) -> Outcome {
    let queue = t.queue(standard().delay(secs(60))).await?;
    queue.put("A1").await?;
    queue.reconfigure(standard()).await?;
    queue.put("A2").await?;
    assert_eq!(queue.consume().await?, "A2");
    t.advance(secs(60)).await;
    assert_eq!(queue.consume().await?, "A1");
    Ok(())
}

async fn a_delay_is_never_cut_short_by_rounding(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.send(message("A1").delay(Duration::from_nanos(1))).await?;
    assert_eq!(queue.offers().await?, "");
    t.advance(millis(1)).await;
    assert_eq!(queue.offers().await?, "A1");
    Ok(())
}

async fn the_longest_delay_ends_on_time(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.send(message("A1").delay(limits::DURATION)).await?;
    t.advance(limits::DURATION - millis(1)).await;
    assert_eq!(queue.offers().await?, "");
    t.advance(millis(1)).await;
    assert_eq!(queue.offers().await?, "A1");
    Ok(())
}

cases! {
    the_queue_delay_runs_from_each_send,
    a_message_delay_replaces_the_queue_delay,
    a_retry_is_not_delayed_again,
    on_a_fifo_queue_a_new_delay_applies_to_waiting_messages,
    on_a_standard_queue_a_new_delay_applies_only_to_new_messages,
    a_delay_is_never_cut_short_by_rounding,
    the_longest_delay_ends_on_time,
}
