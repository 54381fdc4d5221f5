//! One file of the log: a preamble, then records, and perhaps padding.

use bytes::{Buf, BufMut};

use super::dir::{Handle, StoreDir, segment_name};
use super::manifest::{frame, unframe};
use super::record::{HEADER_BYTES, Header, Kind, Location, Records, Salt};
use crate::error::{Error, Result};
use crate::sys::time::Time;

const MAGIC: &[u8; 8] = b"laneq-sg";
pub(super) const PREAMBLE_BYTES: u64 = 36;
pub(super) const BAD_RECORD: &str = "a record that was synced is missing or fails its checksum";
const READ_AHEAD: u64 = 128 << 10;
/// No commit ends with this byte. It is not zero, since damage often leaves zeros.
const PADDING: u8 = 0xA5;
const PADDING_BYTES_MAX: u64 = 256 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Preamble {
    pub(super) salt: u64,
    pub(super) number: u32,
    /// The final length of the previous segment, which shows whether that one was cut short.
    pub(super) previous_bytes: u64,
}

/// The value of a [`Kind::Commit`].
pub(super) struct Commit {
    pub(super) time: Time,
    /// How much of the segment had been synced when this was written. It tells damage from a torn
    /// write: a valid record after a bad one does not, because sectors land in any order.
    pub(super) synced: u64,
}

impl Commit {
    pub(super) fn decode(header: &Header, mut value: &[u8]) -> Option<Self> {
        (header.record_key.kind == Kind::Commit && value.len() == 16).then(|| Self {
            time: Time::from_micros(value.get_u64_le()),
            synced: value.get_u64_le(),
        })
    }
}

/// The segment that is being written.
pub(super) struct Appender {
    file: Handle,
    salt: Salt,
    pub(super) number: u32,
    pub(super) bytes: u64,
    pub(super) synced: u64,
    /// Where the latest padding ends.
    padded: u64,
    padding: Vec<u8>,
}

impl Appender {
    /// The file and its name are durable when this returns.
    pub(super) fn create(dir: &StoreDir, preamble: Preamble) -> Result<Self> {
        let Preamble { salt, number, previous_bytes } = preamble;
        let mut file = dir.create_file(&segment_name(number))?;
        let bytes = frame(MAGIC, |fields| {
            fields.put_u64_le(salt);
            fields.put_u32_le(number);
            fields.put_u64_le(previous_bytes);
        });
        file.write_at(0, &bytes)?;
        file.sync()?;
        dir.sync()?;
        Ok(Self {
            file,
            salt: Salt(salt),
            number,
            bytes: PREAMBLE_BYTES,
            synced: PREAMBLE_BYTES,
            padded: 0,
            padding: Vec::new(),
        })
    }

    /// Writes `records` as one commit, shows each to `visit`, and empties them.
    pub(super) fn commit(
        &mut self,
        records: &mut Records,
        time: Time,
        visit: impl FnMut(&Header, Location, &[u8]),
    ) -> Result<()> {
        records.put(Kind::Commit.of(0, 0), |value| {
            value.put_u64_le(time.micros());
            value.put_u64_le(self.synced);
        });
        records.seal(self.salt, self.number, self.bytes, visit);
        self.file.write_at(self.bytes, records.bytes())?;
        self.bytes += records.bytes().len() as u64;
        records.clear();
        Ok(())
    }

    /// Writes ahead of a commit that has lengthened the file, if eight more of its size then will
    /// not. A sync that need not record a new length takes about half as long.
    pub(super) fn pad(&mut self, commit_bytes: u64) -> Result<()> {
        let length = (self.bytes / 4).min(PADDING_BYTES_MAX);
        if self.bytes <= self.padded || !(1..=length / 8).contains(&commit_bytes) {
            return Ok(());
        }
        self.padded = self.bytes + length;
        self.padding.resize(length as usize, PADDING);
        self.file.write_if_room(self.bytes, &self.padding)
    }

    /// This is synced, because a truncation that half lands leaves zeros before the padding.
    pub(super) fn remove_padding(&mut self) -> Result<()> {
        if std::mem::take(&mut self.padded) > self.bytes {
            self.file.truncate(self.bytes)?;
            self.file.sync()?;
            self.synced = self.bytes;
        }
        Ok(())
    }

    pub(super) fn is_synced(&self) -> bool {
        self.synced == self.bytes
    }

    pub(super) fn sync(&mut self) -> Result<()> {
        if !self.is_synced() {
            self.file.sync()?;
            self.synced = self.bytes;
        }
        // This check runs even with nothing to sync, because a manifest may be written next, and
        // another store may have taken the path.
        self.file.check_not_deleted()
    }
}

pub(super) struct Reader {
    file: Handle,
    salt: Salt,
    pub(super) number: u32,
    /// Nothing beyond this is read.
    pub(super) bytes: u64,
    buffer: Vec<u8>,
    buffered_from: u64,
}

impl Reader {
    pub(super) fn open(dir: &StoreDir, salt: Salt, number: u32) -> Result<Self> {
        let mut file = dir.open(&segment_name(number), false)?;
        let bytes = file.length()?;
        Ok(Self { file, salt, number, bytes, buffer: Vec::new(), buffered_from: 0 })
    }

    /// As `open`, for a segment whose length is not known. Any padding is left out.
    pub(super) fn measure(dir: &StoreDir, salt: Salt, number: u32) -> Result<Self> {
        let (mut reader, mut block) = (Self::open(dir, salt, number)?, [PADDING; 4096]);
        while reader.bytes > PREAMBLE_BYTES {
            let length = (reader.bytes - PREAMBLE_BYTES).min(block.len() as u64);
            let last = &mut block[..length as usize];
            reader.file.read_at(reader.bytes - length, last)?;
            let padding = last.iter().rev().take_while(|&&byte| byte == PADDING).count();
            reader.bytes -= padding as u64;
            if padding < last.len() {
                break;
            }
        }
        Ok(reader)
    }

    /// Returns `None` if the preamble is damaged.
    pub(super) fn preamble(&mut self, dir: &StoreDir) -> Result<Option<Preamble>> {
        let Some(bytes) = self.read(0, PREAMBLE_BYTES)? else { return Ok(None) };
        Ok(unframe(MAGIC, bytes, dir)?.map(|(_, mut fields)| Preamble {
            salt: fields.get_u64_le(),
            number: fields.get_u32_le(),
            previous_bytes: fields.get_u64_le(),
        }))
    }

    /// `None` unless a record begins at `offset`, and ends inside the file.
    pub(super) fn header(&mut self, offset: u64) -> Result<Option<(Header, Location)>> {
        let (salt, number) = (self.salt, self.number);
        let bytes = self.read(offset, HEADER_BYTES as u64)?;
        let header = bytes.and_then(|bytes| Header::verified(bytes, salt, number, offset));
        let record = header.map(|header| (header, header.location(number, offset)));
        Ok(record.filter(|(_, location)| location.end() <= self.bytes))
    }

    /// Returns `None` if the value is damaged.
    pub(super) fn value(&mut self, header: &Header, location: Location) -> Result<Option<&[u8]>> {
        let record = self.read(location.offset, location.bytes.into())?;
        Ok(record
            .map(|record| &record[HEADER_BYTES..])
            .filter(|value| header.matches_checksum(value)))
    }

    /// Shows `visit` the records from `offset` on. Returns where the valid ones end.
    pub(super) fn scan(
        &mut self,
        mut offset: u64,
        mut visit: impl FnMut(&Header, Location, &[u8]),
    ) -> Result<u64> {
        while let Some((header, location)) = self.header(offset)?
            && let Some(value) = self.value(&header, location)?
        {
            visit(&header, location, value);
            offset = location.end();
        }
        Ok(offset)
    }

    /// As [`scan`](Self::scan) from the start, but it goes on past a damaged body that ends by
    /// `synced`, which harms only its own message. `visit` gets no value for those.
    pub(super) fn scan_past_bodies(
        &mut self,
        synced: u64,
        mut visit: impl FnMut(&Header, Location, Option<&[u8]>),
    ) -> Result<u64> {
        let mut offset = PREAMBLE_BYTES;
        loop {
            offset = self.scan(offset, |header, at, value| visit(header, at, Some(value)))?;
            match self.header(offset)? {
                Some((header, at))
                    if header.record_key.kind == Kind::Body && at.end() <= synced =>
                {
                    visit(&header, at, None);
                    offset = at.end();
                }
                _ => return Ok(offset),
            }
        }
    }

    /// Where the first header after `offset` begins, or else the end of the file.
    pub(super) fn next_header(&mut self, offset: u64) -> Result<u64> {
        for candidate in offset + 1..self.bytes {
            if self.header(candidate)?.is_some() {
                return Ok(candidate);
            }
        }
        Ok(self.bytes)
    }

    /// Reads one value without reading ahead. The record may have been written since the open.
    pub(super) fn fetch(&mut self, location: Location) -> Result<bytes::Bytes> {
        let mut record = vec![0; location.bytes as usize];
        self.file.read_at(location.offset, &mut record)?;
        match Header::verified(&record, self.salt, self.number, location.offset) {
            Some(header) if header.matches_checksum(&record[HEADER_BYTES..]) => {
                Ok(bytes::Bytes::from(record).slice(HEADER_BYTES..))
            }
            _ => Err(self.bad_record(location.offset)),
        }
    }

    /// Returns `None` past the end of the file, so that a damaged length allocates nothing.
    fn read(&mut self, offset: u64, length: u64) -> Result<Option<&[u8]>> {
        if offset + length > self.bytes {
            return Ok(None);
        }
        let buffered = self.buffered_from..=self.buffered_from + self.buffer.len() as u64;
        if !buffered.contains(&offset) || !buffered.contains(&(offset + length)) {
            self.buffer.resize(length.max(READ_AHEAD).min(self.bytes - offset) as usize, 0);
            self.buffered_from = offset;
            self.file.read_at(offset, &mut self.buffer).inspect_err(|_| self.buffer.clear())?;
        }
        Ok(Some(&self.buffer[(offset - self.buffered_from) as usize..][..length as usize]))
    }

    pub(super) fn bad_record(&self, offset: u64) -> Error {
        self.damage(offset, BAD_RECORD)
    }

    pub(super) fn damage(&self, offset: u64, found: &'static str) -> Error {
        self.file.damage(offset, found)
    }
}
