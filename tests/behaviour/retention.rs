//! Removing messages by age, on a queue that asks for it.

use crate::harness::*;

async fn each_message_leaves_when_its_own_period_ends(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().retention(secs(60))).await?;
    queue.put("A1").await?;
    t.advance(secs(10)).await;
    queue.put("A2").await?;
    t.advance(millis(49_999)).await;
    assert_eq!(queue.contents().await?, "A1 A2");
    t.advance(millis(1)).await;
    assert_eq!(queue.totals().await?.expired_by_retention, 1);
    assert_eq!(queue.consume().await?, "A2");
    Ok(())
}

async fn it_removes_held_in_flight_and_delayed_heads_and_frees_their_groups(
    t: &Fixture,
) -> Outcome {
    let queue = t.queue(fifo().retention(secs(20)).hold_after(1)).await?;
    queue.put("H1 F1").await?;
    queue.fail("H1").await?;
    let in_flight = queue.take("F1").await?;
    queue.send(message("D1").delay(secs(600))).await?;
    t.advance(secs(10)).await;
    queue.put("H2 F2 D2").await?;
    t.advance(secs(10)).await;
    assert_eq!(lost(in_flight.ack().await).0, LeaseEnd::Removed);
    assert_eq!(queue.contents().await?, "H2 F2 D2");
    assert_eq!(queue.receive_batch(10).await?.len(), 3);
    Ok(())
}

async fn a_change_applies_to_stored_messages(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().retention(secs(60))).await?;
    queue.put("A1").await?;
    queue.reconfigure(fifo()).await?;
    t.advance(secs(100)).await;
    queue.put("B1").await?;
    assert_eq!(queue.contents().await?, "A1 B1");
    queue.reconfigure(fifo().retention(secs(60))).await?;
    assert_eq!(queue.contents().await?, "B1");
    Ok(())
}

async fn a_deep_group_expires_whole(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().retention(secs(60))).await?;
    queue.send_batch(vec![message("A1"); 5000]).await?.all_ok()?;
    t.advance(secs(60)).await;
    assert_eq!(queue.totals().await?.expired_by_retention, 5000);
    Ok(())
}

async fn a_dead_letters_period_starts_again_only_on_a_fifo_queue(t: &Fixture) -> Outcome {
    for (name, config, expected) in [("fifo", fifo(), "A1"), ("standard", standard(), "")] {
        let dead = t.broker().create_queue(name, config.clone().retention(secs(60))).await?;
        let config = config.dead_letter_after(1, name);
        let queue = t.broker().create_queue(format!("{name} source"), config).await?;
        queue.put("A1").await?;
        t.advance(secs(50)).await;
        queue.fail("A1").await?;
        t.advance(secs(10)).await;
        assert_eq!(dead.contents().await?, expected);
    }
    Ok(())
}

cases! {
    each_message_leaves_when_its_own_period_ends,
    #[not_reopened = "only a receipt outlives its broker, and its ack passes for a repeat"]
    it_removes_held_in_flight_and_delayed_heads_and_frees_their_groups,
    a_change_applies_to_stored_messages,
    a_deep_group_expires_whole,
    a_dead_letters_period_starts_again_only_on_a_fifo_queue,
}
