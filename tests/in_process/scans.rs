//! Calls that read every group yield between slices, and share their work.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use laneq::blocking::wait;
use laneq::{Broker, GroupQuery, Message, PeekQuery, Queue, QueueConfig};

use crate::support::{manual_queue, message, park, secs};

const GROUPS: u64 = 10_000;

fn many_groups() -> Queue {
    let (_clock, _broker, queue) = manual_queue(QueueConfig::fifo());
    let messages = (0..GROUPS).map(|n| Message::new("").group(n.to_string()));
    queue.send_batch(messages).unwrap().all_ok().unwrap();
    queue.into()
}

fn poll<F: Future>(future: &mut Pin<Box<F>>) -> Poll<F::Output> {
    future.as_mut().poll(&mut Context::from_waker(Waker::noop()))
}

fn yields(future: impl Future) -> usize {
    let mut future = Box::pin(future);
    (0..).take_while(|_| poll(&mut future).is_pending()).count()
}

#[test]
fn each_call_that_reads_every_group_yields() {
    let queue = many_groups();
    let counts = [
        yields(queue.stats()),
        yields(queue.report()),
        yields(queue.broker().report()),
        yields(queue.peek(PeekQuery::new())),
        yields(queue.groups(GroupQuery::new().stuck_first())),
        yields(queue.groups(GroupQuery::new().blocked_only())),
    ];
    assert!(counts.iter().all(|&count| count >= 20), "{counts:?}");
    assert_eq!(yields(queue.counts()), 0);
}

#[test]
fn a_report_on_one_queue_reads_no_other() {
    let deep = many_groups();
    let empty = wait(deep.broker().create_queue("empty", QueueConfig::fifo())).unwrap();
    assert_eq!(yields(empty.report()), 0);
    let names = wait(empty.report()).unwrap().queues.into_iter().map(|queue| queue.name);
    assert_eq!(Vec::from_iter(names), ["empty"]);
}

#[test]
fn a_report_yields_among_many_small_queues() {
    let broker = Broker::memory();
    let create = |number| wait(broker.create_queue(format!("q{number}"), QueueConfig::fifo()));
    let queues = Vec::from_iter((0..1000).map(|number| create(number).unwrap()));
    assert!(yields(broker.report()) >= 999);
    assert_eq!(yields(queues[0].report()), 3);
}

#[test]
fn a_dozen_callers_share_two_scans() {
    let queue = many_groups();
    let alone = yields(queue.stats());
    let (mut calls, mut polls) = (Vec::from_iter((0..12).map(|_| Box::pin(queue.stats()))), 0);
    while !calls.is_empty() {
        polls += calls.len();
        calls.retain_mut(|call| {
            poll(call).map(|stats| assert_eq!(stats.unwrap().groups, GROUPS)).is_pending()
        });
    }
    assert!(polls <= 2 * alone + 24, "{polls} polls, and {alone} for one call");
}

#[test]
fn a_caller_sees_its_own_changes_and_waits_for_no_idle_one() {
    let queue = many_groups();
    let mut idle = Box::pin(queue.stats());
    (0..10).for_each(|_| assert!(poll(&mut idle).is_pending()));
    for n in 0..GROUPS {
        wait(queue.send(Message::new("").group(n.to_string()))).unwrap();
    }
    assert_eq!(wait(queue.stats()).unwrap().visible, 2 * GROUPS);
    assert!(poll(&mut idle).is_ready());
}

#[test]
fn a_waker_that_a_scan_runs_can_begin_another() {
    struct Counter(Queue, Mutex<Option<u64>>);
    impl Wake for Counter {
        fn wake(self: Arc<Self>) {
            *self.1.lock().unwrap() = Some(wait(self.0.stats()).unwrap().visible);
        }
    }
    let (clock, _broker, queue) = manual_queue(QueueConfig::fifo());
    queue
        .send_batch(["A1", "B1"].map(|name| message(name).delay(secs(1))))
        .unwrap()
        .all_ok()
        .unwrap();
    let queue = Queue::from(queue);
    let parked = [(); 2].map(|()| park(queue.receive(), Counter(queue.clone(), Mutex::default())));
    // A timer wakes the first receiver, whose scan finds the other message due and wakes the
    // second.
    clock.advance(secs(1));
    assert_eq!(parked.each_ref().map(|(_, counter)| *counter.1.lock().unwrap()), [Some(2); 2]);
}

#[test]
fn a_scan_that_is_dropped_is_not_continued() {
    let queue = many_groups();
    let alone = yields(queue.stats());
    assert!(poll(&mut Box::pin(queue.stats())).is_pending());
    assert_eq!(yields(queue.stats()), alone);
}
