//! Closing and deleting a queue. A lost wake-up is a deadlock.

use crate::error::Error;
use crate::explore::Bound::{Exhaustive, Preemptions};
use crate::explore::{explore, race, race3};
use crate::harness::Settled::Done;
use crate::harness::{Queue, fifo};

/// Receives and acks until the queue is closed and empty.
fn consume(queue: &Queue) -> Vec<u32> {
    let mut numbers = Vec::new();
    loop {
        match queue.receive().wait() {
            Ok(delivery) => {
                assert_eq!(delivery.ack(), Done);
                numbers.push(delivery.number());
            }
            Err(Error::Drained) => return numbers,
            Err(error) => panic!("{error}"),
        }
    }
}

/// Returns whether the send was accepted. If it was not, `refusal` must be why.
fn send_unless(queue: &Queue, refusal: Error) -> bool {
    queue.try_send("a", Some("key"), 1).map_err(|error| assert_eq!(error, refusal)).is_ok()
}

#[test]
fn close_against_send() {
    explore(Preemptions(6), [(true, vec![1]), (false, vec![])], || {
        let queue = Queue::new(fifo());
        let (accepted, consumed) = race(
            &queue,
            |queue| send_unless(queue, Error::QueueClosed),
            |queue| {
                queue.close();
                consume(queue)
            },
        );
        assert_eq!(queue.stats().window_keys, u64::from(accepted));
        assert_eq!(queue.finish(), []);
        (accepted, consumed)
    });
}

#[test]
fn close_against_a_waiting_receive() {
    explore(Exhaustive, [vec![]], || race(&Queue::new(fifo()), consume, Queue::close).0);
}

#[test]
fn close_against_the_last_ack_and_a_waiting_receive() {
    explore(Preemptions(3), [vec![]], || {
        let queue = Queue::holding(fifo(), &[1]);
        let last = queue.take();
        race3(&queue, consume, Queue::close, move |_| assert_eq!(last.ack(), Done));
        queue.finish()
    });
}

#[test]
fn waiting_for_the_drain_against_the_last_ack() {
    explore(Exhaustive, [vec![]], || {
        let queue = Queue::holding(fifo(), &[1]);
        let last = queue.take();
        queue.close();
        race(&queue, |queue| queue.drained().wait().unwrap(), move |_| last.ack());
        queue.finish()
    });
}

#[test]
fn close_against_a_waiting_sender() {
    explore(Exhaustive, [vec![1]], || {
        let queue = Queue::holding(fifo().max_group_bytes(1), &[1]);
        let (sent, ()) =
            race(&queue, |queue| queue.send_when_room("a", None, 2).wait(), Queue::close);
        assert_eq!(sent.unwrap_err(), Error::QueueClosed);
        queue.finish()
    });
}

#[test]
fn delete_against_send_leaks_nothing() {
    explore(Preemptions(6), [false, true], || {
        let queue = Queue::new(fifo());
        let (accepted, ()) =
            race(&queue, |queue| send_unless(queue, Error::QueueDeleted), Queue::delete);
        assert!(queue.drop_frees_everything());
        accepted
    });
}

#[test]
fn delete_against_receive_leaks_nothing() {
    explore(Preemptions(6), [false, true], || {
        let queue = Queue::holding(fifo(), &[1, 2]);
        let receive = |queue: &Queue| {
            let result = queue.receive().wait();
            result.map_err(|error| assert_eq!(error, Error::QueueDeleted)).is_ok()
        };
        let (received, ()) = race(&queue, receive, Queue::delete);
        assert!(queue.drop_frees_everything());
        received
    });
}
