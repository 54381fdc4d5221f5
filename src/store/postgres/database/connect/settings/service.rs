//! The service file, `~/.pg_service.conf`, which gives a name to a set of parameters.

use super::{Environment, File, Value, catalog};
use crate::error::Result;
use crate::limits::POSTGRES_FILE_BYTES;

type Parameters = Vec<(&'static str, Vec<u8>)>;

/// Looks in the user's file, and then in the system's.
pub(super) fn read(service: &Value, environment: Environment<'_>) -> Result<Parameters> {
    let if_it_exists = |path| Some(File::at("service file", path)).filter(File::exists);
    let own = match environment.path("PGSERVICEFILE") {
        Some(path) => Some(File::at("PGSERVICEFILE", path)),
        None => {
            environment.user_file(".pg_service.conf", ".pg_service.conf").and_then(if_it_exists)
        }
    };
    // libpq's default directory is chosen when it is built, so there is none to share with it.
    let system = environment.path("PGSYSCONFDIR").map(|path| path.join("pg_service.conf"));
    for file in own.into_iter().chain(system.and_then(if_it_exists)) {
        if let Some(parameters) = section(&file, &service.bytes)? {
            return Ok(parameters);
        }
    }
    Err(service.refuse("define it in ~/.pg_service.conf, or set PGSERVICEFILE or PGSYSCONFDIR"))
}

fn section(file: &File, service: &[u8]) -> Result<Option<Parameters>> {
    let contents = file.read(POSTGRES_FILE_BYTES)?;
    let mut lines = contents.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).zip(1..);
    let heading = [b"[", service, b"]"].concat();
    if !lines.any(|(line, _)| line.starts_with(&heading)) {
        return Ok(None);
    }
    let lines = lines.take_while(|(line, _)| !line.starts_with(b"["));
    let lines = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with(b"#"));
    let parameters = lines.map(|(line, number)| {
        let remedy =
            || format!("make line {number} NAME=VALUE, with a parameter other than service");
        parameter(line).ok_or_else(|| file.refuse(remedy()))
    });
    parameters.collect::<Result<_>>().map(Some)
}

fn parameter(line: &[u8]) -> Option<(&'static str, Vec<u8>)> {
    let mut parts = line.splitn(2, |&byte| byte == b'=');
    let (name, value) = (str::from_utf8(parts.next()?).ok()?, parts.next()?);
    catalog::translate(name, value.to_vec()).filter(|&(name, _)| name != "service")
}
