//! Reads single records back, and keeps a few segments open for that.

use bytes::Bytes;

use super::dir::StoreDir;
use super::record::{Location, Salt};
use super::segment::Reader;
use crate::error::Result;

const OPEN_READERS: usize = 16;

pub(super) struct Readers {
    dir: StoreDir,
    salt: Salt,
    /// The most recently used is last.
    open: Vec<Reader>,
}

impl Readers {
    pub(super) fn new(dir: StoreDir, salt: Salt) -> Self {
        Self { dir, salt, open: Vec::new() }
    }

    pub(super) fn fetch(&mut self, location: Location) -> Result<Bytes> {
        let mut reader = match self.open.iter().position(|open| open.number == location.segment) {
            Some(index) => self.open.remove(index),
            None => Reader::open(&self.dir, self.salt, location.segment)?,
        };
        let value = reader.fetch(location);
        self.open.drain(..self.open.len().saturating_sub(OPEN_READERS - 1));
        self.open.push(reader);
        value
    }

    /// Closes a segment, because a deleted file keeps its space for as long as it is open.
    pub(super) fn close(&mut self, segment: u32) {
        self.open.retain(|reader| reader.number != segment);
    }
}
