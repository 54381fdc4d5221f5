//! What `docs/storage.md` says that an open makes of damaged files.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::layout::{self, Files, Manifest, PREAMBLE_BYTES};

pub enum Expectation {
    /// The error names one of these files, at an offset that is no later than its first change.
    Refused(BTreeMap<PathBuf, usize>),
    /// It opens just as these undamaged files do.
    OpensAs { files: Files, loses_a_commit: bool },
    /// It opens with all the messages of these files, though it cannot read some of their bodies.
    OpensWithBadBodies(Files),
}

pub fn expect(manifest: &Manifest, before: &Files, after: &Files) -> Expectation {
    let mended = with_whole_bodies(manifest, before, after);
    match expect_with_whole_bodies(manifest, before, &mended) {
        Expectation::OpensAs { files, .. } if mended != *after => {
            Expectation::OpensWithBadBodies(files)
        }
        expectation => expectation,
    }
}

/// Undoes the damage to every body that is known to have been synced.
fn with_whole_bodies(manifest: &Manifest, before: &Files, after: &Files) -> Files {
    let mut files = after.clone();
    for number in manifest.segments.clone() {
        let path = layout::segment_path(number);
        let (old, Some(new)) = (&before[&path], files.get_mut(&path)) else { continue };
        let is_last = number == *manifest.segments.end();
        let synced = new.len().min(if is_last { measure(manifest, new).1 } else { usize::MAX });
        let records = manifest.records(number, old);
        for body in records.iter().filter_map(|record| record.body(old)) {
            if body.end <= synced {
                new[body.clone()].copy_from_slice(&old[body]);
            }
        }
    }
    files
}

fn expect_with_whole_bodies(manifest: &Manifest, before: &Files, after: &Files) -> Expectation {
    let (manifest_path, last) = (layout::manifest_path(), *manifest.segments.end());
    if !layout::hold_a_store(after) {
        return Expectation::OpensAs { files: Files::new(), loses_a_commit: true };
    }
    let named = manifest.segments.clone().map(layout::segment_path).chain([manifest_path]);
    let mut changes = BTreeMap::new();
    for path in named.filter(|path| before.get(path) != after.get(path)) {
        let pairs = before[&path].iter().zip(after.get(&path).into_iter().flatten());
        changes.insert(path, pairs.take_while(|(old, new)| old == new).count());
    }
    // A crash leaves no records in a segment that the manifest does not name yet.
    let unpublished = after.get(&layout::segment_path(last + 1));
    if unpublished.is_some_and(|segment| segment.len() > PREAMBLE_BYTES) {
        changes.insert(layout::manifest_path(), 0);
    }
    if changes.is_empty() {
        return Expectation::OpensAs { files: before.clone(), loses_a_commit: false };
    }
    let tail = layout::segment_path(last);
    if changes.len() > 1 || changes.get(&tail).is_none_or(|&offset| offset < PREAMBLE_BYTES) {
        return Expectation::Refused(changes);
    }
    let (committed, synced) = measure(manifest, &after[&tail]);
    if committed < synced {
        return Expectation::Refused(changes);
    }
    let mut files = before.clone();
    files.get_mut(&tail).unwrap().truncate(committed);
    Expectation::OpensAs { files, loses_a_commit: committed < measure(manifest, &before[&tail]).0 }
}

/// Where the last commit before any bad record ends, and how much is known to have been synced.
fn measure(manifest: &Manifest, last_segment: &[u8]) -> (usize, usize) {
    let records = manifest.records(*manifest.segments.end(), last_segment);
    let (mut committed, mut unbroken) = (PREAMBLE_BYTES, PREAMBLE_BYTES);
    for record in &records {
        if record.bytes.start == unbroken {
            unbroken = record.bytes.end;
            committed = record.synced.map_or(committed, |_| unbroken);
        }
    }
    (committed, records.iter().filter_map(|record| record.synced).fold(manifest.synced, usize::max))
}
