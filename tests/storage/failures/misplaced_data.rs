//! Pieces that are missing, repeated, swapped or zeroed, though each may pass its own checksum.

use std::path::Path;

use laneq::Error;

use super::corruption::{assert_damaged, used_store};
use crate::harness::layout::{self, PREAMBLE_BYTES};
use crate::harness::{Ledger, Machine, assert_says};

fn closed_store() -> Machine {
    let (machine, store, _) = used_store();
    store.close();
    machine
}

/// Calls `check` with each record and each commit of each segment.
fn for_each_piece(check: impl Fn(&Machine, &Path, std::ops::Range<usize>)) {
    let machine = closed_store();
    for path in machine.segments() {
        let bytes = machine.read(&path);
        let records = layout::records(&bytes).into_iter().map(|record| record.bytes);
        records.chain(layout::commits(&bytes)).for_each(|piece| check(&machine, &path, piece));
    }
}

#[test]
fn a_zeroed_record_or_commit_is_damage() {
    for_each_piece(|machine, path, piece| {
        let zeroed = machine.edited(path, |bytes| bytes[piece.clone()].fill(0));
        assert_damaged(&zeroed, path, piece.start);
    });
}

#[test]
fn a_missing_record_or_commit_is_damage() {
    for_each_piece(|machine, path, piece| {
        let shortened = machine.edited(path, |bytes| _ = bytes.drain(piece.clone()));
        assert_damaged(&shortened, path, piece.start);
    });
}

#[test]
fn a_repeated_record_or_commit_is_damage_and_at_the_very_end_a_tear() {
    let names = closed_store().open().names();
    for_each_piece(|machine, path, piece| {
        let copy = machine.read(path)[piece.clone()].to_vec();
        let repeated = machine.edited(path, |bytes| _ = bytes.splice(piece.end..piece.end, copy));
        if path == machine.head() && piece.end == machine.read(path).len() {
            assert_eq!(repeated.open().names(), names);
        } else {
            assert_damaged(&repeated, path, piece.end);
        }
    });
}

#[test]
fn a_record_or_commit_that_has_changed_places_with_the_rest_is_damage() {
    for_each_piece(|machine, path, piece| {
        if piece.end < machine.read(path).len() {
            let moved = machine.edited(path, |bytes| bytes[piece.start..].rotate_left(piece.len()));
            assert_damaged(&moved, path, piece.start);
        }
    });
}

#[test]
fn a_file_cut_at_any_byte_is_damage() {
    let machine = closed_store();
    for (path, bytes) in machine.disk.files() {
        let is_manifest = path.ends_with("manifest");
        for length in 0..bytes.len() {
            let at = if is_manifest { 0 } else { layout::record_start(&bytes, length) };
            assert_damaged(&machine.edited(&path, |bytes| bytes.truncate(length)), &path, at);
        }
    }
}

#[test]
fn a_missing_or_zeroed_file_is_damage() {
    let machine = closed_store();
    for path in machine.files().keys() {
        assert_damaged(&machine.edited(path, |bytes| bytes.fill(0)), path, 0);
        assert_damaged(&machine.without(path), path, 0);
        assert_says(&machine.without(path).refusal(), &["missing"]);
    }
}

#[test]
fn a_segment_in_the_place_of_another_is_damage() {
    let machine = closed_store();
    for (path, other) in machine.segments().iter().zip(machine.segments().iter().cycle().skip(1)) {
        let copy = machine.read(other);
        assert_damaged(&machine.edited(path, |bytes| *bytes = copy.clone()), path, 0);
        let only_records = |bytes: &mut Vec<u8>| {
            bytes.splice(PREAMBLE_BYTES.., copy[PREAMBLE_BYTES..].to_vec());
        };
        assert_damaged(&machine.edited(path, only_records), path, PREAMBLE_BYTES);
    }
}

#[test]
fn a_segment_of_another_store_is_damage() {
    let (machine, mut ledger) = (closed_store(), Ledger::default());
    let other = Machine::cramped().with(|settings| settings.seed(2));
    let store = other.open();
    ledger.begin(&store).and_then(|()| ledger.turns(&store, 9)).unwrap();
    store.close();
    for path in machine.segments() {
        assert_damaged(&machine.edited(&path, |bytes| *bytes = other.read(&path)), &path, 0);
    }
}

/// As after a careless restore. Trusting it would overwrite the segment that it does not name.
#[test]
fn a_manifest_that_is_older_than_the_segments_is_damage() {
    let (machine, mut ledger) = (Machine::new(), Ledger::default());
    let (manifest, mut old) = (machine.path("manifest"), Vec::new());
    for _ in 0..3 {
        let store = machine.open();
        ledger.begin(&store).and_then(|()| ledger.turn(&store)).unwrap();
        store.close();
        for old in &old {
            assert_damaged(&machine.edited(&manifest, |bytes| bytes.clone_from(old)), &manifest, 0);
        }
        old.push(machine.read(&manifest));
    }
}

#[test]
fn a_huge_length_with_a_valid_checksum_allocates_nothing() {
    let machine = closed_store();
    for path in machine.segments() {
        let claiming = |length: usize| {
            machine.edited(&path, |bytes| layout::set_length(bytes, PREAMBLE_BYTES, length as u32))
        };
        let true_length = layout::records(&machine.read(&path))[0].bytes.len();
        assert_eq!(claiming(true_length - layout::HEADER_BYTES).read(&path), machine.read(&path));

        for length in [1 << 24, 1 << 31, u32::MAX as usize - 25, u32::MAX as usize] {
            let forged = claiming(length);
            let used = allocation_counter::measure(|| {
                assert!(matches!(forged.try_open(), Err(Error::Damaged { .. })));
            });
            assert!(used.bytes_max < 1 << 22, "{} bytes for a length of {length}", used.bytes_max);
            assert_damaged(&forged, &path, PREAMBLE_BYTES);
        }
    }
}
