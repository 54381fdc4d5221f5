//! Sends against each other, and against a lane that empties or goes away.

use crate::explore::Bound::{Exhaustive, Preemptions};
use crate::explore::{explore, race, race3};
use crate::harness::Settled::Done;
use crate::harness::{COARSE_TIMER, Queue, commit, fifo};
use crate::types::config::DedupScope;

#[test]
fn two_sends_of_one_key() {
    explore(Exhaustive, [vec![1], vec![2]], || {
        let queue = Queue::new(fifo());
        // Two groups, so that only the window stands between them.
        let (a, b) = race(
            &queue,
            |queue| queue.try_send("a", Some("key"), 1).unwrap(),
            |queue| queue.try_send("b", Some("key"), 2).unwrap(),
        );
        assert_ne!(a.is_duplicate(), b.is_duplicate());
        assert_eq!((a.id(), a.sequence()), (b.id(), b.sequence()));
        let delivered = queue.finish();
        assert_eq!(delivered, [if b.is_duplicate() { 1 } else { 2 }]);
        delivered
    });
}

#[test]
fn two_sends_of_one_key_on_each_side_of_a_change_of_scope() {
    for is_transaction in [false, true] {
        explore(Preemptions(3), [vec![1], vec![2]], move || {
            let queue = Queue::new(fifo());
            let (a, b) = race(
                &queue,
                move |queue| {
                    if is_transaction {
                        return commit(None, &[(queue, Some("key"), 1)]).unwrap()[0];
                    }
                    queue.try_send("a", Some("key"), 1).unwrap()
                },
                |queue| {
                    queue.reconfigure(fifo().dedup_scope(DedupScope::Group));
                    queue.try_send("a", Some("key"), 2).unwrap()
                },
            );
            assert_eq!(a.id(), b.id());
            queue.finish()
        });
    }
}

#[test]
fn the_message_after_a_duplicate_does_not_overtake_the_original() {
    explore(Exhaustive, [false, true], || {
        let queue = Queue::new(fifo());
        let (_, retry) = race(
            &queue,
            |queue| queue.try_send("a", Some("key"), 1).unwrap(),
            |queue| {
                let retry = queue.try_send("a", Some("key"), 1).unwrap();
                queue.send("a", 2);
                retry
            },
        );
        assert_eq!(queue.finish(), [1, 2]);
        retry.is_duplicate()
    });
}

#[test]
fn a_duplicate_means_that_the_original_can_be_received() {
    explore(Exhaustive, [false, true], || {
        let queue = Queue::new(fifo());
        let (_, retry) = race(
            &queue,
            |queue| queue.try_send("a", Some("key"), 1).unwrap(),
            |queue| {
                let retry = queue.try_send("a", Some("key"), 1).unwrap();
                assert_eq!(queue.take().ack(), Done);
                retry
            },
        );
        assert_eq!(queue.finish(), []);
        retry.is_duplicate()
    });
}

#[test]
fn two_sends_to_a_new_group_are_delivered_in_sequence() {
    explore(Exhaustive, [vec![1, 2], vec![2, 1]], || {
        let queue = Queue::new(fifo());
        let (a, b) = race(
            &queue,
            |queue| queue.try_send("a", None, 1).unwrap().sequence(),
            |queue| queue.try_send("a", None, 2).unwrap().sequence(),
        );
        assert_ne!(a, b);
        let delivered = queue.finish();
        assert_eq!(delivered, if a < b { [1, 2] } else { [2, 1] });
        delivered
    });
}

#[test]
fn a_direct_send_does_not_overtake_the_inbox() {
    explore(Preemptions(5), [vec![1, 2, 3], vec![1, 3, 2]], || {
        let queue = Queue::holding(fifo(), &[1]);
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
fn send_against_the_ack_that_empties_the_lane() {
    explore(Exhaustive, [vec![2]], || {
        let queue = Queue::holding(fifo(), &[1]);
        let first = queue.take();
        race(&queue, |queue| queue.send("a", 2), move |_| assert_eq!(first.ack(), Done));
        queue.finish()
    });
}

/// A queue whose next round of timers reclaims the lane of group "a".
fn about_to_reclaim() -> Queue {
    let queue = Queue::holding(fifo(), &[1]);
    assert_eq!(queue.take().ack(), Done);
    queue.skip(COARSE_TIMER);
    queue
}

#[test]
fn send_against_reclaiming_the_lane() {
    explore(Exhaustive, [vec![3]], || {
        let queue = about_to_reclaim();
        race(&queue, |queue| queue.send("a", 2), Queue::fire);
        // Were 2 in a lane that has left the directory, 3 would not wait for it.
        queue.send("a", 3);
        let second = queue.take();
        assert!(queue.try_receive().is_none());
        assert_eq!((second.number(), second.ack()), (2, Done));
        queue.finish()
    });
}

#[test]
fn pausing_a_group_against_reclaiming_its_lane() {
    explore(Exhaustive, [vec![2]], || {
        let queue = about_to_reclaim();
        race(&queue, |queue| queue.pause_group("a"), Queue::fire);
        queue.send("a", 2);
        assert!(queue.try_receive().is_none());
        assert!(queue.resume_group("a"));
        queue.finish()
    });
}

#[test]
fn an_ack_that_outlasts_the_owners_passes() {
    explore(Preemptions(6), [vec![2, 3]], || {
        let queue = Queue::holding(fifo(), &[1]);
        let first = queue.take();
        race(
            &queue,
            // Owns the lane for a while, and changes nothing.
            |queue| queue.resume_group("a"),
            move |queue| {
                for number in [2, 3] {
                    queue.send("a", number);
                    // Lets the owner start its next pass, at no cost in preemptions.
                    loom::thread::yield_now();
                }
                assert_eq!(first.ack(), Done);
            },
        );
        queue.finish()
    });
}

#[test]
fn send_against_receive_against_ack() {
    explore(Preemptions(4), [None, Some(2)], || {
        let queue = Queue::holding(fifo(), &[1]);
        let first = queue.take();
        let ((), second, _) =
            race3(&queue, |queue| queue.send("a", 2), Queue::try_receive, move |_| first.ack());
        second.iter().for_each(|second| assert_eq!(second.ack(), Done));
        assert_eq!(queue.finish().is_empty(), second.is_some());
        second.map(|second| second.number())
    });
}
