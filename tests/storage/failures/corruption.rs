//! Damage to synced data must never be taken for the end of the log.

use std::path::Path;

use laneq::{Error, PeekQuery, QueueConfig};

use crate::harness::{Ledger, Machine, Store, Tail, assert_says, large, layout};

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
    let error = machine.refusal();
    let Error::Damaged { file, offset, .. } = &error else { panic!("{error}") };
    assert_eq!((&**file, *offset), (path, at as u64), "{error}");
    assert_says(&error, &[path.to_str().unwrap(), &format!("at byte {at}:"), "Broker::salvage"]);
}

fn flip_each(machine: &Machine, path: &Path, offsets: impl Iterator<Item = usize>) {
    let (bytes, is_manifest) = (machine.read(path), path.ends_with("manifest"));
    for offset in offsets {
        let start = if is_manifest { 0 } else { layout::record_start(&bytes, offset) };
        for mask in [0xff, 1 << (offset % 8)] {
            assert_damaged(&machine.edited(path, |bytes| bytes[offset] ^= mask), path, start);
        }
    }
}

#[test]
fn any_flipped_byte_of_a_closed_store_fails_the_open() {
    let (machine, store, mut ledger) = used_store();
    store.close();
    for (path, bytes) in machine.disk.files() {
        flip_each(&machine, &path, 0..bytes.len());
    }
    assert_eq!(ledger.check(&machine.open()), Ok(()));
}

#[test]
fn after_a_crash_any_flipped_byte_before_the_last_commit_fails_the_open() {
    let (machine, store, _) = used_store();
    store.cut_power();
    for (path, bytes) in machine.disk.files() {
        let last_commit = (path == machine.head()).then(|| layout::commits(&bytes).pop().unwrap());
        flip_each(&machine, &path, 0..last_commit.map_or(bytes.len(), |commit| commit.start));
    }
}

/// The known limit: nothing later says that this commit was synced.
#[test]
fn after_a_crash_damage_to_the_last_commit_looks_like_a_tear() {
    let machine = Machine::new();
    let store = machine.create(QueueConfig::fifo());
    store.send("A1");
    let tail = Tail::written_by(&machine, || _ = store.send("A2"));
    for offset in 0..tail.bytes.len() {
        let mut landed = tail.bytes.clone();
        landed[offset] ^= 1;
        assert_eq!(tail.replaced_by(&landed).open().names(), ["A1"], "byte {offset}");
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

/// Damages the first body on disk, under the running store. Returns where its record begins.
fn damage_a_body(machine: &Machine, segment: &Path) -> usize {
    let mut bytes = machine.read(segment);
    let body = layout::records(&bytes).into_iter().find(|record| record.tag == layout::BODY);
    let body = body.unwrap().bytes;
    bytes[body.end - 1] ^= 1;
    machine.disk.set_file(segment, Some(bytes));
    body.start
}

#[track_caller]
fn assert_stopped_by_damage(error: &Error, segment: &Path, at: usize) {
    assert!(matches!(error, Error::StoreFailed { .. } | Error::OutcomeUnknown { .. }), "{error}");
    assert_says(error, &[segment.to_str().unwrap(), &format!("damaged at byte {at}:")]);
}

#[test]
fn a_body_that_is_damaged_while_the_store_runs_is_never_handed_out() {
    for peeks in [false, true] {
        let machine = Machine::cramped();
        let store = machine.create(QueueConfig::fifo());
        let (jobs, segment) = (store.jobs(), machine.head());
        store.send_all(["A1", "A2", "A3"].map(large));
        let at = damage_a_body(&machine, &segment);
        let error = match peeks {
            true => store.run(jobs.peek(PeekQuery::new())).unwrap_err(),
            false => store.run(jobs.receive()).unwrap_err(),
        };
        assert_stopped_by_damage(&error, &segment, at);
    }
}

#[test]
fn compaction_neither_copies_nor_deletes_a_damaged_record() {
    let (machine, mut ledger) = (Machine::cramped(), Ledger::default());
    let store = machine.open();
    ledger.begin(&store).and_then(|()| ledger.turns(&store, 3)).unwrap();
    let segment = machine.segments().remove(0);
    assert_ne!(segment, machine.head());
    let at = damage_a_body(&machine, &segment);
    assert_stopped_by_damage(&ledger.turns(&store, 200).unwrap_err(), &segment, at);
    assert_damaged(&machine, &segment, at);
}
