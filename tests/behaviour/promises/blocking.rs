//! Promise 2. A group yields nothing while its head is in flight, delayed or backing off. A
//! receive that asks for it may take the group's leading run.

use crate::harness::*;

async fn a_group_yields_nothing_while_its_head_is_in_flight(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1").await?;
    let head = queue.take("A1").await?;
    queue.put("A2").await?;
    assert_eq!(queue.offers().await?, "");
    head.ack().await?;
    assert_eq!(queue.offers().await?, "A2");
    Ok(())
}

async fn a_group_yields_nothing_while_its_head_is_delayed(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.send(message("A1").delay(secs(5))).await?;
    queue.put("A2").await?;
    t.advance(millis(4999)).await;
    assert_eq!(queue.offers().await?, "");
    t.advance(millis(1)).await;
    assert_eq!(queue.offers().await?, "A1 A2");
    Ok(())
}

async fn a_group_yields_nothing_while_its_head_backs_off(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 A2").await?;
    queue.take("A1").await?.nack_after(secs(90)).await?;
    t.advance(millis(89_999)).await;
    assert_eq!(queue.offers().await?, "");
    t.advance(millis(1)).await;
    assert_eq!(queue.offers().await?, "A1 A2");
    Ok(())
}

async fn of_eight_receivers_at_once_only_one_gets_the_head(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.send_batch((1..=20).map(|n| message(&format!("A{n}")))).await?.all_ok()?;
    for n in 1..=20 {
        let found = in_parallel(8, &queue, async |queue, _| Ok(queue.try_receive().await?)).await?;
        let found = Vec::from_iter(found.into_iter().flatten());
        assert_eq!(bodies(&found), format!("A{n}"));
        found[0].ack().await?;
    }
    Ok(())
}

async fn only_a_receive_that_asks_takes_the_leading_run(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 A2 A3").await?;
    let batch = queue.receive_batch(10).await?;
    assert_eq!(bodies(&batch), "A1");
    batch[0].ack().await?;
    let batch = queue.receive_batch_with(10, ReceiveOptions::new().leading_run()).await?;
    assert_eq!(bodies(&batch), "A2 A3");
    Ok(())
}

cases! {
    a_group_yields_nothing_while_its_head_is_in_flight,
    a_group_yields_nothing_while_its_head_is_delayed,
    a_group_yields_nothing_while_its_head_backs_off,
    of_eight_receivers_at_once_only_one_gets_the_head,
    only_a_receive_that_asks_takes_the_leading_run,
}
