//! The password file, `~/.pgpass`.

use super::{Environment, File, Settings};
use crate::error::Result;
use crate::limits::POSTGRES_FILE_BYTES;

/// It is read for each connection, so a password can be changed while the broker runs.
pub(crate) struct Passfile(Option<File>);

/// The host, the port, the database and the user.
type PassfileKey<'a> = [&'a str; 4];

impl Passfile {
    pub(crate) fn new(settings: &Settings, environment: Environment<'_>) -> Self {
        let default =
            || Some(File::at("passfile", environment.user_file(".pgpass", "pgpass.conf")?));
        Self(settings.get("passfile").map(File::named_by).or_else(default))
    }

    pub(crate) fn find(&self, key: PassfileKey<'_>) -> Result<Option<Vec<u8>>> {
        let Some(file) = self.0.as_ref().filter(|file| file.exists()) else { return Ok(None) };
        let contents = file.read_secret(POSTGRES_FILE_BYTES, false)?;
        let mut lines =
            contents.split(|&byte| byte == b'\n').filter(|line| !line.starts_with(b"#"));
        let password = lines.find_map(|line| password_in(line, key));
        Ok(password.filter(|password| !password.is_empty()))
    }
}

fn password_in(line: &[u8], key: PassfileKey<'_>) -> Option<Vec<u8>> {
    let mut rest = line.strip_suffix(b"\r").unwrap_or(line);
    for wanted in key {
        let (field, after) = split_field(rest);
        if !rest.starts_with(b"*:") && field != wanted.as_bytes() {
            return None;
        }
        rest = after?;
    }
    Some(split_field(rest).0)
}

/// Gives the first field without its escapes, and what follows its colon if it has one.
fn split_field(mut rest: &[u8]) -> (Vec<u8>, Option<&[u8]>) {
    let mut field = Vec::new();
    loop {
        match rest {
            [] => return (field, None),
            [b':', after @ ..] => return (field, Some(after)),
            [b'\\', byte, after @ ..] | [byte, after @ ..] => {
                field.push(*byte);
                rest = after;
            }
        }
    }
}
