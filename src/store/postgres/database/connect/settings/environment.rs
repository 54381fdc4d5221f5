//! The variables of the process, and the files that libpq looks for by default.

use std::ffi::OsString;
use std::path::PathBuf;

/// It is a function so that tests need not change the variables of their process.
#[derive(Clone, Copy)]
pub(crate) struct Environment<'a>(pub(crate) &'a dyn Fn(&str) -> Option<OsString>);

pub(crate) fn process_variable(name: &str) -> Option<OsString> {
    match name {
        // A service often has no `HOME`, and then libpq asks the system too.
        "HOME" => std::env::home_dir().map(OsString::from),
        _ => std::env::var_os(name),
    }
}

impl Environment<'_> {
    /// An empty variable counts as unset, since templates for containers leave many so.
    pub(crate) fn path(self, name: &str) -> Option<PathBuf> {
        (self.0)(name).filter(|value| !value.is_empty()).map(PathBuf::from)
    }

    pub(super) fn get(self, name: &str) -> Option<Vec<u8>> {
        self.path(name).map(|value| value.into_os_string().into_encoded_bytes())
    }

    pub(super) fn user_file(self, on_unix: &str, on_windows: &str) -> Option<PathBuf> {
        if cfg!(windows) {
            return Some(self.path("APPDATA")?.join("postgresql").join(on_windows));
        }
        Some(self.path("HOME")?.join(on_unix))
    }

    /// A file in `~/.postgresql`, which need not exist.
    pub(crate) fn tls_file(self, name: &str) -> Option<PathBuf> {
        self.user_file(&format!(".postgresql/{name}"), name)
    }
}
