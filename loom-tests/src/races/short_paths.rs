//! Sends to a cached lane, and batches, which pass neither the directory nor the general rules.

use crate::error::Error;
use crate::explore::Bound::Preemptions;
use crate::explore::{explore, race};
use crate::harness::Settled::Done;
use crate::harness::{COARSE_TIMER, Delivery, Queue, fifo};

fn cached(groups: &[&str]) -> Queue {
    Queue::new(fifo()).cache_lanes(groups)
}

#[test]
fn two_cached_sends_are_delivered_in_sequence() {
    explore(Preemptions(4), [vec![1, 2], vec![2, 1]], || {
        let queue = cached(&["a"]);
        let (a, b) = race(
            &queue,
            |queue| queue.try_send("a", None, 1).unwrap().sequence(),
            |queue| queue.try_send("a", None, 2).unwrap().sequence(),
        );
        let delivered = queue.finish();
        assert_eq!(delivered, if a < b { [1, 2] } else { [2, 1] });
        delivered
    });
}

#[test]
fn two_cached_sends_of_one_key() {
    explore(Preemptions(4), [vec![1], vec![2]], || {
        let queue = cached(&["a", "b"]);
        // The short path needs a shard that has keys.
        for id in ["1", "2", "3", "4"] {
            queue.try_send("a", Some(id), 0).unwrap();
            assert_eq!(queue.take().ack(), Done);
        }
        let (a, b) = race(
            &queue,
            |queue| queue.try_send("a", Some("key"), 1).unwrap(),
            |queue| queue.try_send("b", Some("key"), 2).unwrap(),
        );
        assert_eq!(a.id(), b.id());
        queue.finish()
    });
}

#[test]
fn a_cached_send_does_not_overtake_the_inbox() {
    explore(Preemptions(4), [vec![1, 2, 3], vec![1, 3, 2]], || {
        let queue = cached(&["a"]);
        queue.send("a", 1);
        let (a, b) = race(
            &queue,
            |queue| queue.try_send("a", None, 2).unwrap().sequence(),
            |queue| {
                // Owns the lane for a while, which turns the other send to the inbox.
                queue.resume_group("a");
                queue.try_send("a", None, 3).unwrap().sequence()
            },
        );
        let delivered = queue.finish();
        assert_eq!(delivered, if a < b { [1, 2, 3] } else { [1, 3, 2] });
        delivered
    });
}

#[test]
fn a_cached_send_against_the_ack_that_empties_the_lane() {
    explore(Preemptions(5), [vec![2]], || {
        let queue = cached(&["a"]);
        queue.send("a", 1);
        let first = queue.take();
        race(&queue, |queue| queue.send("a", 2), move |_| assert_eq!(first.ack(), Done));
        queue.finish()
    });
}

#[test]
fn a_cached_send_against_a_parking_receiver() {
    explore(Preemptions(4), [1], || {
        let queue = cached(&["a"]);
        let ((), first) =
            race(&queue, |queue| queue.send("a", 1), |queue| queue.receive().wait().unwrap());
        assert_eq!((first.ack(), queue.finish()), (Done, vec![]));
        first.number()
    });
}

#[test]
fn a_cached_send_against_reclaiming_the_lane() {
    explore(Preemptions(4), [vec![3]], || {
        let queue = cached(&["a"]);
        // The lane was used since its last coarse timer, and so it outlives the next.
        queue.advance(COARSE_TIMER);
        queue.skip(COARSE_TIMER);
        race(&queue, |queue| queue.send("a", 2), Queue::fire);
        // Were 2 in a lane that has left the directory, 3 would not wait for it.
        queue.send_generally("a", 3);
        let second = queue.take();
        assert!(queue.try_receive().is_none());
        assert_eq!((second.number(), second.ack()), (2, Done));
        queue.finish()
    });
}

#[test]
fn a_cached_send_against_a_purge() {
    explore(Preemptions(4), [(0, vec![1]), (1, vec![])], || {
        let queue = cached(&["a"]);
        let ((), purged) = race(&queue, |queue| queue.send("a", 1), Queue::purge);
        (purged, queue.finish())
    });
}

#[test]
fn a_cached_batch_against_deleting_the_queue() {
    explore(Preemptions(3), [false, true], || {
        let queue = cached(&["a"]);
        let (mut sent, ()) =
            race(&queue, |queue| queue.send_batch(&[("a", None, 1)]), Queue::delete);
        let sent = sent.remove(0);
        assert!(matches!(sent, Ok(_) | Err(Error::QueueDeleted)), "{sent:?}");
        assert!(queue.drop_frees_everything());
        sent.is_ok()
    });
}

#[test]
fn try_receive_finds_a_lane_that_a_batch_has_yet_to_queue() {
    // The second group comes first if the receive finds the first one owned, and puts it back.
    explore(Preemptions(4), [1, 2, 3], || {
        let queue = cached(&["a", "b"]);
        let (_, first) = race(
            &queue,
            |queue| queue.send_batch(&[("a", None, 1), ("b", None, 2)]),
            |queue| {
                queue.send("a", 3);
                queue.take()
            },
        );
        assert_eq!((first.ack(), queue.finish().len()), (Done, 2));
        first.number()
    });
}

#[test]
fn a_batch_of_acks_against_a_parking_receiver() {
    explore(Preemptions(4), [vec![4]], || {
        let queue = cached(&["a", "b"]);
        queue.send_batch(&[("a", None, 1), ("b", None, 2), ("a", None, 3), ("b", None, 4)]);
        let batch = queue.try_receive_batch(2);
        let (acked, third) = race(
            &queue,
            move |queue| queue.ack_batch(&batch),
            |queue| queue.receive().wait().unwrap(),
        );
        assert_eq!((acked, third.number(), third.ack()), (vec![Done; 2], 3, Done));
        queue.finish()
    });
}

#[test]
fn two_batch_receives_share_nothing() {
    explore(Preemptions(3), [(vec![1, 2], vec![3]), (vec![3], vec![1, 2])], || {
        let queue = Queue::new(fifo());
        queue.send_batch(&[("a", None, 1), ("b", None, 2), ("c", None, 3)]);
        let receive = |queue: &Queue| {
            let batch = queue.try_receive_batch(2);
            assert!(queue.ack_batch(&batch).iter().all(|&acked| acked == Done));
            Vec::from_iter(batch.iter().map(Delivery::number))
        };
        let shares = race(&queue, receive, receive);
        assert_eq!(queue.finish(), []);
        shares
    });
}
