//! Receives and peeks that take only what their caller has room for.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::harness::*;

fn room_for(limit: u64) -> impl Fn(u64) -> bool + Send + Sync {
    let taken = AtomicU64::new(0);
    move |bytes| taken.fetch_add(bytes, Relaxed) + bytes <= limit
}

async fn a_batch_ends_before_the_first_message_that_does_not_fit(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 A2 A3 B1 C1 D1").await?;
    let runs = ReceiveOptions::new().leading_run();
    let run = queue.receive_batch_within(10, runs, room_for(3 * SIZE - 1)).await?;
    assert_eq!(bodies(&run), "A1 A2");
    let heads = queue.receive_batch_within(10, ReceiveOptions::new(), room_for(2 * SIZE)).await?;
    assert_eq!(bodies(&heads), "B1 C1");
    assert_eq!(queue.counts().await?, (2, 4, 0));
    queue.ack_batch(&run).await?.all_ok()?;
    assert_eq!(queue.consume().await?, "D1 A3");
    Ok(())
}

async fn a_refusal_ends_the_wait_and_costs_the_message_nothing(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(1)).await?;
    let receive = queue.receive_batch_within(10, ReceiveOptions::new(), room_for(SIZE));
    let (cramped, roomy) = (t.waiting(receive).await, t.waiting(queue.receive()).await);
    queue.put(&large("A1")).await?;
    assert_eq!(bodies(&cramped.woken().await?), "");
    let delivery = roomy.woken().await?;
    assert_eq!((text(&delivery), delivery.receive_count()), (&*large("A1"), 1));
    Ok(())
}

async fn a_panic_counts_as_a_refusal(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1").await?;
    let panics = |_| std::panic::resume_unwind(Box::new(()));
    assert_eq!(bodies(&queue.receive_batch_within(1, ReceiveOptions::new(), panics).await?), "");
    assert_eq!(queue.consume().await?, "A1");
    Ok(())
}

async fn a_peek_skips_nothing_to_fit(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put(&format!("A1 B1 {} A3", large("A2"))).await?;
    let peek = |query| queue.peek_within(query, |bytes| bytes <= SIZE);
    assert_eq!(bodies(&peek(PeekQuery::new()).await?), "A1 B1");
    assert_eq!(bodies(&peek(PeekQuery::new().group("A")).await?), "A1");
    assert_eq!(bodies(&queue.peek_within(PeekQuery::new(), room_for(0)).await?), "");
    Ok(())
}

cases! {
    a_batch_ends_before_the_first_message_that_does_not_fit,
    a_refusal_ends_the_wait_and_costs_the_message_nothing,
    a_panic_counts_as_a_refusal,
    a_peek_skips_nothing_to_fit,
}
