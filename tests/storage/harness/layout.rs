//! The bytes of a store, written down apart from the code that reads them.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64_with_seed;

pub const PREAMBLE_BYTES: usize = 36;
pub const HEADER_BYTES: usize = 25;
/// Where the format's number is, in a manifest and in a preamble.
pub const VERSION: Range<usize> = 8..12;

pub const QUEUE: u8 = 1;
pub const PAUSE: u8 = 3;
pub const MESSAGE: u8 = 5;
pub const BODY: u8 = 6;
pub const KEYS: u8 = 7;
pub const COMMIT: u8 = 9;
pub const ACKED: u8 = 10;
pub const FACT_STORE: u8 = 11;
pub const CLAIM: u8 = 12;
pub const RESULT: u8 = 13;
pub const PURGE: u8 = 14;
pub const TENANT: u8 = 15;
pub const ERASES: u8 = 0x80;

#[derive(Clone, Debug)]
pub struct Record {
    pub bytes: Range<usize>,
    pub tag: u8,
    /// For a message, its sequence number.
    pub item: u64,
}

fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

fn checksum(bytes: &[u8], seed: u64) -> [u8; 4] {
    (xxh3_64_with_seed(bytes, seed) as u32).to_le_bytes()
}

/// The records of a segment that is whole.
pub fn records(segment: &[u8]) -> Vec<Record> {
    let (mut records, mut start) = (Vec::new(), PREAMBLE_BYTES);
    while start < segment.len() {
        let header = &segment[start..start + HEADER_BYTES];
        let end = start + HEADER_BYTES + number(&header[8..12]) as usize;
        records.push(Record { bytes: start..end, tag: header[12], item: number(&header[17..]) });
        start = end;
    }
    records
}

/// Each commit, with the record that ends it.
pub fn commits(segment: &[u8]) -> Vec<Range<usize>> {
    let ends = records(segment).into_iter().filter(|record| record.tag == COMMIT);
    let mut start = PREAMBLE_BYTES;
    ends.map(|Record { bytes, .. }| std::mem::replace(&mut start, bytes.end)..bytes.end).collect()
}

/// Where the record that holds `offset` begins. Zero in the preamble.
pub fn record_start(segment: &[u8], offset: usize) -> usize {
    let record = records(segment).into_iter().find(|record| record.bytes.contains(&offset));
    record.map_or(0, |record| record.bytes.start)
}

/// Makes a manifest or a preamble say `version`, with a valid checksum.
pub fn set_version(bytes: &mut [u8], version: u32) {
    bytes[VERSION].copy_from_slice(&version.to_le_bytes());
    let (checked, check) = bytes.split_last_chunk_mut().unwrap();
    *check = checksum(checked, 0);
}

/// Makes the header at `start` claim a value of `length`, with a valid checksum.
pub fn set_length(segment: &mut [u8], start: usize, length: u32) {
    let seed = number(&segment[12..20]) ^ number(&segment[20..24]).rotate_left(40) ^ start as u64;
    let header = &mut segment[start..start + HEADER_BYTES];
    header[8..12].copy_from_slice(&length.to_le_bytes());
    let (check, checked) = header.split_first_chunk_mut().unwrap();
    *check = checksum(checked, seed);
}
