//! Limits, and sends that wait for room. A lost wake-up is a deadlock.

use std::time::Duration;

use crate::error::Error;
use crate::explore::Bound::{Exhaustive, Preemptions};
use crate::explore::{explore, race};
use crate::harness::Settled::Done;
use crate::harness::{Queue, fifo};
use crate::task::Task;
use crate::types::config::{QueueConfig, WINDOW_BYTES_PER_KEY};

/// The group's own limit is left out of the way.
fn backlog_of(messages: u64) -> QueueConfig {
    fifo().max_backlog_bytes(messages).max_group_bytes(u64::MAX)
}

fn window_of_one_key() -> QueueConfig {
    fifo().max_window_bytes(WINDOW_BYTES_PER_KEY).dedup_window(Duration::from_millis(10))
}

#[test]
fn a_refused_send_leaves_no_key() {
    explore(Exhaustive, [1, 2], || {
        let queue = Queue::new(backlog_of(1));
        let (a, b) = race(
            &queue,
            |queue| queue.try_send("a", Some("one"), 1).is_ok(),
            |queue| queue.try_send("b", Some("two"), 2).is_ok(),
        );
        assert_ne!(a, b);
        let winner = queue.take();
        assert_eq!((winner.ack(), queue.stats().window_keys), (Done, 1));
        let retry = queue.try_send("c", Some(if a { "two" } else { "one" }), 3).unwrap();
        assert!(!retry.is_duplicate());
        assert_eq!(queue.finish(), [3]);
        winner.number()
    });
}

fn waiting_sender_against_an_ack(config: QueueConfig, group: &'static str) -> Vec<u32> {
    let queue = Queue::holding(config, &[1]);
    let first = queue.take();
    race(
        &queue,
        move |queue| queue.send_when_room(group, None, 2).wait().unwrap(),
        move |_| assert_eq!(first.ack(), Done),
    );
    queue.finish()
}

#[test]
fn a_waiting_sender_against_the_ack_that_frees_the_backlog() {
    explore(Preemptions(5), [vec![2]], || waiting_sender_against_an_ack(backlog_of(1), "b"));
}

#[test]
fn a_waiting_sender_against_the_ack_that_frees_its_group() {
    explore(Preemptions(5), [vec![2]], || {
        waiting_sender_against_an_ack(fifo().max_group_bytes(1), "a")
    });
}

#[test]
fn parking_against_an_ack_that_schedules_no_timer() {
    explore(Preemptions(3), [false, true], || {
        // The first ack schedules the lane's coarse timer. That has a fence, which would hide a
        // missing one.
        let queue = Queue::holding(backlog_of(1), &[1]);
        assert_eq!(queue.take().ack(), Done);
        queue.send("a", 2);
        let second = queue.take();
        let (started, ()) = race(
            &queue,
            |queue| queue.send_when_room("b", None, 3).start(),
            move |_| assert_eq!(second.ack(), Done),
        );
        let waited = started.is_err();
        started.unwrap_or_else(Task::resume).unwrap();
        assert_eq!(queue.finish(), [3]);
        waited
    });
}

#[test]
fn a_cancelled_sender_passes_its_wake_up_on() {
    explore(Exhaustive, [vec![3]], || {
        let queue = Queue::holding(backlog_of(1), &[1]);
        let first = queue.take();
        let [cancelled, next] = [2, 3].map(|n| queue.send_when_room("b", None, n).parked());
        race(&queue, move |_| drop(cancelled), move |_| first.ack());
        next.resume().unwrap();
        queue.finish()
    });
}

#[test]
fn a_waiting_sender_against_the_expiry_of_a_key() {
    explore(Preemptions(5), [vec![1, 2]], || {
        let queue = Queue::new(window_of_one_key());
        queue.try_send("a", Some("one"), 1).unwrap();
        let (started, ()) = race(
            &queue,
            |queue| queue.send_when_room("a", Some("two"), 2).start(),
            |queue| queue.advance(10),
        );
        // The sender may have scheduled its timer just after that round.
        queue.fire();
        started.unwrap_or_else(Task::resume).unwrap();
        queue.finish()
    });
}

#[test]
fn a_waiting_sender_against_a_key_that_is_given_back() {
    // It waits only if the two keys are in different shards. Choose others if the hash changes.
    explore(Exhaustive, [false, true], || {
        let queue = Queue::new(backlog_of(1).max_window_bytes(WINDOW_BYTES_PER_KEY));
        let (refusal, started) = race(
            &queue,
            |queue| queue.send_oversized("a", "one"),
            |queue| queue.send_when_room("b", Some("two"), 1).start(),
        );
        assert!(matches!(refusal, Error::Invalid { .. }));
        let waited = started.is_err();
        started.unwrap_or_else(Task::resume).unwrap();
        assert_eq!(queue.finish(), [1]);
        waited
    });
}
