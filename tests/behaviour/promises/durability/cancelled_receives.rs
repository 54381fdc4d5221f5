//! On a durable store a receive leases its messages, and then waits for that to be written. One
//! that is dropped in between is undone, in the store too.

use futures_lite::future::poll_once;

use crate::harness::*;

/// The writer can finish before the first poll does. Then the queue is set up again.
const TRIES: u32 = 1000;

type Receive = fn(&Queue) -> Call<'_, ()>;

/// Sends `names`, fails its head `failures` times, and drops `receive` when it has leased them all.
async fn cancel(queue: &Queue, names: &str, failures: u32, receive: Receive) -> Outcome {
    for _ in 0..TRIES {
        queue.put(names).await?;
        for _ in 0..failures {
            queue.fail(names.split(' ').next().unwrap()).await?;
        }
        let mut receive = receive(queue);
        if poll_once(&mut receive).await.is_none() {
            assert_eq!(queue.counts().await?, (0, names.split(' ').count() as u64, 0));
            return Ok(());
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
        cancel(&queue, &names, failures, receive).await?;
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
    for _ in 0..TRIES {
        queue.put("A1 A2 A3").await?;
        let mut cancelled = queue.take_runs();
        if poll_once(&mut cancelled).await.is_some() {
            queue.purge().await?;
            continue;
        }
        let options = ReceiveOptions::new().leading_run();
        let receiver = t.waiting(queue.receive_batch_with(10, options)).await;
        drop(cancelled);
        let run = receiver.woken().await?;
        assert_eq!((bodies(&run).as_str(), run[0].receive_count()), ("A1 A2 A3", 1));
        return Ok(());
    }
    panic!("the receive never had to wait for the store");
}

cases! {
    needs a durable store:
    a_dropped_future_charges_nothing,
    a_dropped_stream_charges_nothing,
    a_dropped_batch_of_leading_runs_charges_nothing,
    a_waiting_receiver_gets_the_whole_run_that_was_dropped,
}
