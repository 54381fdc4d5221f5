//! A disk that fills up, in the middle of a write or between two.

use std::io::ErrorKind;

use laneq::{Error, QueueConfig};

use crate::harness::{Ledger, Machine, assert_says, large};
use crate::sim_disk::Call;

#[track_caller]
fn assert_full(error: &Error) {
    let cause = match error {
        Error::OutcomeUnknown { cause, .. } | Error::StoreFailed { cause, .. } => cause,
        error => error,
    };
    assert!(matches!(cause, Error::Io { kind: ErrorKind::StorageFull, .. }), "{error}");
    assert_says(error, &["could not write", "/data/store/", "free some space"]);
}

#[test]
fn wherever_the_disk_fills_up_nothing_is_lost_once_there_is_space() {
    // Any byte of a commit, a preamble or a manifest can be the first that does not fit.
    for capacity in 0..3500 {
        let (machine, mut ledger) = (Machine::cramped(), Ledger::default());
        machine.disk.set_capacity(Some(capacity));
        let filled = machine
            .try_open()
            .and_then(|store| ledger.begin(&store).and_then(|()| ledger.turns(&store, 1000)));
        assert_full(&filled.unwrap_err());

        machine.disk.set_capacity(None);
        let store = machine.open();
        assert_eq!(ledger.check(&store), Ok(()), "with room for {capacity} bytes");
        ledger.turn(&store).unwrap();
        store.cut_power();
        assert_eq!(ledger.check(&machine.open()), Ok(()), "with room for {capacity} bytes");
    }
}

#[test]
fn nothing_is_appended_behind_a_short_write_even_if_space_returns() {
    let machine = Machine::new();
    let store = machine.create(QueueConfig::fifo());
    let (jobs, capacity) = (store.jobs(), machine.disk.bytes() + 100);
    machine.disk.set_capacity(Some(capacity));
    let trace = machine.trace();
    let error = Error::from(store.run(jobs.send(large("A1"))).unwrap_err());
    assert!(matches!(error, Error::OutcomeUnknown { .. }), "{error}");
    assert_eq!(machine.disk.bytes(), capacity);

    machine.disk.set_capacity(None);
    let error = Error::from(store.run(jobs.send(large("A2"))).unwrap_err());
    assert!(matches!(error, Error::StoreFailed { .. }), "{error}");
    assert_full(&error);
    assert_eq!(trace.take_kinds(), [Call::Write]);
}

const CAPACITY: u64 = 200_000;

/// Returns the names of the sends that succeeded.
fn fill(machine: &Machine) -> Vec<String> {
    let store = machine.create(QueueConfig::fifo());
    let jobs = store.jobs();
    machine.disk.set_capacity(Some(CAPACITY));
    let names = (0..).map(|number| format!("A{number}"));
    names.take_while(|name| store.run(jobs.send(large(name))).is_ok()).collect()
}

#[test]
fn a_backlog_that_filled_the_disk_drains_with_a_little_more_room_and_gives_the_space_back() {
    let machine = Machine::cramped();
    let sent = fill(&machine);
    assert!(sent.len() > 300);
    // Acks take room before they free any: up to half of the live data again.
    machine.disk.set_capacity(Some(CAPACITY * 5 / 4));
    let store = machine.open();
    assert_eq!(store.drain(), sent);
    store.settle();
    assert!(machine.disk.bytes() < CAPACITY / 5, "{} bytes", machine.disk.bytes());
}

#[test]
fn opening_again_and_again_on_a_disk_that_is_still_full_does_no_harm() {
    let machine = Machine::cramped();
    let sent = fill(&machine);
    machine.disk.set_capacity(Some(0));
    for _ in 0..5 {
        assert_full(&machine.try_open().err().unwrap());
    }
    machine.disk.set_capacity(None);
    assert_eq!(machine.open().drain(), sent);
}
