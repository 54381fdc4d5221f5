//! Receives that wait. A lost wake-up is a deadlock.

use crate::explore::Bound::{Exhaustive, Preemptions};
use crate::explore::{explore, race, race3};
use crate::harness::Settled::Done;
use crate::harness::{Delivery, Queue, fifo};

/// Acks the only message that is left, and returns it.
fn last(queue: Queue, delivery: Delivery) -> u32 {
    assert_eq!((delivery.receive_count(), delivery.ack()), (1, Done));
    assert_eq!(queue.finish(), []);
    delivery.number()
}

#[test]
fn parking_against_a_send() {
    explore(Exhaustive, [1], || {
        let queue = Queue::new(fifo());
        let (delivery, ()) =
            race(&queue, |queue| queue.receive().wait(), |queue| queue.send("a", 1));
        last(queue, delivery.unwrap())
    });
}

#[test]
fn parking_against_the_ack_that_unblocks_a_group() {
    explore(Exhaustive, [2], || {
        let queue = Queue::holding(fifo(), &[1, 2]);
        let first = queue.take();
        let (second, _) = race(&queue, |queue| queue.receive().wait(), move |_| first.ack());
        last(queue, second.unwrap())
    });
}

#[test]
fn parking_against_resume() {
    explore(Exhaustive, [1], || {
        let queue = Queue::holding(fifo(), &[1]);
        queue.pause();
        let (delivery, ()) = race(&queue, |queue| queue.receive().wait(), Queue::resume);
        last(queue, delivery.unwrap())
    });
}

#[test]
fn a_cancelled_waiter_passes_its_wake_up_on() {
    explore(Exhaustive, [1], || {
        let queue = Queue::new(fifo());
        let (first, second) = (queue.receive().parked(), queue.receive().parked());
        race(&queue, move |_| drop(first), |queue| queue.send("a", 1));
        last(queue, second.resume().unwrap())
    });
}

#[test]
fn a_cancelled_waiter_against_a_send_and_a_new_waiter() {
    explore(Preemptions(4), [1], || {
        let queue = Queue::new(fifo());
        let first = queue.receive().parked();
        let ((), (), delivery) = race3(
            &queue,
            move |_| drop(first),
            |queue| queue.send("a", 1),
            |queue| queue.receive().wait(),
        );
        last(queue, delivery.unwrap())
    });
}

#[test]
fn a_waiter_that_is_woken_twice_passes_one_on() {
    explore(Preemptions(6), [2], || {
        let queue = Queue::new(fifo());
        let (first, second) = (queue.receive().parked(), queue.receive().parked());
        // The first waiter is woken in vain, and parks again as the next two messages come.
        queue.send("a", 0);
        assert_eq!(queue.take().ack(), Done);
        let (delivery, ()) = race(
            &queue,
            move |_| first.resume().unwrap(),
            |queue| [("a", 1), ("b", 2)].into_iter().for_each(|(group, n)| queue.send(group, n)),
        );
        assert_eq!((delivery.number(), delivery.ack()), (1, Done));
        last(queue, second.resume().unwrap())
    });
}

#[test]
fn a_waiter_that_times_out_passes_its_wake_up_on() {
    explore(Exhaustive, [false, true], || {
        let queue = Queue::new(fifo());
        let (timed, patient) = (queue.receive_within(10).parked(), queue.receive().parked());
        queue.advance(10);
        let (early, ()) = race(&queue, move |_| timed.resume(), |queue| queue.send("a", 1));
        let timed_out = early.is_none();
        last(queue, early.unwrap_or_else(|| patient.resume().unwrap()));
        timed_out
    });
}

#[test]
fn a_waiter_against_a_receiver_that_puts_a_busy_lane_back() {
    explore(Preemptions(3), [false, true], || {
        let queue = Queue::holding(fifo(), &[1]);
        let (_, hasty, waiter) = race3(
            &queue,
            // Owns the lane for a while, and changes nothing.
            |queue| queue.resume_group("a"),
            |queue| queue.try_receive().map(|delivery| assert_eq!(delivery.nack(), Done)),
            |queue| queue.receive().wait().unwrap(),
        );
        assert_eq!(waiter.receive_count(), 1 + u32::from(hasty.is_some()));
        assert_eq!(waiter.ack(), Done);
        assert_eq!(queue.finish(), []);
        hasty.is_some()
    });
}
