//! On a durable store a receive leases its messages, and then waits for that to be written. One
//! that is dropped in between is undone, in the store too, and so is one that is not polled again
//! until its leases have ended.

use futures_lite::future::poll_once;

use crate::harness::*;

/// The writer can finish before the first poll does. Then the queue is set up again.
const TRIES: u32 = 1000;

type Receive<T = ()> = fn(&Queue) -> Call<'_, T>;

/// Sends `names`, and fails the head `failures` times. Returns a `receive` that has leased them all
/// and still waits for the store.
async fn half_done<'a, T>(
    queue: &'a Queue,
    names: &str,
    failures: u32,
    receive: Receive<T>,
) -> Outcome<Call<'a, T>> {
    for _ in 0..TRIES {
        queue.put(names).await?;
        for _ in 0..failures {
            queue.fail(names.split(' ').next().unwrap()).await?;
        }
        let mut receive = receive(queue);
        if poll_once(&mut receive).await.is_none() {
            assert_eq!(queue.counts().await?, (0, names.split(' ').count() as u64, 0));
            return Ok(receive);
        }
        queue.purge().await?;
    }
    panic!("the receive never had to wait for the store");
}

/// Cancels a first and a last attempt, with small and large bodies, and looks before and after a
/// crash.
async fn charges_nothing(t: &Fixture, names: &str, receive: Receive) -> Outcome {
    for (names, failures) in [(names.to_owned(), 0), (names.to_owned(), 1), (large(names), 0)] {
        let queue = t.queue(fifo().hold_after(failures + 1).count_every_receive(true)).await?;
        drop(half_done(&queue, &names, failures, receive).await?);
        for _ in 0..2 {
            for (index, message) in queue.peek(PeekQuery::new()).await?.iter().enumerate() {
                let charged = if index == 0 { failures } else { 0 };
                assert_eq!((message.receive_count(), message.attempts()), (charged, charged));
                assert_eq!(message.first_received_at().is_some(), charged > 0);
                assert_eq!((message.state(), message.last_error()), (MessageState::Visible, None));
            }
            // It is undone in the background.
            t.broker().sync().await?;
            t.cut_power();
        }
        let again = queue.take_runs().await?;
        assert_eq!((bodies(&again), again[0].attempts()), (names, failures + 1));
        queue.ack_batch(again).await?.all_ok()?;
    }
    Ok(())
}

async fn a_dropped_future_charges_nothing(t: &Fixture) -> Outcome {
    charges_nothing(t, "A1", |queue| Box::pin(async { drop(queue.receive().await) })).await
}

async fn a_dropped_stream_charges_nothing(t: &Fixture) -> Outcome {
    charges_nothing(t, "A1", |queue| Box::pin(async { drop(queue.stream().next().await) })).await
}

async fn a_dropped_batch_of_leading_runs_charges_nothing(t: &Fixture) -> Outcome {
    charges_nothing(t, "A1 A2 A3 B1 B2", |queue| Box::pin(async { drop(queue.take_runs().await) }))
        .await
}

async fn a_waiting_receiver_gets_the_whole_run_that_was_dropped(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let cancelled = half_done(&queue, "A1 A2 A3", 0, Queue::take_runs).await?;
    let options = ReceiveOptions::new().leading_run();
    let receiver = t.waiting(queue.receive_batch_with(10, options)).await;
    drop(cancelled);
    let run = receiver.woken().await?;
    assert_eq!((bodies(&run).as_str(), run[0].receive_count()), ("A1 A2 A3", 1));
    Ok(())
}

async fn a_receive_dropped_after_its_lease_ended_spares_the_next_lease(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let cancelled = half_done(&queue, "A1", 0, |queue| queue.try_receive()).await?;
    t.advance(secs(30)).await;
    let next = queue.take("A1").await?;
    drop(cancelled);
    assert_eq!(queue.offers().await?, "");
    assert_eq!(next.ack().await, Ok(()));
    Ok(())
}

async fn a_receive_dropped_after_a_purge_brings_nothing_back(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let cancelled = half_done(&queue, "A1", 0, |queue| queue.try_receive()).await?;
    queue.purge().await?;
    drop(cancelled);
    queue.put("A2").await?;
    t.cut_power();
    assert_eq!(queue.consume().await?, "A2");
    Ok(())
}

async fn a_receive_left_unpolled_past_its_lease_takes_a_new_one(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    for name in ["A1".to_owned(), large("A2")] {
        let neglected = half_done(&queue, &name, 0, |queue| queue.receive()).await?;
        t.advance(secs(30)).await;
        let delivery = neglected.await?;
        assert_eq!((text(&delivery), delivery.receive_count()), (&*name, 1));
        assert_eq!(delivery.ack().await, Ok(()));
    }
    Ok(())
}

async fn a_receive_left_unpolled_does_not_share_the_next_lease(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let neglected = half_done(&queue, "A1", 0, |queue| queue.try_receive()).await?;
    t.advance(secs(30)).await;
    let next = queue.take("A1").await?;
    assert_matches!(neglected.await, Ok(None));
    assert_eq!(next.ack().await, Ok(()));
    Ok(())
}

cases! {
    needs a durable store:
    a_dropped_future_charges_nothing,
    a_dropped_stream_charges_nothing,
    a_dropped_batch_of_leading_runs_charges_nothing,
    a_waiting_receiver_gets_the_whole_run_that_was_dropped,
    a_receive_dropped_after_its_lease_ended_spares_the_next_lease,
    a_receive_dropped_after_a_purge_brings_nothing_back,
    a_receive_left_unpolled_past_its_lease_takes_a_new_one,
    a_receive_left_unpolled_does_not_share_the_next_lease,
}
