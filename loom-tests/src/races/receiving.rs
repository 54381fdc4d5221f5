//! Receives that do not wait.

use crate::explore::Bound::{Exhaustive, Preemptions};
use crate::explore::{explore, race};
use crate::harness::Settled::Done;
use crate::harness::{Delivery, Queue, fifo};

#[test]
fn two_receivers_on_one_lane() {
    explore(Exhaustive, [(Some(1), None), (None, Some(1))], || {
        let queue = Queue::holding(fifo(), &[1, 2]);
        let (a, b) = race(&queue, Queue::try_receive, Queue::try_receive);
        a.iter().chain(&b).for_each(|delivery| assert_eq!(delivery.ack(), Done));
        assert_eq!(queue.finish(), [2]);
        (a.as_ref().map(Delivery::number), b.as_ref().map(Delivery::number))
    });
}

#[test]
fn two_receivers_that_ack_keep_the_order() {
    let shares = [(Some(1), None), (None, Some(1)), (Some(1), Some(2)), (Some(2), Some(1))];
    explore(Exhaustive, shares, || {
        let consume = |queue: &Queue| {
            let delivery = queue.try_receive()?;
            assert_eq!((delivery.receive_count(), delivery.ack()), (1, Done));
            Some(delivery.number())
        };
        let queue = Queue::holding(fifo(), &[1, 2]);
        let (a, b) = race(&queue, consume, consume);
        assert_eq!(queue.finish().is_empty(), a.and(b).is_some());
        (a, b)
    });
}

#[test]
fn try_receive_finds_a_send_that_has_returned() {
    explore(Preemptions(6), [1, 2], || {
        let queue = Queue::new(fifo());
        let ((), first) = race(
            &queue,
            |queue| queue.send("a", 1),
            |queue| {
                queue.send("a", 2);
                queue.take()
            },
        );
        assert_eq!(first.ack(), Done);
        assert_eq!(queue.finish(), [3 - first.number()]);
        first.number()
    });
}

#[test]
fn try_receive_finds_what_an_ack_has_unblocked() {
    explore(Preemptions(6), [vec![3]], || {
        let queue = Queue::holding(fifo(), &[1, 2]);
        let first = queue.take();
        let ((), second) = race(
            &queue,
            |queue| queue.send("a", 3),
            move |queue| {
                assert_eq!(first.ack(), Done);
                queue.take()
            },
        );
        assert_eq!((second.number(), second.ack()), (2, Done));
        queue.finish()
    });
}

#[test]
fn try_receive_against_tidying_the_ready_queue() {
    explore(Preemptions(6), [vec![1, 2]], || {
        let queue = Queue::new(fifo());
        [("a", 1), ("b", 2), ("c", 3)].into_iter().for_each(|(group, n)| queue.send(group, n));
        queue.pause_group("a");
        // A second stale entry of three is enough to start a clean-up.
        let ((), delivery) = race(&queue, |queue| queue.pause_group("b"), |queue| queue.take());
        assert_eq!(delivery.ack(), Done);
        assert!(queue.resume_group("a") && queue.resume_group("b"));
        let mut all = queue.finish();
        all.push(delivery.number());
        all.sort_unstable();
        assert_eq!(all.pop(), Some(3));
        all
    });
}
