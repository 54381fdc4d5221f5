//! Promise 3. A blocked, deep or hot group never delays another's delivery. Ready groups are
//! served in the order they became ready.
//!
//! That a call costs the same at any depth is a matter for the benchmarks.

use crate::harness::*;

async fn blocked_groups_do_not_delay_another(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(2)).await?;
    queue.put("H1 H2").await?;
    queue.fail("H1 H1").await?;
    queue.put("F1 F2 R1 R2").await?;
    let _in_flight = queue.take("F1").await?;
    queue.take("R1").await?.nack_after(secs(9)).await?;
    queue.send(message("D1").delay(secs(9))).await?;
    queue.pause_group("P").await?;
    queue.put("P1 D2 B1 B2").await?;
    assert_eq!(queue.consume().await?, "B1 B2");
    Ok(())
}

async fn a_deep_blocked_group_does_not_hide_another(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.send_batch(std::iter::repeat_n(message("A1"), 130_000)).await?.all_ok()?;
    let _in_flight = queue.take("A1").await?;
    queue.put("B1").await?;
    assert_eq!(queue.offers().await?, "B1");
    Ok(())
}

async fn a_hot_group_takes_turns_with_the_others(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 A2 A3 A4 B1 B2 C1").await?;
    assert_eq!(queue.consume().await?, "A1 B1 C1 A2 B2 A3 A4");
    Ok(())
}

async fn a_failing_group_takes_turns_with_the_others(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 B1").await?;
    queue.fail("A1").await?;
    assert_eq!(queue.consume().await?, "B1 A1");
    Ok(())
}

async fn groups_are_served_in_the_order_they_became_ready(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().visibility_timeout(secs(10))).await?;
    queue.put("A1 B1 B2").await?;
    let (_expires_at_10, b1) = (queue.take("A1").await?, queue.take("B1").await?);
    queue.send(message("C1").delay(secs(7))).await?;
    queue.send(message("D1").delay(secs(3))).await?;
    t.advance(secs(5)).await;
    b1.ack().await?;
    t.advance(secs(3)).await;
    queue.put("E1").await?;
    t.advance(secs(3)).await;
    queue.put("F1").await?;
    assert_eq!(queue.consume().await?, "D1 B2 C1 E1 A1 F1");
    Ok(())
}

async fn groups_with_one_deadline_return_in_the_order_they_were_received(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("E1 B1 D1 A1 C1").await?;
    for _ in 0..3 {
        assert_eq!(queue.offers().await?, "E1 B1 D1 A1 C1");
        t.advance(secs(30)).await;
    }
    Ok(())
}

async fn a_group_that_was_paused_joins_the_back_when_resumed(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 B1").await?;
    queue.pause_group("A").await?;
    queue.resume_group("A").await?;
    assert_eq!(queue.consume().await?, "B1 A1");
    Ok(())
}

cases! {
    blocked_groups_do_not_delay_another,
    a_deep_blocked_group_does_not_hide_another,
    a_hot_group_takes_turns_with_the_others,
    a_failing_group_takes_turns_with_the_others,
    groups_are_served_in_the_order_they_became_ready,
    groups_with_one_deadline_return_in_the_order_they_were_received,
    a_group_that_was_paused_joins_the_back_when_resumed,
}
