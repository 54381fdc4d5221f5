//! Only its owner can read a store, or a copy of one.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use laneq::QueueConfig;
use laneq::blocking::Broker;

use crate::harness::{files_in, message};

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o7777
}

/// That of the directory, and those of its files.
fn modes(directory: &Path) -> (u32, Vec<u32>) {
    let files = files_in(directory).into_keys().map(|name| mode(&directory.join(name)));
    (mode(directory), Vec::from_iter(BTreeSet::from_iter(files)))
}

fn store_with_modes(directory: u32, files: u32) -> tempfile::TempDir {
    let store = tempfile::tempdir().unwrap();
    Broker::open(&store).unwrap().close().unwrap();
    let set = |path: &Path, mode| fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    files_in(store.path()).into_keys().for_each(|name| set(&store.path().join(name), files));
    set(store.path(), directory);
    store
}

#[test]
fn stores_backups_and_salvages_are_made_private() {
    let parent = tempfile::tempdir().unwrap();
    let [store, backup, salvage] = ["store", "backup", "salvage"].map(|it| parent.path().join(it));
    let broker = Broker::open(&store).unwrap();
    broker.create_queue("jobs", QueueConfig::fifo()).unwrap().send(message("A1")).unwrap();
    broker.backup(&backup).unwrap();
    broker.close().unwrap();
    Broker::salvage(&store, &salvage).unwrap();
    for directory in [store, backup, salvage] {
        assert_eq!(modes(&directory), (0o700, vec![0o600]), "{directory:?}");
    }
}

#[test]
fn an_open_tightens_the_modes_that_format_1_had() {
    let store = store_with_modes(0o755, 0o644);
    Broker::verify(&store).unwrap();
    assert_eq!(modes(store.path()), (0o755, vec![0o644]));
    Broker::open(&store).unwrap().close().unwrap();
    assert_eq!(modes(store.path()), (0o700, vec![0o600]));
}

#[test]
fn modes_that_its_owner_chose_are_kept() {
    let store = store_with_modes(0o750, 0o640);
    Broker::open(&store).unwrap().close().unwrap();
    assert_eq!((mode(store.path()), mode(&store.path().join("0000000001.log"))), (0o750, 0o640));
}
