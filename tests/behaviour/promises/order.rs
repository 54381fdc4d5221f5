//! Promise 1. A group's messages are first delivered in the order their sends were accepted. A
//! retry keeps its place. Sequence numbers rise within a group; they and message IDs never repeat.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use crate::harness::*;

async fn a_group_is_delivered_in_send_order(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A3 A1 A2").await?;
    assert_eq!(queue.consume().await?, "A3 A1 A2");
    Ok(())
}

async fn batches_sent_at_one_instant_keep_their_order(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let names = Vec::from_iter((1..=100).map(|n| format!("A{n}")));
    for batch in names.chunks(10) {
        queue.send_batch(batch.iter().map(|name| message(name))).await?.all_ok()?;
    }
    assert_eq!(queue.consume().await?, names.join(" "));
    Ok(())
}

async fn a_retry_keeps_its_place_however_it_failed(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 A2").await?;
    queue.take("A1").await?.nack().await?;
    drop(queue.take("A1").await?);
    t.advance(secs(30)).await;
    drop(queue.take("A1").await?);
    queue.revoke_lease("A").await?;
    assert_eq!(queue.consume().await?, "A1 A2");
    Ok(())
}

async fn a_retry_with_a_delay_keeps_its_place_while_other_groups_flow(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 A2 A3 B1").await?;
    queue.take("A1").await?.nack_after(secs(1)).await?;
    assert_eq!(queue.consume().await?, "B1");
    t.advance(secs(1)).await;
    queue.take("A1").await?.nack_after(secs(1)).await?;
    t.advance(secs(1)).await;
    assert_eq!(queue.consume().await?, "A1 A2 A3");
    Ok(())
}

async fn sequence_numbers_rise_even_after_the_group_was_gone(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let acked = queue.send(message("A1")).await?;
    queue.consume().await?;
    t.advance(secs(3600)).await;
    let purged = queue.send(message("A2")).await?;
    queue.purge_and_forget().await?;
    let last = queue.send(message("A3")).await?;
    assert!(acked.sequence() < purged.sequence() && purged.sequence() < last.sequence());
    Ok(())
}

async fn ids_and_sequence_numbers_never_repeat(t: &Fixture) -> Outcome {
    let mut ids = HashSet::new();
    for name in ["jobs", "other", "jobs"] {
        let queue = t.broker().create_queue(name, fifo()).await?;
        let sent = queue.send_batch(["A1", "B1", "A2", "C1"].map(message)).await?.all_ok()?;
        assert_eq!(sent.iter().map(Sent::sequence).collect::<HashSet<_>>().len(), 4);
        ids.extend(sent.iter().map(|sent| sent.id().to_string()));
        t.broker().delete_queue(name).await?;
    }
    assert_eq!(ids.len(), 12);
    Ok(())
}

async fn order_holds_with_racing_producers_and_failing_consumers(t: &Fixture) -> Outcome {
    const EACH: usize = 2000;
    let queue = t.queue(fifo()).await?;
    let done = Arc::new(Mutex::new(Vec::new()));
    let log = done.clone();
    in_parallel(6, &queue, async move |queue, thread| {
        // Three producers all send the same messages, so each sees the others' as retries.
        if thread < 3 {
            for n in 0..EACH {
                let id = n.to_string();
                queue
                    .send(Message::new(id.clone()).group((n % 5).to_string()).dedup_id(id))
                    .await?;
            }
            return Ok(queue.close().await?);
        }
        let (mut random, mut deliveries) =
            (fastrand::Rng::with_seed(thread as u64), queue.stream());
        while let Some(delivery) = deliveries.next().await.transpose()? {
            if random.u8(..4) == 0 {
                delivery.nack().await?;
            } else {
                log.lock().unwrap().push(text(&delivery).parse::<usize>()?);
                delivery.ack().await?;
            }
        }
        Ok(())
    })
    .await?;
    for group in 0..5 {
        let seen = Vec::from_iter(done.lock().unwrap().iter().copied().filter(|n| n % 5 == group));
        assert_eq!(seen, Vec::from_iter((group..EACH).step_by(5)));
    }
    Ok(())
}

cases! {
    a_group_is_delivered_in_send_order,
    batches_sent_at_one_instant_keep_their_order,
    a_retry_keeps_its_place_however_it_failed,
    a_retry_with_a_delay_keeps_its_place_while_other_groups_flow,
    sequence_numbers_rise_even_after_the_group_was_gone,
    ids_and_sequence_numbers_never_repeat,
    order_holds_with_racing_producers_and_failing_consumers,
}
