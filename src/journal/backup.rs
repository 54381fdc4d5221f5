//! Copies a running store. Committed bytes never change, so it takes those of one moment.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::dir::{StoreDir, segment_name};
use super::manifest::Manifest;
use super::recovery::replay;
use super::target::Target;
use super::{Journal, Request};
use crate::error::Result;
use crate::sys::background;

/// Keeps compaction from dropping segments. The group commit's lock orders this with the writer.
struct Pin(Arc<Journal>);

impl Drop for Pin {
    fn drop(&mut self) {
        self.0.backups.fetch_sub(1, Relaxed);
        self.0.wake_writer();
    }
}

impl Journal {
    pub(crate) async fn back_up(self: &Arc<Self>, path: &Path) -> Result<()> {
        let target = self.dir.beside(path)?;
        self.backups.fetch_add(1, Relaxed);
        let pin = Pin(self.clone());
        let manifest = self.ask(Request::Sync).await.map_err(|_| self.closed_error())?;
        background::run("laneq-backup", move || {
            // The whole guard must move in, or the closure would capture only the field that it
            // uses.
            let pin = pin;
            pin.0.check_files()?;
            let target = Target::create(target, pin.0.bytes())?;
            copy(&pin.0.dir, &manifest, &target.dir)?;
            target.finish()
        })
        .await
    }
}

fn copy(source: &StoreDir, manifest: &Manifest, target: &StoreDir) -> Result<()> {
    for number in manifest.segments() {
        let name = segment_name(number);
        let (mut original, mut copy) = (source.open(&name, false)?, target.create_file(&name)?);
        let length = if number == manifest.last { manifest.synced } else { original.length()? };
        original.copy(0..length, Some(&mut copy))?;
        copy.sync()?;
    }
    target.sync()?;
    let check = |dir| replay(dir, manifest, |_, _, _| ())?.check_live_bodies();
    // If the original has the same damage as the copy, the error should name the original's file.
    check(target).map_err(|in_copy| check(source).err().unwrap_or(in_copy))?;
    manifest.write(target)
}
