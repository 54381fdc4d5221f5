//! The hosts that the settings list.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::settings::{Settings, path_from};
use crate::error::Result;

const DEFAULT_PORT: u16 = 5432;
/// Where Linux distributions, and PostgreSQL's own build, put the server's socket.
const SOCKET_DIRECTORIES: [&str; 2] = ["/var/run/postgresql", "/tmp"];

pub(super) struct Host {
    /// What the certificate and the password file must call it.
    pub(super) name: String,
    pub(super) port: u16,
    pub(super) route: Route,
    /// `host:port` or the socket's path, with no control characters.
    pub(super) label: Arc<str>,
}

pub(super) enum Route {
    /// The name must be looked up.
    Name,
    Ip(IpAddr),
    Socket(PathBuf),
}

pub(super) fn list(settings: &Settings) -> Result<Vec<Host>> {
    let [names, addresses, ports] = ["host", "hostaddr", "port"].map(|name| settings.list(name));
    let count = names.len().max(addresses.len()).max(1);
    if !names.is_empty() && !addresses.is_empty() && names.len() != addresses.len() {
        return Err(settings.refuse("hostaddr", "give one address for each host"));
    }
    if ports.len() > 1 && ports.len() != count {
        return Err(settings.refuse("port", "give one port, or one for each host"));
    }
    let hosts = (0..count).map(|index| {
        let port = match ports.get(index).or(ports.first()) {
            None | Some([]) => DEFAULT_PORT,
            Some(port) => parse(port).ok_or_else(|| settings.refuse("port", "use 1 to 65535"))?,
        };
        let not_numeric = || settings.refuse("hostaddr", "use an IP address, or give it as host");
        let address = addresses.get(index).filter(|address| !address.is_empty());
        let address = address.map(|address| parse(address).ok_or_else(not_numeric)).transpose()?;
        Ok(Host::new(names.get(index).copied().unwrap_or_default(), address, port))
    });
    hosts.collect()
}

fn parse<T: std::str::FromStr>(bytes: &[u8]) -> Option<T> {
    str::from_utf8(bytes).ok()?.trim().parse().ok()
}

impl Host {
    fn new(name: &[u8], address: Option<IpAddr>, port: u16) -> Self {
        let text = String::from_utf8_lossy(name).into_owned();
        match (name, address) {
            ([], Some(address)) => Self::tcp(address.to_string(), Route::Ip(address), port),
            (_, Some(address)) => Self::tcp(text, Route::Ip(address), port),
            ([], None) => Self::local(port),
            ([b'/' | b'@', ..], None) if cfg!(unix) => Self::socket(text, &path_from(name), port),
            (_, None) => Self::tcp(text, Route::Name, port),
        }
    }

    /// libpq knows the directory that it was built for. Like sqlx, laneq has to look.
    fn local(port: u16) -> Self {
        let sockets = SOCKET_DIRECTORIES.map(|path| Self::socket(path.into(), path.as_ref(), port));
        let exists = |host: &Self| matches!(&host.route, Route::Socket(path) if path.exists());
        let found = sockets.into_iter().find(exists);
        found.unwrap_or_else(|| Self::tcp("localhost".into(), Route::Name, port))
    }

    fn tcp(name: String, route: Route, port: u16) -> Self {
        let mut label =
            if name.contains(':') { format!("[{name}]:{port}") } else { format!("{name}:{port}") };
        if let Route::Ip(address) = route
            && address.to_string() != name
        {
            label = format!("{label} ({address})");
        }
        Self { name, port, route, label: printable(&label).into() }
    }

    fn socket(name: String, directory: &Path, port: u16) -> Self {
        // The password file calls the default directory so.
        let name = if SOCKET_DIRECTORIES.contains(&&*name) { "localhost".into() } else { name };
        let path = directory.join(format!(".s.PGSQL.{port}"));
        let label = printable(&path.to_string_lossy()).into();
        Self { name, port, route: Route::Socket(path), label }
    }
}

pub(super) fn printable(text: &str) -> String {
    text.chars().filter(|character| !character.is_control()).collect()
}
