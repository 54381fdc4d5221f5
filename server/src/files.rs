//! Reading a file that a setting names.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// The limit on a file's size. A system's whole bundle of certificates takes a quarter of it.
const FILE_BYTES: u64 = 1 << 20;

/// Reads a certificate, key or config file. It may be a pipe, so its size is found by reading it.
pub fn read_settings_file(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > FILE_BYTES {
        let cause = format!("it is over the limit of {FILE_BYTES} bytes; is it the right file?");
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
    }
    Ok(bytes)
}
