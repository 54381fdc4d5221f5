//! Scheduling a timer while a round is being fired. The clock fires only what it was asked to.

use std::time::Duration;

use crate::explore::Bound::Exhaustive;
use crate::explore::{explore, race};
use crate::harness::Settled::Done;
use crate::harness::{COARSE_TIMER, LEASE, Queue, fifo};
use crate::task::Task;

/// A queue that holds 1, and has a round due. That round leaves no timer to cover for a lost one.
fn with_a_round_due(lease: u64) -> Queue {
    let queue = Queue::holding(fifo().visibility_timeout(Duration::from_millis(lease)), &[1]);
    queue.pause();
    drop(queue.receive_within(1).parked());
    queue.resume();
    queue.skip(1);
    queue
}

fn lease_against_a_round(lease: u64) -> Vec<u32> {
    let queue = with_a_round_due(lease);
    race(&queue, |queue| queue.take(), Queue::fire);
    queue.advance(lease - 1);
    assert!(queue.try_receive().is_none());
    queue.advance(1);
    queue.finish()
}

#[test]
fn scheduling_an_exact_timer_against_a_round() {
    explore(Exhaustive, [vec![1]], || lease_against_a_round(LEASE));
}

#[test]
fn scheduling_a_coarse_timer_against_a_round() {
    explore(Exhaustive, [vec![1]], || lease_against_a_round(2 * COARSE_TIMER));
}

#[test]
fn shortening_a_lease_against_its_coarse_timer() {
    explore(Exhaustive, [vec![1]], || {
        let queue = Queue::holding(fifo().visibility_timeout(Duration::from_secs(30)), &[1]);
        let first = queue.take();
        queue.skip(COARSE_TIMER);
        race(&queue, move |_| assert_eq!(first.extend(LEASE), Done), Queue::fire);
        queue.advance(LEASE);
        queue.finish()
    });
}

#[test]
fn a_timed_receive_against_the_clock() {
    explore(Exhaustive, [true], || {
        let queue = Queue::new(fifo());
        let (started, ()) =
            race(&queue, |queue| queue.receive_within(10).start(), |queue| queue.advance(10));
        queue.advance(10);
        started.unwrap_or_else(Task::resume).is_none()
    });
}
