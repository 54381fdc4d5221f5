//! Each future is polled by hand, on a manual clock.

use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use laneq::{Broker, ManualClock, Message, PeekQuery, Queue, QueueConfig, ReceiveOptions};

use super::*;

const MIB: usize = 1 << 20;
const WAIT: Duration = Duration::from_secs(20);

async fn queue_with(sizes: &[usize]) -> (Queue, ManualClock) {
    let clock = ManualClock::new();
    let broker = Broker::builder().clock(&clock).memory();
    let config = QueueConfig::standard().max_body_bytes(1 << 30);
    let queue = broker.create_queue("q", config).await.unwrap();
    for &size in sizes {
        queue.send(Message::new(vec![0; size])).await.unwrap();
    }
    (queue, clock)
}

fn taken(budget: &Budget, bytes: usize) -> Charge {
    let mut charge = budget.charge();
    assert!(charge.grow_for_request(bytes));
    charge
}

/// Returns how many it got, with the room that they hold.
async fn receive(budget: &Budget, queue: &Queue, wait: Duration) -> (usize, Reservation) {
    let reservation = Reservation::new(budget);
    let batch = reservation.receive(queue, 10, ReceiveOptions::new(), wait).await.unwrap();
    (batch.len(), reservation)
}

#[tokio::test]
async fn receives_get_full_batches_then_fewer_and_then_wait_with_nothing_leased() {
    let (budget, (queue, _clock)) = (Budget::default(), queue_with(&[MIB; 40]).await);
    let mut served = Vec::new();
    for expected in [10, 2] {
        served.push(receive(&budget, &queue, Duration::ZERO).await);
        assert_eq!(served.last().unwrap().0, expected);
    }
    let mut waiting = pin!(receive(&budget, &queue, Duration::ZERO));
    assert!(waiting.as_mut().now_or_never().is_none());
    assert_eq!(queue.totals().await.unwrap().received, 12);

    let reply = served.remove(0).1.hold(vec![0; 10 * MIB]);
    assert_eq!(waiting.now_or_never().unwrap().0, 9);
    drop(served);
    assert_eq!(budget.0.used.load(Relaxed), reply.len());
}

#[tokio::test]
async fn a_poll_holds_nothing_while_it_is_idle_and_ends_at_its_first_deadline() {
    let (budget, (queue, clock)) = (Budget::default(), queue_with(&[]).await);
    let mut poll = pin!(receive(&budget, &queue, WAIT));
    assert!(poll.as_mut().now_or_never().is_none());
    assert_eq!(budget.0.used.load(Relaxed), 0);

    let full = taken(&budget, TOTAL_BYTES);
    queue.send(Message::new(vec![0; MIB])).await.unwrap();
    assert!(poll.as_mut().now_or_never().is_none());
    queue.purge().await.unwrap();
    clock.advance(WAIT / 2);
    drop(full);
    assert!(poll.as_mut().now_or_never().is_none());
    assert_eq!(budget.0.used.load(Relaxed), 0);
    clock.advance(WAIT / 2);
    assert_eq!(poll.now_or_never().unwrap().0, 0);
}

#[tokio::test]
async fn small_replies_and_requests_pass_those_that_wait_and_large_replies_do_not() {
    let budget = Budget::default();
    let _busy = taken(&budget, LARGE_REPLIES_BYTES - 4 * MIB);
    let ((large, _), (medium, _)) = (queue_with(&[MIB]).await, queue_with(&[MIB / 4]).await);
    let mut first = Box::pin(receive(&budget, &large, WAIT));
    let mut second = pin!(receive(&budget, &medium, WAIT));
    assert!(first.as_mut().now_or_never().is_none() && second.as_mut().now_or_never().is_none());

    let (small, _) = queue_with(&[10_000; 10]).await;
    assert_eq!(receive(&budget, &small, WAIT).now_or_never().unwrap().0, 10);
    drop(taken(&budget, 8 * MIB));
    drop(first);
    assert_eq!(second.now_or_never().unwrap().0, 1);
}

#[tokio::test]
async fn a_message_larger_than_the_budget_goes_alone() {
    let (budget, (queue, _clock)) = (Budget::default(), queue_with(&[40 * MIB, 1]).await);
    let page = Reservation::new(&budget).peek(&queue, PeekQuery::new()).await.unwrap();
    assert_eq!((page.len(), receive(&budget, &queue, WAIT).await.0), (1, 1));
}
