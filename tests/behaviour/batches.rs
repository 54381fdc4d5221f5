//! Sending and settling many messages in one call, with a result for each.

use crate::harness::*;

fn succeeded<T, E>(results: &[Result<T, E>]) -> Vec<bool> {
    results.iter().map(Result::is_ok).collect()
}

async fn a_batch_can_be_of_any_size(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    for size in [0, 1, 11, 5000] {
        let sent = queue.send_batch(vec![message("A1"); size]).await?.all_ok()?;
        let options = ReceiveOptions::new().leading_run().wait(secs(0));
        let received = queue.receive_batch_with(usize::MAX, options).await?;
        assert!(received.iter().map(|delivery| delivery.id()).eq(sent.iter().map(Sent::id)));
        assert_eq!(queue.ack_batch(received).await?.all_ok()?.len(), size);
    }
    Ok(())
}

async fn a_bad_entry_fails_alone_and_is_handed_back(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let batch =
        [message("A1"), Message::new("no group"), message("A2").dedup_id(""), message("A3")];
    let results = queue.send_batch(batch).await?;
    assert_eq!(succeeded(&results), [true, false, false, true]);
    assert_eq!(results[1].as_ref().unwrap_err().message().body(), "no group");
    assert!(invalid(results.all_ok()).starts_with("invalid group"));
    assert_eq!(queue.consume().await?, "A1 A3");
    Ok(())
}

async fn of_equal_ids_in_one_batch_the_first_is_kept(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let batch =
        [("A1", "x"), ("A2", "y"), ("A3", "x")].map(|(name, id)| message(name).dedup_id(id));
    let sent = queue.send_batch(batch).await?.all_ok()?;
    assert_eq!(Vec::from_iter(sent.iter().map(Sent::is_duplicate)), [false, false, true]);
    assert_eq!(sent[2].id(), sent[0].id());
    assert_eq!(queue.consume().await?, "A1 A2");
    Ok(())
}

async fn an_entry_that_meets_a_limit_is_not_overtaken_in_its_group(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().max_group_bytes(2 * SIZE)).await?;
    let results = queue.send_batch(["A1", "A2-large", "A3", "B1"].map(message)).await?;
    assert_eq!(succeeded(&results), [true, false, false, true]);
    assert_eq!(queue.consume().await?, "A1 B1");
    for refused in results.into_iter().filter_map(Result::err) {
        let name = refused.message().body().clone();
        queue.send(refused.into_message()).await?;
        assert_eq!(queue.consume().await?, name);
    }
    Ok(())
}

async fn a_lost_lease_fails_alone_in_a_batch(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 B1 C1").await?;
    let batch = queue.receive_batch(3).await?;
    batch[1].nack().await?;
    assert_eq!(succeeded(&queue.extend_batch(&batch, secs(9)).await?), [true, false, true]);
    assert_eq!(succeeded(&queue.ack_batch(&batch).await?), [true, false, true]);
    assert_eq!(queue.contents().await?, "B1");
    Ok(())
}

async fn a_batch_is_extended_and_nacked_by_receipts(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 A2 B1").await?;
    let receipts = Vec::from_iter(queue.take_runs().await?.iter().map(Delivery::receipt));
    queue.extend_batch(&receipts, secs(100)).await?.all_ok()?;
    t.advance(secs(99)).await;
    queue.nack_batch(receipts, Nack::new().after(secs(5))).await?.all_ok()?;
    assert_eq!(queue.counts().await?, (0, 0, 3));
    t.advance(secs(5)).await;
    assert_eq!(queue.offers().await?, "A1 A2 B1");
    Ok(())
}

cases! {
    a_batch_can_be_of_any_size,
    a_bad_entry_fails_alone_and_is_handed_back,
    of_equal_ids_in_one_batch_the_first_is_kept,
    an_entry_that_meets_a_limit_is_not_overtaken_in_its_group,
    a_lost_lease_fails_alone_in_a_batch,
    a_batch_is_extended_and_nacked_by_receipts,
}
