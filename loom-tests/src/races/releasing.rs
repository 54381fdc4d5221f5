//! The guard of an owned receive, as it reclaims the lane that it empties.

use crate::error::Error;
use crate::explore::Bound::Preemptions;
use crate::explore::{explore, race};
use crate::harness::{Delivery, Queue, fifo};
use crate::types::config::QueueConfig;

/// A queue that has handed over 1, and that keeps as many empty lanes as it may.
fn handing_over(config: QueueConfig) -> (Queue, Delivery) {
    let queue = Queue::new(config.visibility_timeout(None));
    queue.send("b", 0);
    queue.take().release();
    queue.send("a", 1);
    let guard = queue.take();
    (queue, guard)
}

#[test]
fn release_against_send() {
    explore(Preemptions(5), [vec![2]], || {
        let (queue, guard) = handing_over(fifo());
        race(&queue, move |_| guard.release(), |queue| queue.send("a", 2));
        queue.finish()
    });
}

#[test]
fn release_against_send_wakes_a_receiver() {
    explore(Preemptions(4), [2], || {
        let (queue, guard) = handing_over(fifo());
        let receive = queue.receive().parked();
        race(&queue, move |_| guard.release(), |queue| queue.send("a", 2));
        let next = receive.resume().unwrap();
        next.release();
        assert_eq!(queue.finish(), []);
        next.number()
    });
}

#[test]
fn release_against_a_waiting_sender() {
    explore(Preemptions(4), [vec![2]], || {
        let (queue, guard) = handing_over(fifo().max_group_bytes(1));
        let send = |queue: &Queue| queue.send_when_room("a", None, 2).wait().unwrap();
        race(&queue, move |_| guard.release(), send);
        queue.finish()
    });
}

#[test]
fn release_against_pausing_the_group() {
    explore(Preemptions(5), [vec![2]], || {
        let (queue, guard) = handing_over(fifo());
        race(&queue, move |_| guard.release(), |queue| queue.pause_group("a"));
        queue.send("a", 2);
        assert!(queue.try_receive().is_none());
        assert!(queue.resume_group("a"));
        queue.finish()
    });
}

#[test]
fn the_last_release_against_a_waiting_receive() {
    explore(Preemptions(5), [true], || {
        let (queue, guard) = handing_over(fifo());
        queue.close();
        let (_, ended) = race(&queue, move |_| guard.release(), |queue| queue.receive().wait());
        assert_eq!(queue.finish(), []);
        matches!(ended, Err(Error::Drained))
    });
}

#[test]
fn release_against_deletion_leaks_nothing() {
    explore(Preemptions(4), [true], || {
        let (queue, guard) = handing_over(fifo());
        race(&queue, move |_| guard.release(), Queue::delete);
        queue.drop_frees_everything()
    });
}
