//! Cancel, supersede, expiry and the join of a scheduled message. Each message either is delivered
//! or is counted as gone, and never both.

use std::time::{Duration, UNIX_EPOCH};

use crate::explore::Bound::Preemptions;
use crate::explore::{explore, race};
use crate::harness::Settled::Done;
use crate::harness::{Delivery, Queue, fifo};
use crate::types::id::MessageId;
use crate::types::message::Message;

const DUE: u64 = 10;

fn plain() -> Message {
    Message::new("")
}

/// A queue in which 1 is scheduled, and due, but its timer has not fired.
fn with_one_due() -> (Queue, MessageId) {
    let queue = Queue::new(fifo());
    let later = plain().enqueue_at(UNIX_EPOCH + Duration::from_millis(DUE));
    let id = queue.send_like("a", 1, later).unwrap();
    queue.skip(DUE);
    (queue, id)
}

fn acked(delivery: Option<Delivery>) -> Option<u32> {
    delivery.inspect(|one| assert_eq!(one.ack(), Done)).map(|one| one.number())
}

#[test]
fn cancelling_the_head_against_a_receive() {
    explore(Preemptions(3), [(Some(true), Some(2), vec![]), (None, Some(1), vec![2])], || {
        let queue = Queue::new(fifo());
        let first = queue.send_like("a", 1, plain()).unwrap();
        queue.send("a", 2);
        let (cancelled, received) =
            race(&queue, move |queue| queue.cancel(first), Queue::try_receive);
        (cancelled, acked(received), queue.finish())
    });
}

#[test]
fn cancelling_the_second_against_an_ack_and_the_next_receive() {
    explore(Preemptions(3), [(Some(true), Some(3), vec![]), (None, Some(2), vec![3])], || {
        let queue = Queue::holding(fifo(), &[1]);
        let second = queue.send_like("a", 2, plain()).unwrap();
        queue.send("a", 3);
        let first = queue.take();
        let go_on = move |queue: &Queue| acked(Some(first)).and_then(|_| queue.try_receive());
        let (cancelled, received) = race(&queue, move |queue| queue.cancel(second), go_on);
        (cancelled, acked(received), queue.finish())
    });
}

#[test]
fn supersede_against_a_receive() {
    explore(Preemptions(3), [(Some(1), vec![2], 0), (Some(2), vec![], 1)], || {
        let queue = Queue::new(fifo());
        queue.send_like("a", 1, plain().supersede()).unwrap();
        let update = |queue: &Queue| queue.send_like("a", 2, plain().supersede()).unwrap();
        let (_, received) = race(&queue, update, Queue::try_receive);
        let (received, superseded) = (acked(received), queue.totals().superseded);
        (received, queue.finish(), superseded)
    });
}

#[test]
fn two_sends_that_supersede_leave_one() {
    explore(Preemptions(3), [vec![1], vec![2]], || {
        let update = |number| {
            move |queue: &Queue| queue.send_like("a", number, plain().supersede()).unwrap()
        };
        let queue = Queue::new(fifo());
        race(&queue, update(1), update(2));
        queue.finish()
    });
}

#[test]
fn expiry_against_a_receive() {
    explore(Preemptions(3), [(Some(1), 0), (None, 1)], || {
        let queue = Queue::new(fifo());
        queue.send_like("a", 1, plain().expires_after(Duration::from_millis(DUE))).unwrap();
        let ((), received) = race(&queue, |queue| queue.advance(DUE), Queue::try_receive);
        let outcome = (acked(received), queue.totals().expired);
        assert_eq!(queue.finish(), []);
        outcome
    });
}

#[test]
fn a_join_against_a_send_keeps_the_sequence_numbers_in_order() {
    explore(Preemptions(3), [[1, 2], [2, 1]], || {
        let (queue, _) = with_one_due();
        race(&queue, Queue::fire, |queue| queue.send("a", 2));
        let [one, next] = queue.take_run();
        assert!(one.sequence() < next.sequence());
        assert_eq!((one.ack(), next.ack(), queue.finish()), (Done, Done, vec![]));
        [one.number(), next.number()]
    });
}

#[test]
fn a_join_against_a_receive_that_waits() {
    explore(Preemptions(3), [Some(1)], || {
        let (queue, _) = with_one_due();
        let ((), received) = race(&queue, Queue::fire, |queue| queue.receive().wait().ok());
        let received = acked(received);
        assert_eq!(queue.finish(), []);
        received
    });
}

#[test]
fn a_join_against_its_cancel() {
    explore(Preemptions(3), [Some(true)], || {
        let (queue, id) = with_one_due();
        let ((), cancelled) = race(&queue, Queue::fire, move |queue| queue.cancel(id));
        assert_eq!(queue.finish(), []);
        cancelled
    });
}

#[test]
fn a_join_does_not_escape_a_purge() {
    explore(Preemptions(3), [1], || {
        let (queue, _) = with_one_due();
        let ((), purged) = race(&queue, Queue::fire, Queue::purge);
        assert_eq!(queue.finish(), []);
        purged
    });
}
