//! All that the journal asks of a file system. Tests replace it with one that loses power.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

/// A file system. A change to a directory is durable only after [`sync_dir`](Self::sync_dir).
pub trait Disk: Send + Sync {
    /// Makes one directory, whose parent must exist.
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    /// The names in a directory.
    fn list(&self, path: &Path) -> io::Result<Vec<OsString>>;
    /// Makes the names in a directory durable.
    fn sync_dir(&self, path: &Path) -> io::Result<()>;
    /// Locks a file, made if need be, until the result is dropped. `WouldBlock` if it is locked.
    fn lock(&self, path: &Path) -> io::Result<Box<dyn Send>>;
    /// Makes an empty file, in place of any of that name.
    fn create(&self, path: &Path) -> io::Result<Box<dyn File>>;
    /// Opens a file that exists.
    fn open(&self, path: &Path, writable: bool) -> io::Result<Box<dyn File>>;
    /// Replaces `to` atomically.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Deletes a file.
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// The free bytes and the size of the file system that has this directory, if it says.
    fn space(&self, _path: &Path) -> Option<(u64, u64)> {
        None
    }
}

/// An open file. A change is durable only after [`sync`](Self::sync).
pub trait File: Send {
    /// Its length in bytes.
    fn length(&mut self) -> io::Result<u64>;
    /// Fills all of `bytes`.
    fn read_at(&mut self, offset: u64, bytes: &mut [u8]) -> io::Result<()>;
    /// Writes all of `bytes`, or on failure any part of them.
    fn write_at(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    /// Cuts it to `length`.
    fn truncate(&mut self, length: u64) -> io::Result<()>;
    /// Makes its contents and length durable.
    fn sync(&mut self) -> io::Result<()>;
    /// Fails if it has lost its name. Such a file still syncs, and nothing will ever read it.
    fn check_not_deleted(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) struct SystemDisk;

impl Disk for SystemDisk {
    fn create_dir(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        fs::read_dir(path)?.map(|entry| Ok(entry?.file_name())).collect()
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        // The standard library can open a directory only there.
        if cfg!(unix) { fs::File::open(path)?.sync_all() } else { Ok(()) }
    }

    fn lock(&self, path: &Path) -> io::Result<Box<dyn Send>> {
        let file = fs::File::options().write(true).create(true).truncate(false).open(path)?;
        file.try_lock()?;
        let file = Lock(file);
        // The directory too, where that works, or deleting the file would let a second writer in.
        let directory = path.parent().and_then(|parent| fs::File::open(parent).ok());
        match directory.as_ref().map(fs::File::try_lock) {
            Some(Err(taken @ fs::TryLockError::WouldBlock)) => Err(taken.into()),
            _ => Ok(Box::new((directory.map(Lock), file))),
        }
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(fs::File::create(path)?))
    }

    fn open(&self, path: &Path, writable: bool) -> io::Result<Box<dyn File>> {
        Ok(Box::new(fs::File::options().read(true).write(writable).open(path)?))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    #[cfg(unix)]
    fn space(&self, path: &Path) -> Option<(u64, u64)> {
        let system = rustix::fs::statvfs(path).ok().filter(|system| system.f_blocks > 0)?;
        let bytes = |blocks: u64| blocks.saturating_mul(system.f_frsize);
        Some((bytes(system.f_bavail), bytes(system.f_blocks)))
    }
}

struct Lock(fs::File);

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child process is between its fork and its exec.
        let _closing_follows = self.0.unlock();
    }
}

impl File for fs::File {
    fn length(&mut self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read_at(&mut self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.seek(SeekFrom::Start(offset))?;
        self.read_exact(bytes)
    }

    fn write_at(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.seek(SeekFrom::Start(offset))?;
        self.write_all(bytes)
    }

    fn truncate(&mut self, length: u64) -> io::Result<()> {
        self.set_len(length)
    }

    fn sync(&mut self) -> io::Result<()> {
        self.sync_data()
    }

    #[cfg(unix)]
    fn check_not_deleted(&mut self) -> io::Result<()> {
        if std::os::unix::fs::MetadataExt::nlink(&self.metadata()?) == 0 {
            return Err(io::Error::new(io::ErrorKind::NotFound, "it was deleted while in use"));
        }
        Ok(())
    }
}
