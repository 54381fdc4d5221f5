//! The bytes of a store, read from the tables of `docs/internals/format.md` with no code from the journal.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::crash::STORE;

pub type Files = BTreeMap<PathBuf, Vec<u8>>;

pub const PREAMBLE_BYTES: usize = 36;
const HEADER_BYTES: usize = 25;
const BODY: u8 = 6;
const COMMIT: u8 = 9;

pub fn manifest_path() -> PathBuf {
    Path::new(STORE).join("manifest")
}

pub fn segment_path(number: u32) -> PathBuf {
    Path::new(STORE).join(format!("{number:010}.log"))
}

pub fn is_segment(path: &Path) -> bool {
    path.extension() == Some("log".as_ref())
}

/// Without any such file, an open makes a new store.
pub fn hold_a_store(files: &Files) -> bool {
    files.keys().any(|path| is_segment(path) || *path == manifest_path())
}

fn u32_at(bytes: &[u8], offset: usize) -> u32 {
    u32::from_le_bytes(*bytes[offset..].first_chunk().unwrap())
}

fn u64_at(bytes: &[u8], offset: usize) -> u64 {
    u64::from_le_bytes(*bytes[offset..].first_chunk().unwrap())
}

fn check(bytes: &[u8], seed: u64) -> [u8; 4] {
    (xxh3_64_with_seed(bytes, seed) as u32).to_le_bytes()
}

/// Gives a manifest, or the preamble of a segment, the check of what it now holds.
pub fn reseal_whole(bytes: &mut [u8]) {
    let (fields, sum) = bytes.split_last_chunk_mut().unwrap();
    *sum = check(fields, 0);
}

pub struct Manifest {
    salt: u64,
    pub segments: RangeInclusive<u32>,
    pub synced: usize,
}

impl Manifest {
    /// It must be undamaged.
    pub fn of(files: &Files) -> Option<Self> {
        let bytes = files.get(&manifest_path())?;
        let segments = u32_at(bytes, 20)..=u32_at(bytes, 24);
        Some(Self { salt: u64_at(bytes, 12), segments, synced: u64_at(bytes, 28) as usize })
    }

    /// Every record that passes its checks, even after one that does not.
    pub fn records(&self, number: u32, segment: &[u8]) -> Vec<Record> {
        let (mut records, mut offset) = (Vec::new(), PREAMBLE_BYTES);
        while offset < segment.len() {
            let seed = self.salt ^ u64::from(number).rotate_left(40) ^ offset as u64;
            let record = Record::read(segment, offset, seed);
            offset = record.as_ref().map_or(offset + 1, |record| record.bytes.end);
            records.extend(record);
        }
        records
    }
}

pub struct Record {
    pub bytes: Range<usize>,
    seed: u64,
    /// Only a commit has it: how much of the segment had been synced before.
    pub synced: Option<usize>,
}

impl Record {
    /// Where the kind, the queue, the item and the value begin.
    pub const CONTENT: usize = 12;

    fn read(segment: &[u8], offset: usize, seed: u64) -> Option<Self> {
        let (header, rest) = segment[offset..].split_at_checked(HEADER_BYTES)?;
        let value = rest.get(..u32_at(header, 8) as usize)?;
        (header[..4] == check(&header[4..], seed) && header[4..8] == check(value, 0)).then(|| {
            Self {
                bytes: offset..offset + HEADER_BYTES + value.len(),
                seed,
                synced: (header[Self::CONTENT] == COMMIT).then(|| u64_at(value, 8) as usize),
            }
        })
    }

    /// Where its value is, if it is a message's body.
    pub fn body(&self, segment: &[u8]) -> Option<Range<usize>> {
        let Range { start, end } = self.bytes;
        (segment[start + Self::CONTENT] == BODY).then_some(start + HEADER_BYTES..end)
    }

    /// Gives it the checks of what it now holds.
    pub fn reseal(&self, segment: &mut [u8]) {
        let (header, value) = segment[self.bytes.clone()].split_at_mut(HEADER_BYTES);
        header[4..8].copy_from_slice(&check(value, 0));
        let sum = check(&header[4..], self.seed);
        header[..4].copy_from_slice(&sum);
    }
}
