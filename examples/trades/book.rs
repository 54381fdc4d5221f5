//! A stand-in for a downstream system: a file of entries, behind an unreliable connection.
//!
//! It is not idempotent. An entry that is posted twice counts twice. It outlives a kill, and a real
//! one would also sync before it replied.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use fastrand::Rng;
use tokio::time::sleep;

use crate::Result;
use crate::events::Event;
use crate::service::LEASE;

#[derive(Clone, Copy, PartialEq)]
pub struct Entry {
    pub trade: u32,
    pub account: u32,
    pub amount: i64,
}

pub enum PostError {
    /// The entry was not made.
    Refused,
    /// It may have been.
    NoReply,
}

pub struct Book {
    path: PathBuf,
    file: File,
    /// The lowest token that may post each trade. A kill loses them, and ends all who were shut out.
    fences: Mutex<HashMap<u32, u64>>,
    luck: Mutex<Rng>,
}

impl Book {
    pub fn path(directory: &Path, name: &str) -> PathBuf {
        directory.join(name).with_extension("book")
    }

    pub fn open(directory: &Path, name: &str, seed: u64) -> io::Result<Self> {
        let path = Self::path(directory, name);
        let file = File::options().create(true).append(true).open(&path)?;
        // With the length, so that each start meets other faults.
        let luck = Mutex::new(Rng::with_seed(seed ^ file.metadata()?.len() << 32));
        Ok(Self { path, file, fences: Mutex::default(), luck })
    }

    pub async fn post(&self, entry: Entry, token: u64) -> std::result::Result<(), PostError> {
        self.travel().await;
        if self.one_in(20) {
            Event::Refused.report();
            return Err(PostError::Refused);
        }
        self.append(entry, token)?;
        Event::Posted.report();
        self.travel().await;
        if self.one_in(50) {
            Event::ReplyLost.report();
            return Err(PostError::NoReply);
        }
        Ok(())
    }

    /// From now on, refuses this trade from anyone with a lower token.
    pub fn fence(&self, trade: u32, token: u64) {
        let mut fences = self.fences.lock().unwrap();
        let fence = fences.entry(trade).or_default();
        *fence = token.max(*fence);
    }

    /// Reads the whole book, which is too slow to do for every trade.
    pub fn search(&self, trade: u32) -> Result<bool> {
        let _no_append_meanwhile = self.fences.lock().unwrap();
        Ok(read(&self.path)?.iter().any(|entry| entry.trade == trade))
    }

    fn append(&self, entry: Entry, token: u64) -> std::result::Result<(), PostError> {
        let fences = self.fences.lock().unwrap();
        if fences.get(&entry.trade).is_some_and(|&fence| token < fence) {
            return Err(PostError::Refused);
        }
        // 32 bytes, so that no line crosses a page, where a kill could cut it.
        let line = format!("{:>8} {:>6} {:>15}\n", entry.trade, entry.account, entry.amount);
        (&self.file).write_all(line.as_bytes()).map_err(|_| PostError::NoReply)
    }

    async fn travel(&self) {
        if self.one_in(500) {
            Event::Slow.report();
            sleep(LEASE * 3 / 2).await;
        }
        sleep(Duration::from_millis(1)).await;
    }

    fn one_in(&self, times: u32) -> bool {
        self.luck.lock().unwrap().u32(..times) == 0
    }
}

pub fn read(path: &Path) -> Result<Vec<Entry>> {
    let parse = |line: &str| {
        let mut cells = line.split_whitespace();
        let mut cell = || cells.next().ok_or("a line of the book is cut short");
        Ok(Entry { trade: cell()?.parse()?, account: cell()?.parse()?, amount: cell()?.parse()? })
    };
    fs::read_to_string(path)?.lines().map(parse).collect()
}
