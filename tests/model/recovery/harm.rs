//! What can happen to the files of a store that nobody has open.

use std::path::PathBuf;

use arbitrary::Arbitrary;

use super::layout::{self, Files, Manifest, PREAMBLE_BYTES, Record};
use crate::driver::from_end;

/// What a bad disk or a careless person does to one file.
#[derive(Arbitrary, Debug)]
pub struct Harm {
    file: WhichFile,
    /// Counted back from the end of the file, and wrapping.
    back: u16,
    change: Change,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
enum WhichFile {
    /// The one file in which damage can be taken for a torn write.
    LastSegment,
    Any(u8),
}

#[derive(Arbitrary, Debug)]
enum Change {
    FlipBit(u8),
    Fill {
        byte: u8,
        length: u8,
    },
    Insert([u8; 3]),
    Append {
        byte: u8,
        length: u8,
    },
    Truncate,
    Delete,
    /// A write that went to the wrong place.
    CopyPart {
        from: WhichFile,
        offset: u16,
        length: u8,
    },
    CopyWhole {
        from: WhichFile,
    },
}

impl WhichFile {
    fn among(self, files: &Files) -> Option<PathBuf> {
        let mut paths = files.keys();
        let path = match self {
            Self::LastSegment => paths.rfind(|path| layout::is_segment(path)),
            Self::Any(index) => paths.cycle().nth(index.into()),
        };
        path.cloned()
    }

    fn bytes(self, files: &Files) -> Vec<u8> {
        // A whole draft of the manifest in its place is no damage: it finishes the rename.
        let path = self.among(files).filter(|path| !path.ends_with("manifest.new"));
        path.map(|path| files[&path].clone()).unwrap_or_default()
    }
}

impl Harm {
    pub fn apply(&self, files: &mut Files) {
        let Some(path) = self.file.among(files) else { return };
        let mut bytes = files[&path].clone();
        let at = from_end(&bytes, self.back.into()).unwrap_or(0);
        match self.change {
            Change::FlipBit(bit) => {
                bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte ^= 1 << (bit % 8))
            }
            Change::Fill { byte, length } => {
                overwrite(&mut bytes[at..], &vec![byte; length.into()])
            }
            Change::Insert(new) => drop(bytes.splice(at..at, new)),
            Change::Append { byte, length } => bytes.extend(vec![byte; length.into()]),
            Change::Truncate => bytes.truncate(at),
            Change::Delete => return drop(files.remove(&path)),
            Change::CopyPart { from, offset, length } => {
                let source = from.bytes(files);
                let part = &source[from_end(&source, offset.into()).unwrap_or(0)..];
                overwrite(&mut bytes[at..], &part[..part.len().min(length.into())]);
            }
            Change::CopyWhole { from } => bytes = from.bytes(files),
        }
        files.insert(path, bytes);
    }
}

/// Flips a bit of one body, counted back from the last. Harm at random seldom stays within one.
pub fn harm_a_body(files: &mut Files, manifest: &Manifest, back: u8) {
    let mut bodies = Vec::new();
    for number in manifest.segments.clone() {
        let path = layout::segment_path(number);
        let records = manifest.records(number, &files[&path]);
        let found = records.iter().filter_map(|record| record.body(&files[&path]));
        bodies.extend(found.map(|body| (path.clone(), body.start)));
    }
    if let Some((path, offset)) = from_end(&bodies, back.into()).map(|index| &bodies[index]) {
        files.get_mut(path).unwrap()[*offset] ^= 1;
    }
}

/// A change that passes the checks, so that it reaches the code behind them.
#[derive(Arbitrary, Debug)]
pub struct Forgery {
    /// Counted back from the last record. Before the first come the preambles and the manifest.
    part: u8,
    offset: u8,
    new: NewBytes,
}

#[derive(Arbitrary, Debug)]
enum NewBytes {
    Small(u8),
    One(u8),
    Zeros(u8),
    Ones(u8),
    Word([u8; 8]),
}

impl Forgery {
    /// `manifest` is that of `originals`: the files before any forgery.
    pub fn apply(&self, files: &mut Files, manifest: &Manifest, originals: &Files) {
        let segments = || manifest.segments.clone().map(|n| (n, layout::segment_path(n)));
        let mut parts = vec![(layout::manifest_path(), None)];
        parts.extend(segments().map(|(_, path)| (path, None)));
        for (number, path) in segments() {
            let records = manifest.records(number, &originals[&path]);
            parts.extend(records.into_iter().map(|record| (path.clone(), Some(record))));
        }
        let (path, record) = &parts[from_end(&parts, self.part.into()).unwrap()];
        let bytes = files.get_mut(path).unwrap();
        if let Some(record) = record {
            self.alter(&mut bytes[record.bytes.clone()][Record::CONTENT..]);
            return record.reseal(bytes);
        }
        let end = if *path == layout::manifest_path() { bytes.len() } else { PREAMBLE_BYTES };
        self.alter(&mut bytes[..end]);
        layout::reseal_whole(&mut bytes[..end]);
    }

    fn alter(&self, bytes: &mut [u8]) {
        let new = match self.new {
            NewBytes::Small(byte) => vec![byte % 15],
            NewBytes::One(byte) => vec![byte],
            NewBytes::Zeros(length) => vec![0; usize::from(length % 8) + 1],
            NewBytes::Ones(length) => vec![0xff; usize::from(length % 8) + 1],
            NewBytes::Word(word) => word.to_vec(),
        };
        let at = usize::from(self.offset) % bytes.len();
        overwrite(&mut bytes[at..], &new);
    }
}

fn overwrite(old: &mut [u8], new: &[u8]) {
    old.iter_mut().zip(new).for_each(|(old, new)| *old = *new);
}
