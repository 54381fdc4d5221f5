//! A later format must be refused by name, not taken for damage. `samples` has the earlier ones.

use std::path::Path;

use laneq::{Error, QueueConfig};

use super::corruption::assert_damaged;
use crate::harness::layout::{self, PREAMBLE_BYTES};
use crate::harness::{DIRECTORY, Machine, assert_says};

fn closed_store() -> Machine {
    let machine = Machine::new();
    let store = machine.create(QueueConfig::fifo());
    store.send("A1");
    store.close();
    machine
}

#[track_caller]
fn assert_newer(machine: &Machine, format: u32) {
    let (from, to) = (Path::new(DIRECTORY), Path::new("/salvaged"));
    let salvage = laneq::simulation::salvage(machine.builder(), from, to);
    for error in [machine.refusal(), salvage.unwrap_err()] {
        let Error::NewerFormat { version, supported, .. } = error else { panic!("{error}") };
        assert_eq!((version, supported), (format, 2));
        assert_says(&error, &[DIRECTORY, &format!("format {format}"), "format 2", "upgrade"]);
    }
}

#[test]
fn a_newer_manifest_is_refused_whatever_its_length() {
    let machine = closed_store();
    for (format, length) in [(3, 56), (3, 16), (4, 4000), (u32::MAX, 56)] {
        let newer = machine.edited(&machine.path("manifest"), |bytes| {
            bytes.resize(length, 7);
            layout::set_version(bytes, format);
        });
        assert_newer(&newer, format);
    }
}

#[test]
fn a_newer_segment_under_an_old_manifest_is_refused() {
    let machine = closed_store();
    let upgrade = |bytes: &mut Vec<u8>| layout::set_version(&mut bytes[..PREAMBLE_BYTES], 3);
    assert_newer(&machine.edited(&machine.head(), upgrade), 3);
}

#[test]
fn format_zero_is_damage() {
    let machine = closed_store();
    let manifest = machine.path("manifest");
    assert_damaged(&machine.edited(&manifest, |bytes| layout::set_version(bytes, 0)), &manifest, 0);
}

#[test]
fn files_that_are_not_the_stores_are_left_alone() {
    let machine = closed_store();
    let strangers = ["notes.txt", "7.log", "0000000001.log.bak"].map(|name| machine.path(name));
    strangers.iter().for_each(|path| machine.disk.set_file(path, Some(b"mine".to_vec())));
    assert_eq!(machine.open().drain(), ["A1"]);
    strangers.iter().for_each(|path| assert_eq!(machine.read(path), b"mine"));
}
