//! Reads the files that settings name, up to a limit.

use std::fs;
use std::io::Read;
use std::path::PathBuf;

use super::{NOT_SHOWN, Value};
use crate::error::{Error, Result};

/// It has no `Debug`, because it can hold a key.
pub(crate) struct File {
    /// The parameter or the variable that names it.
    field: &'static str,
    contents: Contents,
    /// What errors call it.
    label: String,
}

enum Contents {
    At(PathBuf),
    /// sqlx takes PEM in place of a path.
    Inline(Vec<u8>),
}

impl File {
    pub(crate) fn at(field: &'static str, path: PathBuf) -> Self {
        Self { field, label: format!("{path:?}"), contents: Contents::At(path) }
    }

    pub(crate) fn named_by(value: &Value) -> Self {
        let (field, label) = (value.field, NOT_SHOWN.to_owned());
        if value.bytes.trim_ascii_start().starts_with(b"-----BEGIN") {
            Self { field, contents: Contents::Inline(value.bytes.clone()), label }
        } else if value.may_be_password {
            Self { field, contents: Contents::At(value.path()), label }
        } else {
            Self::at(field, value.path())
        }
    }

    pub(crate) fn exists(&self) -> bool {
        match &self.contents {
            Contents::At(path) => path.exists(),
            Contents::Inline(_) => true,
        }
    }

    pub(crate) fn read(&self, limit: u64) -> Result<Vec<u8>> {
        let path = match &self.contents {
            Contents::At(path) => path,
            Contents::Inline(bytes) => return Ok(bytes.clone()),
        };
        let mut bytes = Vec::new();
        fs::File::open(path)
            .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
            .map_err(|cause| self.refuse(format!("name a file that can be read: {cause}")))?;
        if bytes.len() as u64 > limit {
            return Err(self.refuse(format!("it is over {limit} bytes, so name a smaller file")));
        }
        Ok(bytes)
    }

    /// Refuses a file that others can use. `root_may_share` lets root's be read by its group.
    pub(crate) fn read_secret(&self, limit: u64, root_may_share: bool) -> Result<Vec<u8>> {
        if let Contents::At(path) = &self.contents
            && let Ok(metadata) = fs::metadata(path)
        {
            if !metadata.is_file() {
                return Err(self.refuse("name a plain file"));
            }
            if is_exposed(&metadata, root_may_share) {
                return Err(self.refuse("others have access to it, so run chmod 600 on it"));
            }
        }
        self.read(limit)
    }

    pub(crate) fn refuse(&self, remedy: impl Into<Box<str>>) -> Error {
        Error::invalid(self.field, &self.label, remedy)
    }
}

#[cfg(unix)]
fn is_exposed(metadata: &fs::Metadata, root_may_share: bool) -> bool {
    use std::os::unix::fs::MetadataExt;
    let forbidden = if root_may_share && metadata.uid() == 0 { 0o037 } else { 0o077 };
    metadata.mode() & forbidden != 0
}

#[cfg(not(unix))]
fn is_exposed(_: &fs::Metadata, _: bool) -> bool {
    false
}

#[cfg(unix)]
pub(crate) fn path_from(bytes: &[u8]) -> PathBuf {
    <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into()
}

#[cfg(not(unix))]
pub(crate) fn path_from(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}
