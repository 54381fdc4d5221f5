//! Promise 5. A message has at most one live lease. On a FIFO queue an expired or superseded
//! receipt changes nothing, and its error says how late it was and how often the message has been
//! received. A dropped `Delivery` comes back when its lease ends.

use crate::harness::*;

async fn a_message_has_at_most_one_live_lease(t: &Fixture) -> Outcome {
    for (name, config) in [("fifo", fifo()), ("standard", standard())] {
        let queue = t.broker().create_queue(name, config).await?;
        queue.put("A1").await?;
        for count in 1..=10 {
            let found = in_parallel(4, &queue, async |queue, _| Ok(queue.try_receive().await?));
            let counts = found.await?.into_iter().flatten().map(|found| found.receive_count());
            assert_eq!(Vec::from_iter(counts), [count]);
            t.advance(secs(30)).await;
        }
    }
    Ok(())
}

async fn a_dropped_delivery_comes_back_exactly_when_its_lease_ends(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1").await?;
    drop(queue.take("A1").await?);
    t.advance(millis(29_999)).await;
    assert_eq!(queue.offers().await?, "");
    t.advance(millis(1)).await;
    assert_eq!(queue.take("A1").await?.receive_count(), 2);
    Ok(())
}

async fn an_expired_lease_changes_nothing_and_says_how_late_it_is(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1").await?;
    let stalled = queue.take("A1").await?;
    t.advance(secs(32)).await;
    let expected = (LeaseEnd::Expired, secs(2), Some(1));
    assert_eq!(lost(stalled.ack().await), expected);
    assert_eq!(lost(stalled.nack_after(secs(60)).await), expected);
    assert_eq!(lost(stalled.extend(secs(60)).await), expected);
    assert_eq!(lost(queue.ack(stalled.receipt()).await), expected);
    let error = stalled.ack().await.unwrap_err().to_string();
    assert!(error.contains("expired (2s past the deadline, receive count 1)"), "{error}");
    assert_eq!(queue.offers().await?, "A1");
    Ok(())
}

async fn a_superseded_lease_leaves_the_new_one_untouched(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().visibility_timeout(secs(1))).await?;
    queue.put("A1 A2").await?;
    let stalled = queue.take("A1").await?;
    t.advance(secs(3)).await;
    let current = queue.take("A1").await?;
    let expected = (LeaseEnd::Superseded, secs(2), Some(2));
    assert_eq!(lost(stalled.ack().await), expected);
    assert_eq!(lost(stalled.extend(secs(60)).await), expected);
    assert_eq!(lost(stalled.nack().await), expected);
    assert_eq!(lost(queue.ack(stalled.receipt()).await), expected);
    assert_eq!(
        queue.group("A").await?.unwrap().head.unwrap().blocked_until,
        Some(t.now() + secs(1))
    );
    assert_eq!(queue.offers().await?, "");
    current.ack().await?;
    assert_eq!(queue.offers().await?, "A2");
    Ok(())
}

async fn a_late_ack_is_refused_after_another_receiver_finished(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 A2").await?;
    let stalled = queue.take("A1").await?;
    t.advance(secs(35)).await;
    queue.take("A1").await?.ack().await?;
    assert_eq!(lost(stalled.ack().await), (LeaseEnd::Removed, secs(5), None));
    assert_eq!(lost(queue.ack(stalled.receipt()).await), (LeaseEnd::Removed, secs(5), None));
    assert_eq!(queue.contents().await?, "A2");
    Ok(())
}

async fn a_nack_ends_the_lease(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1").await?;
    let delivery = queue.take("A1").await?;
    delivery.nack().await?;
    assert_eq!(lost(delivery.ack().await), (LeaseEnd::Released, secs(0), Some(1)));
    assert_eq!(lost(delivery.extend(secs(9)).await), (LeaseEnd::Released, secs(0), Some(1)));
    assert_eq!(queue.offers().await?, "A1");
    Ok(())
}

async fn of_a_racing_ack_and_nack_exactly_one_wins(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.send_batch((0..500).map(|n| Message::new("").group(n.to_string()))).await?.all_ok()?;
    let batch = std::sync::Arc::new(queue.receive_batch(500).await?);
    let wins = in_parallel(2, &queue, async move |_, thread| {
        let mut wins = 0;
        for delivery in batch.iter() {
            let result = if thread == 0 { delivery.ack().await } else { delivery.nack().await };
            wins += u64::from(result.is_ok());
        }
        Ok(wins)
    })
    .await?;
    assert_eq!(wins[0] + wins[1], 500);
    assert_eq!(queue.counts().await?, (wins[1], 0, 0));
    Ok(())
}

cases! {
    a_message_has_at_most_one_live_lease,
    a_dropped_delivery_comes_back_exactly_when_its_lease_ends,
    an_expired_lease_changes_nothing_and_says_how_late_it_is,
    a_superseded_lease_leaves_the_new_one_untouched,
    a_late_ack_is_refused_after_another_receiver_finished,
    a_nack_ends_the_lease,
    of_a_racing_ack_and_nack_exactly_one_wins,
}
