//! The directory that a backup or a salvage fills. It opens as a store only once it is whole.

use std::io::ErrorKind;

use super::folder::{Folder, INCOMPLETE, MANIFEST, segment_name};
use super::reserve::Reserve;
use crate::error::{Error, Result};

/// Dropping it before [`finish`](Self::finish) deletes the partial copy. The marker stays, or the
/// empty directory would open as a new store.
pub(super) struct Target {
    pub(super) folder: Folder,
    is_finished: bool,
    _lock: Box<dyn Send>,
}

impl Target {
    /// Refuses at once if the disk has no room for `bytes`.
    pub(super) fn create(folder: Folder, bytes: u64) -> Result<Self> {
        folder.create()?;
        let (lock, listing) = (folder.lock()?, folder.list()?);
        if !listing.is_incomplete && (listing.has_manifest || !listing.segments.is_empty()) {
            let remedy = "it holds a store, or part of one, so name a new or empty directory";
            return Err(Error::invalid("target directory", format!("{:?}", folder.path()), remedy));
        }
        if !listing.is_incomplete {
            folder.create_file(INCOMPLETE)?;
        }
        folder.make_private();
        folder.sync()?;
        folder.sync_own_name()?;
        let target = Self { folder, is_finished: false, _lock: lock };
        target.clear()?;
        target.check_room(bytes + Reserve::size_for(0))?;
        Ok(target)
    }

    fn check_room(&self, needed: u64) -> Result<()> {
        match self.folder.space() {
            Some((free, _)) if free < needed => Err(Error::Io {
                action: "copy the store to",
                path: self.folder.path().into(),
                kind: ErrorKind::StorageFull,
                cause: format!("that needs {needed} bytes, and {free} are free").into(),
            }),
            _ => Ok(()),
        }
    }

    fn clear(&self) -> Result<()> {
        let listing = self.folder.list()?;
        let manifest = listing.has_manifest.then(|| MANIFEST.to_owned());
        let mut names = manifest.into_iter().chain(listing.segments.into_iter().map(segment_name));
        names.try_for_each(|name| self.folder.remove(&name))
    }

    /// Every file of the copy has been synced.
    pub(super) fn finish(mut self) -> Result<()> {
        self.is_finished = true;
        self.folder.remove(INCOMPLETE)
    }
}

impl Drop for Target {
    fn drop(&mut self) {
        if !self.is_finished {
            // The caller gets the error that stopped the copy, and the next attempt clears again.
            let _ = self.clear();
        }
    }
}
