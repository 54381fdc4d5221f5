//! A store with nothing to do leaves the disk alone.

use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use laneq::{Broker, QueueConfig};

use crate::harness::{Ledger, Machine, Pending, message, secs, wait, watched};

#[test]
fn neither_time_nor_looking_nor_waiting_causes_a_write() {
    let (machine, mut ledger) = (Machine::cramped(), Ledger::default());
    let store = machine.open();
    ledger.begin(&store).and_then(|()| ledger.turns(&store, 30)).unwrap();
    store.drain();
    // Keys that expire are work for compaction.
    machine.clock.advance(secs(3600));
    store.settle();
    store.step_with_sync_due();

    let (jobs, trace) = (store.jobs(), machine.trace());
    let _receive = Pending::start(jobs.receive());
    for _ in 0..24 {
        machine.clock.advance(secs(3600));
        assert!(store.try_receive().is_none());
        store.ok(jobs.stats());
        assert!(!store.step_with_sync_due(), "the writer found work");
    }
    assert_eq!(store.names(), ["Z0"]);
    store.ok(store.broker.sync());
    assert_eq!(trace.take(), []);
}

#[test]
fn the_writers_thread_makes_no_call_at_all() {
    let directory = tempfile::tempdir().unwrap();
    let (settings, calls) = watched(Broker::builder().sync_every(Duration::from_millis(1)));
    let broker = wait(settings.open(&directory)).unwrap();
    let jobs = wait(broker.create_queue("jobs", QueueConfig::fifo())).unwrap();
    wait(jobs.send(message("A1"))).unwrap();
    wait(broker.sync()).unwrap();
    assert_eq!(calls.try_iter().last().unwrap().0, "sync");
    assert_eq!(calls.recv_timeout(Duration::from_millis(200)), Err(RecvTimeoutError::Timeout));
}
