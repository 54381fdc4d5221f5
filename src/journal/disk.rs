//! All that the journal asks of a file system. Tests replace it with one that loses power.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

/// A file system. A change to a directory is durable only after [`sync_dir`](Self::sync_dir).
pub trait Disk: Send + Sync {
    /// Makes one directory, private to this user. Its parent must exist.
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    /// The names in a directory.
    fn list(&self, path: &Path) -> io::Result<Vec<OsString>>;
    /// Makes the names in a directory durable.
    fn sync_dir(&self, path: &Path) -> io::Result<()>;
    /// Locks a file, made if need be, until the result is dropped. `WouldBlock` if it is locked.
    fn lock(&self, path: &Path) -> io::Result<Box<dyn Send>>;
    /// As `lock`, but it makes nothing, needs no right to write, and excludes only writers.
    fn lock_to_read(&self, path: &Path) -> io::Result<Box<dyn Send>> {
        self.lock(path)
    }
    /// Makes private the files of a directory that `is_ours` picks, if everyone can read them, and
    /// likewise the directory if it has no other files.
    fn make_private(&self, _path: &Path, _is_ours: fn(&OsStr) -> bool) -> io::Result<()> {
        Ok(())
    }
    /// Makes an empty file, private to this user, in place of any of that name.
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
    /// Extends it by `bytes` of the disk's space, whose contents do not matter.
    fn allocate(&mut self, bytes: u64) -> io::Result<()> {
        write_zeros(self, bytes)
    }
    /// Cuts it to `length`.
    fn truncate(&mut self, length: u64) -> io::Result<()>;
    /// Makes the file's contents and length durable.
    fn sync(&mut self) -> io::Result<()>;
    /// Fails if the file was deleted. Such a file still syncs, and nothing will ever read it.
    fn check_not_deleted(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn write_zeros(file: &mut (impl File + ?Sized), bytes: u64) -> io::Result<()> {
    static ZEROS: [u8; 64 << 10] = [0; _];
    let start = file.length()?;
    (0..bytes).step_by(ZEROS.len()).try_for_each(|done| {
        file.write_at(start + done, &ZEROS[..(bytes - done).min(ZEROS.len() as u64) as usize])
    })
}

/// Whether the process or the system has no file descriptor left.
pub(super) fn is_out_of_files(error: &io::Error) -> bool {
    #[cfg(unix)]
    let codes = [rustix::io::Errno::MFILE, rustix::io::Errno::NFILE].map(|e| e.raw_os_error());
    #[cfg(not(unix))]
    let codes = [];
    error.raw_os_error().is_some_and(|code| codes.contains(&code))
}

pub(crate) struct SystemDisk;

fn create_options() -> fs::OpenOptions {
    let mut options = fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true);
    options
}

/// Locks the directory of `path` too, where the system allows it. Otherwise deleting the lock file
/// would let a second process open the store.
fn lock_with_directory(
    file: Option<fs::File>,
    path: &Path,
    try_lock: fn(&fs::File) -> Result<(), fs::TryLockError>,
) -> io::Result<Box<dyn Send>> {
    file.as_ref().map(try_lock).transpose()?;
    let file = file.map(Lock);
    let directory = path.parent().and_then(|parent| fs::File::open(parent).ok());
    match directory.as_ref().map(try_lock) {
        Some(Err(taken @ fs::TryLockError::WouldBlock)) => Err(taken.into()),
        _ => Ok(Box::new((directory.map(Lock), file))),
    }
}

impl Disk for SystemDisk {
    fn create_dir(&self, path: &Path) -> io::Result<()> {
        let builder = &mut fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(builder, 0o700);
        builder.create(path)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        fs::read_dir(path)?.map(|entry| Ok(entry?.file_name())).collect()
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        // The standard library can open a directory only on Unix.
        if cfg!(unix) { fs::File::open(path)?.sync_all() } else { Ok(()) }
    }

    fn lock(&self, path: &Path) -> io::Result<Box<dyn Send>> {
        lock_with_directory(Some(create_options().open(path)?), path, fs::File::try_lock)
    }

    fn lock_to_read(&self, path: &Path) -> io::Result<Box<dyn Send>> {
        let file = match fs::File::open(path) {
            Err(missing) if missing.kind() == io::ErrorKind::NotFound => None,
            file => Some(file?),
        };
        lock_with_directory(file, path, fs::File::try_lock_shared)
    }

    /// A mode that gives access to a group alone was chosen by someone, and stays.
    #[cfg(unix)]
    fn make_private(&self, path: &Path, is_ours: fn(&OsStr) -> bool) -> io::Result<()> {
        use std::os::unix::fs::PermissionsExt;
        let tighten = |path: &Path| match fs::metadata(path)?.permissions().mode() {
            mode if mode & 0o1004 != 0o0004 => Ok(()),
            mode => fs::set_permissions(path, fs::Permissions::from_mode(mode & 0o700)),
        };
        let mut is_shared = false;
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            if is_ours(&entry.file_name()) {
                tighten(&entry.path())?;
            } else {
                is_shared |= !entry.file_type()?.is_dir();
            }
        }
        if is_shared { Ok(()) } else { tighten(path) }
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(create_options().truncate(true).open(path)?))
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
        // If the unlock fails, the close that follows still releases the lock.
        _ = self.0.unlock();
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

    #[cfg(target_os = "linux")]
    fn allocate(&mut self, bytes: u64) -> io::Result<()> {
        let start = self.length()?;
        match rustix::fs::fallocate(&*self, rustix::fs::FallocateFlags::empty(), start, bytes) {
            Err(rustix::io::Errno::OPNOTSUPP) => write_zeros(self, bytes),
            result => Ok(result?),
        }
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
