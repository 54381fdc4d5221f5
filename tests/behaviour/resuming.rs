//! Getting a delivery back from its receipt, and the time to compare its deadline with.

use crate::harness::*;

async fn a_resumed_delivery_is_the_same_and_nothing_changes(t: &Fixture) -> Outcome {
    let (queue, body) = (t.queue(fifo()).await?, large("A1"));
    queue.send(message(&body).attribute("tier", 1)).await?;
    let first = queue.take(&body).await?;
    t.advance(secs(10)).await;
    let before = queue.stats().await?;
    let again = queue.find_delivery(&first.receipt()).await?;
    assert_eq!((again.id(), text(&again), again.receive_count()), (first.id(), &*body, 1));
    assert_eq!(again.attribute("tier"), Some(&1.into()));
    assert_eq!((again.receipt(), again.deadline()), (first.receipt(), first.deadline()));
    assert_eq!(queue.stats().await?, before);
    again.ack().await?;
    assert_eq!(queue.contents().await?, "");
    Ok(())
}

async fn it_has_the_deadline_of_the_last_extension(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1").await?;
    let receipt = queue.take("A1").await?.receipt();
    queue.extend(&receipt, secs(100)).await?;
    t.advance(secs(99)).await;
    assert_eq!(queue.find_delivery(&receipt).await?.deadline(), Some(t.now() + secs(1)));
    Ok(())
}

async fn a_lease_that_has_ended_is_not_resumed_on_either_kind(t: &Fixture) -> Outcome {
    for (name, config) in [("ordered", fifo()), ("unordered", standard())] {
        let queue = t.broker().create_queue(name, config).await?;
        queue.put("A1").await?;
        let first = queue.take("A1").await?.receipt();
        t.advance(secs(30)).await;
        assert_eq!(lost(queue.find_delivery(&first).await).0, LeaseEnd::Expired);
        let second = queue.take("A1").await?.receipt();
        assert_eq!(lost(queue.find_delivery(&first).await).0, LeaseEnd::Superseded);
        queue.nack(&second).await?;
        assert_eq!(lost(queue.find_delivery(&second).await).0, LeaseEnd::Released);
        let third = queue.take("A1").await?.receipt();
        queue.ack(&third).await?;
        assert_eq!(lost(queue.find_delivery(&third).await).0, LeaseEnd::Removed);
        assert_eq!(queue.totals().await?.late_acks, 0);
    }
    Ok(())
}

async fn only_the_queue_that_issued_a_receipt_resumes_it(t: &Fixture) -> Outcome {
    let (queue, other) = t.with_dead_letters(1).await?;
    queue.put("A1").await?;
    let receipt = queue.take("A1").await?.receipt();
    assert!(invalid(other.find_delivery(&receipt).await).contains("another queue"));
    Ok(())
}

async fn a_broker_tells_the_time_of_its_clock_until_it_is_closed(t: &Fixture) -> Outcome {
    let before_any_queue = t.broker().now()?;
    t.advance(millis(1500)).await;
    assert_eq!([t.broker().now()?, before_any_queue + millis(1500)], [t.now(); 2]);
    t.broker().close().await?;
    assert_matches!(t.broker().now(), Err(Error::BrokerClosed));
    Ok(())
}

cases! {
    a_resumed_delivery_is_the_same_and_nothing_changes,
    it_has_the_deadline_of_the_last_extension,
    a_lease_that_has_ended_is_not_resumed_on_either_kind,
    only_the_queue_that_issued_a_receipt_resumes_it,
    a_broker_tells_the_time_of_its_clock_until_it_is_closed,
}
