//! That the stores do to a case what they claim.

use super::stores::{disk, reopened, simulated};
use super::*;

async fn counts_its_reopenings(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let earlier = t.runs.state().broker.clone();
    queue.put("A1 A2").await?;
    assert_matches!(earlier.queue("jobs").await, Err(Error::BrokerClosed));
    queue.take("A1").await?.ack().await?;
    t.advance(secs(1)).await;
    assert_eq!(t.runs.state().reopenings, 6);

    let drained = t.waiting(queue.drained()).await;
    queue.put("A3").await?;
    assert_eq!(t.runs.state().reopenings, 7);
    drop(drained);
    assert_eq!(queue.totals().await?.sent, 3);
    let (latest, reopenings) = {
        let state = t.runs.state();
        (state.broker.clone(), state.reopenings)
    };
    let totals = latest.queue("jobs").await?.totals().await?;
    assert_eq!((reopenings, totals.recovered, totals.sent), (8, 2, 0));
    Ok(())
}

#[test]
fn reopened_starts_a_new_broker_before_each_step_unless_a_call_waits() {
    run(reopened(), |t| Box::pin(counts_its_reopenings(t)));
}

async fn cannot_show_a_large_body_once_closed(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put(&large("A1")).await?;
    t.broker().close().await?;
    assert_eq!(queue.contents().await, Err(Error::BrokerClosed));
    Ok(())
}

#[test]
fn simulated_keeps_a_large_body_only_on_disk() {
    run(simulated(), |t| Box::pin(cannot_show_a_large_body_once_closed(t)));
}

async fn can_show_only_cached_bodies_once_closed(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put(&large("A1 A2 B1")).await?;
    // An ack makes room in the cache, but only for a later send.
    queue.take(&large("A1")).await?.ack().await?;
    queue.put(&large("A3")).await?;
    t.broker().close().await?;
    assert_eq!(bodies(&queue.peek(PeekQuery::new().group("A")).await?), large("A2 A3"));
    assert_matches!(queue.peek(PeekQuery::new().group("B")).await, Err(Error::BrokerClosed));
    Ok(())
}

#[test]
fn disk_keeps_two_large_bodies_in_memory_and_the_rest_only_on_disk() {
    run(disk(), |t| Box::pin(can_show_only_cached_bodies_once_closed(t)));
}
