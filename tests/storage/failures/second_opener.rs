//! Two writers would each take the other's records for damage, or overwrite them.

use std::path::Path;
use std::sync::Barrier;
use std::thread;

use laneq::blocking::Broker;
use laneq::{Error, QueueConfig};

use crate::harness::{Machine, Store, assert_says, files_in, message, name_of};

#[track_caller]
fn assert_in_use(directory: &Path) {
    let error = Broker::open(directory).unwrap_err();
    assert!(matches!(&error, Error::StoreInUse { path, .. } if path == directory), "{error}");
    assert_says(&error, &[directory.to_str().unwrap(), "close"]);
}

#[test]
fn it_is_refused_and_disturbs_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let first = Broker::open(&directory).unwrap();
    let jobs = first.create_queue("jobs", QueueConfig::fifo()).unwrap();
    jobs.send(message("A1")).unwrap();
    let before = files_in(directory.path());

    // Twice, because with some kinds of lock a failed attempt releases the holder's.
    (0..2).for_each(|_| assert_in_use(directory.path()));
    assert_eq!(files_in(directory.path()), before);
    jobs.receive().unwrap().ack().unwrap();
    jobs.send(message("A2")).unwrap();

    first.close().unwrap();
    let jobs = Broker::open(&directory).unwrap().queue("jobs").unwrap();
    assert_eq!(name_of(&jobs.receive().unwrap()), "A2");
}

#[cfg(unix)]
#[test]
fn another_path_to_the_same_directory_is_refused_too() {
    let parent = tempfile::tempdir().unwrap();
    let (directory, link) = (parent.path().join("store"), parent.path().join("link"));
    let _first = Broker::open(&directory).unwrap();
    std::os::unix::fs::symlink(&directory, &link).unwrap();
    assert_in_use(&link);
    assert_in_use(&directory.join("../store"));
}

#[cfg(unix)]
#[test]
fn deleting_the_lock_file_lets_nobody_in() {
    let directory = tempfile::tempdir().unwrap();
    let first = Broker::open(&directory).unwrap();
    std::fs::remove_file(directory.path().join("lock")).unwrap();
    assert_in_use(directory.path());
    first.close().unwrap();
    Broker::open(&directory).unwrap();
}

#[cfg(unix)]
#[test]
fn a_broker_whose_directory_was_deleted_stops_and_leaves_the_next_store_alone() {
    let parent = tempfile::tempdir().unwrap();
    let directory = parent.path().join("store");
    let open = || Broker::open(&directory).unwrap().create_queue("jobs", QueueConfig::fifo());
    let old = open().unwrap();
    std::fs::remove_dir_all(&directory).unwrap();
    open().unwrap().send(message("B1")).unwrap();

    let error = Error::from(old.send(message("A1")).unwrap_err());
    assert!(matches!(error, Error::OutcomeUnknown { .. }), "{error}");
    assert_says(&error, &["0000000001.log", "deleted"]);
    drop(old);
    assert_eq!(name_of(&open().unwrap().receive().unwrap()), "B1");
}

#[cfg(unix)]
#[test]
fn closing_a_broker_whose_directory_was_deleted_leaves_the_next_store_alone() {
    let parent = tempfile::tempdir().unwrap();
    let directory = parent.path().join("store");
    let old = Broker::open(&directory).unwrap();
    std::fs::remove_dir_all(&directory).unwrap();
    Broker::open(&directory).unwrap().create_queue("jobs", QueueConfig::fifo()).unwrap();
    assert_says(&old.close().unwrap_err(), &["deleted"]);
    Broker::open(&directory).unwrap().queue("jobs").unwrap();
}

#[test]
fn a_queue_handle_keeps_the_directory_after_its_broker_is_dropped() {
    let directory = tempfile::tempdir().unwrap();
    let jobs = Broker::open(&directory).unwrap().create_queue("jobs", QueueConfig::fifo()).unwrap();
    assert_in_use(directory.path());
    drop(jobs);
    assert_eq!(Broker::open(&directory).unwrap().list_queues().unwrap().len(), 1);
}

#[test]
fn exactly_one_of_several_makes_a_new_store() {
    for _ in 0..5 {
        let (parent, start) = (tempfile::tempdir().unwrap(), Barrier::new(4));
        let open = || (start.wait(), Broker::open(parent.path().join("new/store"))).1;
        let results = thread::scope(|scope| {
            [(); 4].map(|()| scope.spawn(open)).map(|opener| opener.join().unwrap())
        });
        let refused = results.iter().filter(|one| matches!(one, Err(Error::StoreInUse { .. })));
        assert_eq!(refused.count(), 3, "{results:?}");
        assert!(results.iter().any(Result::is_ok), "{results:?}");
    }
}

#[test]
fn the_lock_ends_however_its_holder_does() {
    for end in [Store::close, Store::kill, Store::cut_power] {
        let machine = Machine::new();
        let store = machine.create(QueueConfig::fifo());
        store.send("A1");
        assert!(matches!(machine.refusal(), Error::StoreInUse { .. }));
        end(store);
        assert_eq!(machine.open().names(), ["A1"]);
    }
}
