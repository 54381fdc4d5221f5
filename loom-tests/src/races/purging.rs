//! Purge. Every message is counted once, as purged or as acked.

use crate::explore::Bound::Preemptions;
use crate::explore::{explore, race};
use crate::harness::Settled::{Done, Removed};
use crate::harness::{Queue, fifo};

#[test]
fn purge_against_send() {
    explore(Preemptions(6), [(1, vec![2]), (2, vec![])], || {
        let queue = Queue::holding(fifo(), &[1]);
        let (purged, ()) = race(&queue, Queue::purge, |queue| queue.send("a", 2));
        (purged, queue.finish())
    });
}

#[test]
fn purge_against_receive_and_ack() {
    explore(Preemptions(6), [(2, None), (2, Some(Removed)), (1, Some(Done))], || {
        let queue = Queue::holding(fifo(), &[1, 2]);
        let outcome =
            race(&queue, Queue::purge, |queue| queue.try_receive().map(|first| first.ack()));
        queue.send("a", 3);
        assert_eq!(queue.finish(), [3]);
        outcome
    });
}

#[test]
fn purge_against_a_waiting_sender() {
    explore(Preemptions(5), [(1, vec![2])], || {
        let queue = Queue::holding(fifo().max_group_bytes(1), &[1]);
        let (purged, _) =
            race(&queue, Queue::purge, |queue| queue.send_when_room("a", None, 2).wait().unwrap());
        (purged, queue.finish())
    });
}
