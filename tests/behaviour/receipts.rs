//! Ack, nack and extend, by delivery and by printed receipt.

use crate::harness::*;

fn printed(delivery: Delivery) -> Result<Receipt> {
    delivery.receipt().to_string().parse()
}

async fn a_printed_receipt_settles_without_its_delivery(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 A2").await?;
    queue.nack(printed(queue.take("A1").await?)?).await?;
    queue.nack_after(printed(queue.take("A1").await?)?, secs(5)).await?;
    assert_eq!(queue.blocked("A").await?, Some(Blocked::BackingOff));
    t.advance(secs(5)).await;
    queue.ack(printed(queue.take("A1").await?)?).await?;
    assert_eq!(queue.contents().await?, "A2");
    Ok(())
}

async fn each_receive_has_a_new_receipt_that_is_safe_in_a_url(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.send(Message::new("A1").group("?/ é".repeat(200))).await?;
    let first = queue.take("A1").await?.receipt();
    queue.nack(&first).await?;
    assert_ne!(queue.take("A1").await?.receipt(), first);
    let text = first.to_string();
    assert!(
        text.len() < 100 && text.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_".contains(&c))
    );
    Ok(())
}

async fn a_damaged_receipt_does_not_parse(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1").await?;
    let text = queue.take("A1").await?.receipt().to_string();
    for at in 0..text.len() {
        let (start, end) = (&text[..at], &text[at + 1..]);
        let other = if &text[at..=at] == "A" { "B" } else { "A" };
        for damaged in [start.to_owned(), [start, other, end].concat(), [start, "é", end].concat()]
        {
            assert!(invalid(damaged.parse::<Receipt>()).starts_with("invalid receipt"));
        }
    }
    Ok(())
}

async fn a_receipt_works_only_on_the_queue_that_issued_it(t: &Fixture) -> Outcome {
    let old = t.queue(fifo()).await?;
    old.put("A1").await?;
    let foreign = old.take("A1").await?;
    t.broker().delete_queue("jobs").await?;
    let new = t.queue(fifo()).await?;
    new.put("A1").await?;
    let _in_flight = new.take("A1").await?;
    assert!(invalid(new.ack(&foreign).await).contains("issued by another queue"));
    assert!(invalid(new.ack(foreign.receipt()).await).contains("issued by another queue"));
    assert_eq!(new.counts().await?, (0, 1, 0));
    Ok(())
}

async fn an_ack_can_be_repeated_but_not_undone(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 A2").await?;
    let delivery = queue.take("A1").await?;
    delivery.ack().await?;
    delivery.ack().await?;
    queue.ack(delivery.receipt()).await?;
    assert_eq!(lost(delivery.nack().await).0, LeaseEnd::Removed);
    assert_eq!(lost(queue.extend(delivery.receipt(), secs(5)).await).0, LeaseEnd::Removed);
    let totals = queue.totals().await?;
    assert_eq!((totals.acked, totals.late_acks), (1, 0));
    assert_eq!(queue.contents().await?, "A2");
    Ok(())
}

async fn an_extension_counts_from_now_and_keeps_the_receipt_valid(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1").await?;
    let delivery = queue.take("A1").await?;
    let receipt = delivery.receipt();
    for _ in 0..5 {
        t.advance(secs(29)).await;
        delivery.extend(secs(30)).await?;
        assert_eq!(delivery.deadline(), Some(t.now() + secs(30)));
    }
    assert_eq!(queue.offers().await?, "");
    assert_eq!(queue.ack(receipt).await, Ok(()));
    assert_eq!(queue.contents().await?, "");
    Ok(())
}

async fn lateness_is_counted_from_the_extended_deadline(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1").await?;
    let receipt = queue.take("A1").await?.receipt();
    queue.extend(&receipt, secs(100)).await?;
    t.advance(secs(103)).await;
    assert_eq!(lost(queue.ack(receipt).await), (LeaseEnd::Expired, secs(3), Some(1)));
    Ok(())
}

async fn an_extension_can_shorten_a_lease_or_end_it(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().visibility_timeout(None)).await?;
    queue.put("A1").await?;
    queue.take("A1").await?.extend(secs(0)).await?;
    queue.take("A1").await?.extend(secs(2)).await?;
    assert_eq!(queue.offers().await?, "");
    t.advance(secs(2)).await;
    assert_eq!(queue.offers().await?, "A1");
    Ok(())
}

async fn lateness_counts_from_an_extension_made_by_receipt(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1").await?;
    let receipt = queue.take("A1").await?.receipt();
    queue.extend(&receipt, secs(600)).await?;
    t.advance(secs(601)).await;
    let _second = queue.take("A1").await?;
    assert_eq!(lost(queue.ack(receipt).await), (LeaseEnd::Superseded, secs(1), Some(2)));
    Ok(())
}

async fn an_extension_leaves_the_receipt_equal(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1").await?;
    let delivery = queue.take("A1").await?;
    let before = delivery.receipt();
    delivery.extend(secs(600)).await?;
    assert_eq!(delivery.receipt(), before);
    Ok(())
}

async fn a_receipt_keeps_the_time_of_its_receive(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 B1").await?;
    let first = queue.take("A1").await?;
    t.advance(secs(5)).await;
    first.extend(secs(60)).await?;
    let second = printed(queue.take("B1").await?)?;
    assert_eq!(second.received_at() - printed(first)?.received_at(), secs(5));
    Ok(())
}

cases! {
    a_printed_receipt_settles_without_its_delivery,
    each_receive_has_a_new_receipt_that_is_safe_in_a_url,
    a_damaged_receipt_does_not_parse,
    a_receipt_works_only_on_the_queue_that_issued_it,
    an_ack_can_be_repeated_but_not_undone,
    #[not_reopened = "only a receipt outlives its broker, and it cannot tell a new deadline"]
    an_extension_counts_from_now_and_keeps_the_receipt_valid,
    lateness_is_counted_from_the_extended_deadline,
    an_extension_can_shorten_a_lease_or_end_it,
    lateness_counts_from_an_extension_made_by_receipt,
    an_extension_leaves_the_receipt_equal,
    a_receipt_keeps_the_time_of_its_receive,
}
