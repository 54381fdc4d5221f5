//! Each mistake in opening a store is told with its cause and its remedy. `failures` checks the
//! messages of faults where it causes them.

use std::fs;
use std::io::ErrorKind;
use std::time::Duration;

use laneq::blocking::Broker;
use laneq::{Error, QueueConfig};

use crate::harness::{Machine, Pending, assert_says, files_in, message};

#[test]
fn a_file_in_the_place_of_the_directory() {
    let parent = tempfile::tempdir().unwrap();
    let file = parent.path().join("queues.db");
    fs::write(&file, "mine").unwrap();
    for path in [file.clone(), file.join("below")] {
        let error = Broker::open(&path).unwrap_err();
        assert!(matches!(error, Error::Io { kind: ErrorKind::NotADirectory, .. }), "{error}");
        assert_says(&error, &[path.to_str().unwrap(), "a store is a directory"]);
    }
    assert_eq!(fs::read(&file).unwrap(), b"mine");
}

#[test]
fn an_empty_path() {
    assert_says(&Broker::open("").unwrap_err(), &["\"\"", "empty"]);
}

#[test]
fn a_setting_out_of_range() {
    let machine = Machine::new();
    let cases = [
        (machine.with(|it| it.segment_bytes(1023)), ["segment_bytes", "1023", "1024"]),
        (machine.with(|it| it.segment_bytes(1 << 31)), ["segment_bytes", "2147483648", "1024"]),
        (machine.with(|it| it.sync_every(Duration::ZERO)), ["sync_every", "0s", "1ms"]),
        (machine.with(|it| it.sync_every(Duration::MAX)), ["sync_every", "invalid", "use"]),
    ];
    let trace = machine.trace();
    for (machine, parts) in cases {
        let error = machine.try_open().err().unwrap();
        assert!(matches!(error, Error::Invalid { .. }), "{error}");
        assert_says(&error, &parts);
    }
    assert_eq!(trace.take(), []);
}

#[test]
fn a_backup_of_a_broker_in_memory() {
    let target = tempfile::tempdir().unwrap();
    assert_says(&Broker::memory().backup(&target).unwrap_err(), &["in memory", "Broker::open"]);
    assert!(files_in(target.path()).is_empty());
}

#[test]
fn a_salvage_of_something_that_is_no_store() {
    let parent = tempfile::tempdir().unwrap();
    let (missing, target) = (parent.path().join("typo"), parent.path().join("new"));
    assert_says(&Broker::salvage(&missing, &target).unwrap_err(), &["typo", "check the path"]);
    assert_says(&Broker::salvage(&parent, &target).unwrap_err(), &["holds no store", "`open`"]);
    assert!(files_in(parent.path()).is_empty());
}

#[test]
fn a_call_after_a_close_is_refused_and_one_from_before_it_is_finished() {
    let machine = Machine::new();
    let store = machine.create(QueueConfig::fifo());
    let jobs = store.jobs();
    let earlier = Pending::start(jobs.send(message("A1")));
    store.ok(store.broker.close());
    store.finish(earlier).unwrap();
    let later = Error::from(store.run(jobs.send(message("A2"))).unwrap_err());
    let others = [store.run(store.broker.sync()), store.run(store.broker.backup("/backup"))];
    assert_eq!(later, Error::BrokerClosed);
    assert_eq!(others, [Err(Error::BrokerClosed), Err(Error::BrokerClosed)]);
    assert_eq!(machine.after_power_cut().open().names(), ["A1"]);
}
