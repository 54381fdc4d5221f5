//! Threads count on stripes of their own while those last, and pass them on when they exit.

use std::cell::RefCell;
use std::sync::Barrier;
use std::thread;

use laneq::{Lanes, Leased};

use crate::support::manual_lanes;

/// Well over the 32 stripes.
const THREADS: usize = 80;

/// Sends a value twice under one ID, and receives one value.
fn send_and_receive(lanes: &Lanes<()>, id: &str) -> Leased<()> {
    assert!(!lanes.send_dedup(id, id, ()).unwrap().is_duplicate());
    assert!(lanes.send_dedup(id, id, ()).unwrap().is_duplicate());
    lanes.receive().unwrap()
}

fn work(lanes: &Lanes<()>, name: &str, values: usize) {
    for value in 0..values {
        send_and_receive(lanes, &format!("{name}-{value}")).ack().unwrap();
    }
}

#[track_caller]
fn assert_exact(lanes: &Lanes<()>, values: usize) {
    let stats = lanes.stats();
    let totals = &stats.totals;
    let counts = [totals.sent, totals.duplicates, totals.received, totals.acked, stats.window_keys];
    assert_eq!(counts, [values as u64; 5]);
    assert_eq!((stats.messages(), stats.backlog), (0, 0));
}

#[test]
fn totals_are_exact_with_more_threads_than_stripes() {
    let (_clock, lanes) = manual_lanes(Lanes::builder());
    let all_have_counted = Barrier::new(THREADS);
    thread::scope(|scope| {
        for number in 0..THREADS {
            let (lanes, all_have_counted) = (&lanes, &all_have_counted);
            scope.spawn(move || {
                work(lanes, &format!("early-{number}"), 1);
                all_have_counted.wait();
                work(lanes, &format!("late-{number}"), 499);
            });
        }
    });
    assert_exact(&lanes, THREADS * 500);
}

#[test]
fn totals_are_exact_when_threads_exit_and_are_replaced() {
    let (_clock, lanes) = manual_lanes(Lanes::builder());
    thread::scope(|scope| {
        for post in 0..4 {
            let lanes = &lanes;
            scope.spawn(move || {
                for holder in 0..THREADS {
                    let name = format!("{post}-{holder}");
                    scope.spawn(move || work(lanes, &name, 50)).join().unwrap();
                }
            });
        }
    });
    assert_exact(&lanes, 4 * THREADS * 50);
}

#[test]
fn an_ack_from_the_destructor_of_a_thread_local_is_counted() {
    struct AckAtExit(Leased<()>);

    impl Drop for AckAtExit {
        fn drop(&mut self) {
            self.0.ack().unwrap();
        }
    }

    thread_local!(static HELD: RefCell<Option<AckAtExit>> = const { RefCell::new(None) });

    let (_clock, lanes) = manual_lanes(Lanes::builder());
    thread::scope(|scope| {
        // One destructor is registered before the thread has a stripe, and the other after.
        let before = scope.spawn(|| {
            HELD.with(|held| held.replace(Some(AckAtExit(send_and_receive(&lanes, "a")))))
        });
        before.join().unwrap();
        let after = scope.spawn(|| HELD.set(Some(AckAtExit(send_and_receive(&lanes, "b")))));
        after.join().unwrap();
    });
    assert_exact(&lanes, 2);
}
