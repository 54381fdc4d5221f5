//! A store's directory and its files, with errors that name the path.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use super::disk::{Disk, File};
use crate::error::{Error, Result};
use crate::histogram::Histogram;
use crate::sync::Mutex;

pub(super) const MANIFEST: &str = "manifest";
const LOCK: &str = "lock";

pub(super) fn segment_name(number: u32) -> String {
    format!("{number:010}.log")
}

#[derive(Clone)]
pub(crate) struct Folder {
    disk: Arc<dyn Disk>,
    path: PathBuf,
    sync_time: Arc<Mutex<Histogram>>,
}

/// The files of a store that a directory holds.
pub(super) struct Listing {
    pub(super) has_manifest: bool,
    pub(super) segments: BTreeSet<u32>,
}

impl Folder {
    /// The path is made absolute, so that a later change of the working directory does no harm.
    pub(crate) fn new(disk: Arc<dyn Disk>, path: &Path) -> Result<Self> {
        let path = std::path::absolute(path).map_err(failed("use the path", path))?;
        Ok(Self { disk, path, sync_time: Arc::default() })
    }

    /// Another directory on the same disk.
    pub(crate) fn beside(&self, path: &Path) -> Result<Self> {
        Self::new(self.disk.clone(), path)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The free bytes and the size of its file system.
    pub(crate) fn space(&self) -> Option<(u64, u64)> {
        self.disk.space(&self.path)
    }

    /// Of all its files.
    pub(crate) fn sync_time(&self) -> Histogram {
        self.sync_time.lock().clone()
    }

    pub(crate) fn check_holds_a_store(&self) -> Result<()> {
        match self.list() {
            Ok(listing) if listing.has_manifest || !listing.segments.is_empty() => Ok(()),
            Ok(_) | Err(Error::Io { kind: ErrorKind::NotFound, .. }) => {
                Err(Error::StoreNotFound { path: self.path.clone() })
            }
            Err(unreadable) => Err(unreadable),
        }
    }

    /// Makes the directory, and any that it lies in.
    pub(super) fn create(&self) -> Result<()> {
        let mut result = self.disk.create_dir(&self.path);
        if let (Err(ErrorKind::NotFound), Some(parent)) =
            (result.as_ref().map_err(io::Error::kind), self.parent())
        {
            parent.create()?;
            result = self.disk.create_dir(&self.path);
        }
        match result {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Ok(()),
            result => result.map_err(failed("create the directory", &self.path)),
        }
    }

    /// Makes and locks a directory that a backup or a salvage will fill.
    pub(super) fn create_target(&self) -> Result<Box<dyn Send>> {
        self.create()?;
        let lock = self.lock()?;
        let listing = self.list()?;
        if listing.has_manifest || !listing.segments.is_empty() {
            let remedy = "it holds a store, or part of one, so name a new or empty directory";
            return Err(Error::invalid("target directory", format!("{:?}", self.path), remedy));
        }
        self.sync_own_name()?;
        Ok(lock)
    }

    fn parent(&self) -> Option<Self> {
        Some(Self { path: self.path.parent()?.to_owned(), ..self.clone() })
    }

    /// All the way up, because a process that died may have made any directory of the path.
    pub(super) fn sync_own_name(&self) -> Result<()> {
        use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
        let Some(parent) = self.parent() else { return Ok(()) };
        parent.sync()?;
        for above in std::iter::successors(parent.parent(), Self::parent) {
            match above.sync() {
                // It is someone else's, or on a file system that takes no writes.
                Err(Error::Io {
                    kind: PermissionDenied | InvalidInput | ReadOnlyFilesystem,
                    ..
                }) => {}
                result => result?,
            }
        }
        Ok(())
    }

    pub(super) fn sync(&self) -> Result<()> {
        self.disk.sync_dir(&self.path).map_err(failed("sync the directory", &self.path))
    }

    pub(super) fn lock(&self) -> Result<Box<dyn Send>> {
        let path = self.path.join(LOCK);
        self.disk.lock(&path).map_err(|cause| match cause.kind() {
            ErrorKind::WouldBlock => Error::StoreInUse { path: self.path.clone() },
            _ => failed("lock", &path)(cause),
        })
    }

    pub(super) fn list(&self) -> Result<Listing> {
        let names = self.disk.list(&self.path).map_err(failed("list", &self.path))?;
        let number = |name: &str| {
            let number = name.strip_suffix(".log")?.parse().ok()?;
            (segment_name(number) == name).then_some(number)
        };
        Ok(Listing {
            has_manifest: names.iter().any(|name| name == MANIFEST),
            segments: names.iter().filter_map(|name| number(name.to_str()?)).collect(),
        })
    }

    pub(super) fn create_file(&self, name: &str) -> Result<Handle> {
        let path = self.path.join(name);
        let file = self.disk.create(&path).map_err(failed("create", &path))?;
        Ok(Handle { file, path, sync_time: self.sync_time.clone() })
    }

    pub(super) fn open(&self, name: &str, writable: bool) -> Result<Handle> {
        let path = self.path.join(name);
        let file = self.disk.open(&path, writable).map_err(failed("open", &path))?;
        Ok(Handle { file, path, sync_time: self.sync_time.clone() })
    }

    /// After a crash the file has its old contents or `bytes`.
    pub(super) fn replace(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let mut draft = self.create_file(&format!("{name}.new"))?;
        draft.write_at(0, bytes)?;
        draft.sync()?;
        let path = self.path.join(name);
        self.disk.rename(&draft.path, &path).map_err(failed("replace", &path))?;
        self.sync()
    }

    /// Only for a file that the manifest no longer names, so that it is harmless if it returns.
    pub(super) fn remove(&self, name: &str) -> Result<()> {
        let path = self.path.join(name);
        self.disk.remove(&path).map_err(failed("delete", &path))?;
        self.sync()
    }

    pub(super) fn damage(&self, name: &str, offset: u64, found: &'static str) -> Error {
        Error::Damaged { file: self.path.join(name), offset, found }
    }
}

pub(super) struct Handle {
    file: Box<dyn File>,
    path: PathBuf,
    sync_time: Arc<Mutex<Histogram>>,
}

impl Handle {
    pub(super) fn length(&mut self) -> Result<u64> {
        self.file.length().map_err(failed("measure", &self.path))
    }

    pub(super) fn read_at(&mut self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        self.file.read_at(offset, bytes).map_err(failed("read", &self.path))
    }

    pub(super) fn write_at(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.file.write_at(offset, bytes).map_err(failed("write", &self.path))
    }

    pub(super) fn truncate(&mut self, length: u64) -> Result<()> {
        self.file.truncate(length).map_err(failed("trim", &self.path))
    }

    pub(super) fn sync(&mut self) -> Result<()> {
        let began = Instant::now();
        self.file.sync().map_err(failed("sync", &self.path))?;
        self.sync_time.lock().record(began.elapsed());
        Ok(())
    }

    pub(super) fn check_not_deleted(&mut self) -> Result<()> {
        self.file.check_not_deleted().map_err(failed("write", &self.path))
    }

    /// Writes `range` of this file to the same place in `target`, or with none over itself.
    pub(super) fn copy(
        &mut self,
        range: std::ops::Range<u64>,
        mut target: Option<&mut Self>,
    ) -> Result<()> {
        const CHUNK: usize = 1 << 20;
        let mut chunk = Vec::new();
        for offset in range.clone().step_by(CHUNK) {
            chunk.resize((range.end - offset).min(CHUNK as u64) as usize, 0);
            self.read_at(offset, &mut chunk)?;
            target.as_deref_mut().unwrap_or(self).write_at(offset, &chunk)?;
        }
        Ok(())
    }

    pub(super) fn damage(&self, offset: u64, found: &'static str) -> Error {
        Error::Damaged { file: self.path.clone(), offset, found }
    }
}

fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Io {
        action,
        path: path.into(),
        kind: cause.kind(),
        cause: cause.to_string().into(),
    }
}
