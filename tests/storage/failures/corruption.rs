//! Damage to synced data must never be taken for the end of the log.

use std::path::Path;

use laneq::{Error, QueueConfig};

use crate::harness::{Ledger, Machine, Store, Tail, assert_says, layout};

/// Several segments, with sends, receives, acks and bodies on disk.
pub fn used_store() -> (Machine, Store, Ledger) {
    let (machine, mut ledger) = (Machine::cramped(), Ledger::default());
    let store = machine.open();
    ledger.begin(&store).unwrap();
    ledger.turns(&store, 9).unwrap();
    assert!(machine.segments().len() >= 3);
    assert!(layout::commits(&machine.read(&machine.head())).len() >= 2);
    (machine, store, ledger)
}

#[track_caller]
pub fn assert_damaged(machine: &Machine, path: &Path, at: usize) {
    assert_damage_at(&machine.refusal(), path, at);
}

#[track_caller]
pub fn assert_damage_at(error: &Error, path: &Path, at: usize) {
    let Error::Damaged { file, offset, .. } = error else { panic!("{error}") };
    assert_eq!((&**file, *offset), (path, at as u64), "{error}");
    assert_says(error, &[path.to_str().unwrap(), &format!("at byte {at}:"), "with `salvage`"]);
}

fn flip_each(machine: &Machine, path: &Path, offsets: impl Iterator<Item = usize>) {
    let (bytes, is_manifest) = (machine.read(path), path.ends_with("manifest"));
    for offset in offsets {
        let start = if is_manifest { 0 } else { layout::record_start(&bytes, offset) };
        let is_in_a_body = !is_manifest
            && start > 0
            && bytes[start + 12] == layout::BODY
            && offset >= start + layout::HEADER_BYTES;
        for mask in [0xff, 1 << (offset % 8)] {
            let damaged = machine.edited(path, |bytes| bytes[offset] ^= mask);
            if is_in_a_body {
                // It costs only its own message, so the store opens.
                assert_damage_at(&damaged.verify().unwrap_err(), path, start);
            } else {
                assert_damaged(&damaged, path, start);
            }
        }
    }
}

#[test]
fn any_flipped_byte_of_a_closed_store_is_found() {
    let (machine, store, mut ledger) = used_store();
    store.close();
    for (path, bytes) in machine.files() {
        flip_each(&machine, &path, 0..bytes.len());
    }
    assert_eq!(ledger.check(&machine.open()), Ok(()));
}

#[test]
fn after_a_crash_any_flipped_byte_before_the_last_commit_is_found() {
    let (machine, store, _) = used_store();
    store.cut_power();
    for (path, bytes) in machine.files() {
        let last_commit = (path == machine.head()).then(|| layout::commits(&bytes).pop().unwrap());
        flip_each(&machine, &path, 0..last_commit.map_or(bytes.len(), |commit| commit.start));
    }
}

#[test]
fn an_idle_store_confirms_its_last_commit_so_that_damage_to_it_is_found() {
    let machine = Machine::new();
    let store = machine.create(QueueConfig::fifo());
    store.send("A1");
    let (segment, last_commit) =
        (machine.head(), layout::commits(&machine.read(&machine.head())).pop());
    store.step_with_sync_due();
    store.cut_power();
    let last_commit = last_commit.unwrap();
    let cut = machine.edited(&segment, |bytes| bytes.truncate(last_commit.start));
    assert_damage_at(&cut.verify().unwrap_err(), &segment, last_commit.start);
    flip_each(&machine, &segment, last_commit);
}

/// Until it is confirmed, nothing says that this commit was synced.
#[test]
fn damage_to_a_commit_just_before_a_crash_is_reported_and_kept_aside() {
    let machine = Machine::new();
    let store = machine.create(QueueConfig::fifo());
    store.send("A1");
    let tail = Tail::written_by(&machine, || _ = store.send("A2"));
    for offset in 0..tail.bytes.len() {
        let mut landed = tail.bytes.clone();
        landed[offset] ^= 1;
        let damaged = tail.replaced_by(&landed);
        let torn = damaged.verify().unwrap().torn_tail.unwrap();
        assert_eq!((torn.file, torn.bytes.count()), (machine.head(), landed.len()));

        let store = damaged.open();
        assert_eq!(store.names(), ["A1"], "byte {offset}");
        store.close();
        let found = damaged.verify().unwrap();
        assert_eq!((&found.torn_tail, damaged.read(&found.trimmed[0])), (&None, landed));
    }
}

#[test]
fn the_next_open_protects_the_last_commit() {
    let (machine, store, _) = used_store();
    let segment = machine.head();
    store.cut_power();
    machine.open().cut_power();
    flip_each(&machine, &segment, layout::commits(&machine.read(&segment)).pop().unwrap());
}
