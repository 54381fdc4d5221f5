//! Opens a TCP or Unix socket.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;

use super::refusal::Failure;
use super::settings::Settings;
use super::wire::Wire;
use crate::error::Result;

/// How long a server may be silent at the level of TCP before it is given up.
const DEAD_PEER_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Endpoint {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct TcpOptions {
    pub(super) has_keepalives: bool,
    pub(super) idle: Duration,
    pub(super) interval: Duration,
    pub(super) count: Option<u32>,
    pub(super) user_timeout: Duration,
}

impl TcpOptions {
    pub(super) fn new(settings: &Settings) -> Result<Self> {
        // The kernel takes a C `int`.
        let positive = |name| -> Result<_> {
            let number = settings.integer(name)?.filter(|&number| number > 0);
            Ok(number.map(|number| number.min(i32::MAX.into()) as u32))
        };
        let seconds =
            |name| -> Result<_> { Ok(positive(name)?.map(|n| Duration::from_secs(n.into()))) };
        Ok(Self {
            has_keepalives: settings.integer("keepalives")? != Some(0),
            idle: seconds("keepalives_idle")?.unwrap_or(DEAD_PEER_TIMEOUT / 3),
            interval: seconds("keepalives_interval")?.unwrap_or(DEAD_PEER_TIMEOUT / 6),
            count: positive("keepalives_count")?,
            user_timeout: positive("tcp_user_timeout")?
                .map_or(DEAD_PEER_TIMEOUT, |millis| Duration::from_millis(millis.into())),
        })
    }

    fn apply(&self, stream: &TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let socket = SockRef::from(stream);
        #[cfg(target_os = "linux")]
        socket.set_tcp_user_timeout(Some(self.user_timeout))?;
        if !self.has_keepalives {
            return Ok(());
        }
        let keepalive = TcpKeepalive::new().with_time(self.idle);
        #[cfg(any(target_os = "linux", target_os = "macos", target_os = "freebsd", windows))]
        let keepalive = match (keepalive.with_interval(self.interval), self.count) {
            (keepalive, Some(count)) => keepalive.with_retries(count),
            (keepalive, None) => keepalive,
        };
        socket.set_tcp_keepalive(&keepalive)
    }
}

impl Endpoint {
    pub(super) async fn open(&self, options: &TcpOptions) -> Result<Wire, Failure> {
        match self {
            Self::Unix(path) => Ok(open_unix(path).await?),
            Self::Tcp(address) => {
                let stream = TcpStream::connect(address).await?;
                options.apply(&stream).map_err(|cause| match cause.kind() {
                    // macOS gives the same error for a connection that has been reset.
                    io::ErrorKind::InvalidInput if cfg!(target_os = "linux") => Failure::lasting(
                        format!("{cause}; lower keepalives_idle, _interval or _count"),
                    ),
                    _ => cause.into(),
                })?;
                Ok(Wire::new(stream))
            }
        }
    }
}

#[cfg(unix)]
async fn open_unix(path: &Path) -> io::Result<Wire> {
    // libpq writes `@` for the zero byte that starts a name in the abstract namespace.
    let path = match path.as_os_str().as_encoded_bytes() {
        [b'@', name @ ..] => &super::settings::path_from(&[&[0], name].concat()),
        _ => path,
    };
    Ok(Wire::new(tokio::net::UnixStream::connect(path).await?))
}

#[cfg(not(unix))]
async fn open_unix(_: &Path) -> io::Result<Wire> {
    Err(io::ErrorKind::Unsupported.into())
}
