//! Looking at a directory without making or changing a store there.

use std::fs;

use laneq::blocking::{Broker, wait};
use laneq::{Error, PeekQuery, QueueConfig};

use crate::harness::{Machine, files_in, large, message, name_of, secs};

#[test]
fn verifying_finds_damage_and_changes_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let broker = Broker::open(&directory).unwrap();
    let jobs = broker.create_queue("jobs", QueueConfig::fifo()).unwrap();
    jobs.send(message("A1")).unwrap();
    drop(jobs.receive().unwrap());
    assert!(matches!(Broker::verify(&directory), Err(Error::StoreInUse { .. })));
    broker.close().unwrap();

    let before = files_in(directory.path());
    assert_eq!(Broker::verify(&directory), Ok(Default::default()));
    assert_eq!(files_in(directory.path()), before);

    let segment = directory.path().join("0000000001.log");
    let mut bytes = fs::read(&segment).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(&segment, bytes).unwrap();
    let error = Broker::verify(&directory).unwrap_err();
    assert!(matches!(&error, Error::Damaged { file, .. } if *file == segment), "{error}");
}

#[test]
fn a_store_that_must_exist_is_not_made() {
    let empty = tempfile::tempdir().unwrap();
    let existing_only = laneq::Broker::builder().create_if_missing(false);
    for path in [empty.path().to_owned(), empty.path().join("typo")] {
        for result in
            [Broker::verify(&path).map(drop), wait(existing_only.clone().open(&path)).map(drop)]
        {
            assert!(matches!(result, Err(Error::StoreNotFound { .. })), "{result:?}");
        }
    }
    assert_eq!(fs::read_dir(&empty).unwrap().count(), 0);
    Broker::open(&empty).unwrap().close().unwrap();
    wait(existing_only.open(&empty)).unwrap();
}

#[test]
fn a_store_that_is_opened_read_only_shows_what_it_holds_and_keeps_every_byte() {
    let machine = Machine::cramped();
    let store = machine.create(QueueConfig::fifo().retention(secs(60)).hold_after(1));
    store.send_all(["A1", "B1"].map(large));
    drop(store.receive());
    machine.clock.advance(secs(59));
    store.kill();

    let (before, trace) = (machine.disk.files(), machine.trace());
    let broker = Broker::from(machine.with(|it| it.read_only(true)).open_threaded());
    machine.clock.advance(secs(3600));
    let jobs = broker.queue("jobs").unwrap();
    let found = jobs.peek(PeekQuery::new()).unwrap();
    assert_eq!(Vec::from_iter(found.iter().map(|one| name_of(one))), ["A1", "B1"]);
    assert_eq!(broker.report().unwrap().queues[0].stats.messages(), 2);
    let refusals = [
        jobs.send(message("C1")).map(drop).map_err(Error::from),
        jobs.try_receive().map(drop),
        jobs.purge().map(drop),
        jobs.pause(),
        broker.delete_queue("jobs"),
        broker.create_queue("other", QueueConfig::fifo()).map(drop),
    ];
    assert_eq!(refusals, [const { Err(Error::ReadOnly) }; 6]);
    broker.close().unwrap();
    assert_eq!((trace.take(), machine.disk.files()), (vec![], before));
}
