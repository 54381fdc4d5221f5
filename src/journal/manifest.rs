//! The small file that says which segments make up a store. It is only ever replaced whole.

use std::ops::RangeInclusive;

use bytes::{Buf, BufMut};

use super::dir::{MANIFEST, StoreDir};
use super::record::{Salt, checksum};
use crate::error::{Error, Result};
use crate::sys::time::Time;
use crate::sys::timeline::SavedTimeline;

pub(super) const FORMAT_VERSION: u32 = 2;
const MAGIC: &[u8; 8] = b"laneq-mf";
/// No format's manifest will be longer.
const MAX_BYTES: u64 = 1 << 16;

#[derive(Clone)]
pub(super) struct Manifest {
    pub(super) salt: Salt,
    pub(super) first: u32,
    /// Less than `first` only while the store is being made.
    pub(super) last: u32,
    /// How many bytes of the last segment are known to be on disk.
    pub(super) synced: u64,
    /// This and `time` are saved here because compaction can drop the records that show them.
    pub(super) highest_sequence: u64,
    pub(super) time: Time,
    pub(super) timeline: SavedTimeline,
}

impl Manifest {
    pub(super) fn new(salt: Salt) -> Self {
        let (time, timeline) = Default::default();
        Self { salt, first: 1, last: 0, synced: 0, highest_sequence: 0, time, timeline }
    }

    pub(super) fn segments(&self) -> RangeInclusive<u32> {
        self.first..=self.last
    }

    pub(super) fn write(&self, dir: &StoreDir) -> Result<()> {
        let bytes = frame(MAGIC, |fields| {
            fields.put_u64_le(self.salt.0);
            fields.put_u32_le(self.first);
            fields.put_u32_le(self.last);
            fields.put_u64_le(self.synced);
            fields.put_u64_le(self.highest_sequence);
            fields.put_u64_le(self.time.micros());
            self.timeline.encode(fields);
        });
        dir.replace(MANIFEST, &bytes)
    }

    pub(super) fn read(dir: &StoreDir) -> Result<Self> {
        let mut file = dir.open(MANIFEST, false)?;
        let mut bytes = vec![0; file.length()?.min(MAX_BYTES) as usize];
        file.read_at(0, &mut bytes)?;
        let manifest = unframe(MAGIC, &bytes, dir)?
            .and_then(|(version, fields)| Self::decode(version, fields));
        let is_sound = |m: &Self| m.first > 0 && (m.first <= m.last || (m.first, m.last) == (1, 0));
        manifest.filter(is_sound).ok_or_else(|| file.damage(0, "not a valid manifest"))
    }

    fn decode(version: u32, mut fields: &[u8]) -> Option<Self> {
        Some(Self {
            salt: Salt(fields.try_get_u64_le().ok()?),
            first: fields.try_get_u32_le().ok()?,
            last: fields.try_get_u32_le().ok()?,
            synced: fields.try_get_u64_le().ok()?,
            highest_sequence: fields.try_get_u64_le().ok()?,
            time: Time::from_micros(fields.try_get_u64_le().ok()?),
            timeline: match version {
                // In format 1 broker time was taken for the wall clock.
                1 => fields.is_empty().then(|| SavedTimeline::starting_at(Time::ZERO))?,
                _ => SavedTimeline::decode(fields)?,
            },
        })
    }
}

/// Puts fields between a magic number with the format's version, and a checksum.
pub(super) fn frame(magic: &[u8; 8], write_fields: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut bytes = magic.to_vec();
    bytes.put_u32_le(FORMAT_VERSION);
    write_fields(&mut bytes);
    bytes.put_u32_le(checksum(&bytes, 0));
    bytes
}

/// Undoes [`frame`], and returns the version and the fields, or `None` if they are damaged.
pub(super) fn unframe<'a>(
    magic: &[u8; 8],
    bytes: &'a [u8],
    dir: &StoreDir,
) -> Result<Option<(u32, &'a [u8])>> {
    let parts = bytes
        .split_last_chunk()
        .filter(|(checked, check)| checksum(checked, 0).to_le_bytes() == **check)
        .and_then(|(checked, _)| checked.strip_prefix(magic)?.split_first_chunk());
    match parts.map(|(version, fields)| (u32::from_le_bytes(*version), fields)) {
        found @ Some((1..=FORMAT_VERSION, _)) => Ok(found),
        Some((version, _)) if version > FORMAT_VERSION => Err(Error::NewerFormat {
            path: dir.path().to_owned(),
            version,
            supported: FORMAT_VERSION,
        }),
        _ => Ok(None),
    }
}
