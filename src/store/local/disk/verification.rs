//! What a check of a store tells its caller.

use std::fmt;
use std::path::PathBuf;

use super::Gap;

/// What [`Broker::verify`](crate::Broker::verify) found in a store that has no damage. It prints as
/// a summary.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verification {
    /// Bytes after the last whole commit, which the next open trims. A crash in the middle of a
    /// write leaves them, and so does damage to a commit of the last second before a crash.
    pub torn_tail: Option<Gap>,
    /// The files in which earlier opens have kept what they trimmed. They can be deleted.
    pub trimmed: Vec<PathBuf>,
}

impl fmt::Display for Verification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.torn_tail {
            None => f.write_str("every record passes its checksum")?,
            Some(Gap { file, bytes }) => write!(
                f,
                "the last {} bytes of {file:?} are no whole commit, and the next open trims them; \
                 either a crash cut short a write that nobody was told of, or the disk damaged a \
                 commit of the crash's last second",
                bytes.end - bytes.start
            )?,
        }
        self.trimmed.iter().try_for_each(|file| write!(f, "\nan earlier open trimmed: {file:?}"))
    }
}
