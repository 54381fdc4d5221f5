//! The real file system, with a report of each call and its thread. Unlike a trace, it sees reads.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, ThreadId};
use std::{fs, io};

use laneq::BrokerBuilder;
use laneq::simulation::{Disk, File, on_disk};

pub type Calls = Receiver<(&'static str, ThreadId)>;

pub fn watched(builder: BrokerBuilder) -> (BrokerBuilder, Calls) {
    let (report, calls) = mpsc::channel();
    (on_disk(builder, Arc::new(Watcher(report))), calls)
}

#[derive(Clone)]
struct Watcher(Sender<(&'static str, ThreadId)>);

impl Watcher {
    fn note<T>(&self, call: &'static str, result: T) -> T {
        let _test_is_over = self.0.send((call, thread::current().id()));
        result
    }

    fn watch(&self, call: &'static str, file: io::Result<fs::File>) -> io::Result<Box<dyn File>> {
        Ok(Box::new(WatchedFile(self.clone(), self.note(call, file)?)))
    }
}

impl Disk for Watcher {
    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.note("create_dir", fs::create_dir(path))
    }

    fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        self.note("list", fs::read_dir(path))?.map(|entry| Ok(entry?.file_name())).collect()
    }

    fn sync_dir(&self, _: &Path) -> io::Result<()> {
        self.note("sync_dir", Ok(()))
    }

    fn lock(&self, _: &Path) -> io::Result<Box<dyn Send>> {
        self.note("lock", Ok(Box::new(())))
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn File>> {
        self.watch("create", fs::File::create(path))
    }

    fn open(&self, path: &Path, writable: bool) -> io::Result<Box<dyn File>> {
        self.watch("open", fs::File::options().read(true).write(writable).open(path))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.note("rename", fs::rename(from, to))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.note("remove", fs::remove_file(path))
    }
}

struct WatchedFile(Watcher, fs::File);

impl File for WatchedFile {
    fn length(&mut self) -> io::Result<u64> {
        self.0.note("length", self.1.length())
    }

    fn read_at(&mut self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.0.note("read", self.1.read_at(offset, bytes))
    }

    fn write_at(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.0.note("write", self.1.write_at(offset, bytes))
    }

    fn truncate(&mut self, length: u64) -> io::Result<()> {
        self.0.note("truncate", self.1.truncate(length))
    }

    fn sync(&mut self) -> io::Result<()> {
        self.0.note("sync", Ok(()))
    }
}
