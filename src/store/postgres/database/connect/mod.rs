//! Where the database is, and how each connection to it is set up.

use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::TargetSessionAttrs;
use tokio_postgres_rustls::MakeRustlsConnect;

mod tls;
use self::tls::Trust;
use crate::error::{Error, Result};

/// How long a connection may take to open. The wait for a pooled one is a multiple of this.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a server may be silent at the level of TCP before it is given up.
const DEAD_PEER_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Refusal {
    pub(crate) error: Error,
    pub(crate) is_full: bool,
}
pub(crate) struct Session {
    pub(crate) client: tokio_postgres::Client,
    pub(crate) host: std::sync::Arc<str>,
    pub(crate) is_pooled: bool,
    pub(crate) notifications: tokio::sync::mpsc::UnboundedReceiver<String>,
    task: tokio::task::JoinHandle<()>,
}
impl Drop for Session {
    fn drop(&mut self) {
        self.task.abort()
    }
}
impl Session {
    pub(crate) async fn unless_silent<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        tokio::time::timeout(limit, work).await.ok()
    }
}
/// A parsed URL. It has no `Debug`, because it holds the password.
pub(crate) struct Address {
    pub(crate) config: Config,
    pub(crate) tls: MakeRustlsConnect,
}

impl Address {
    pub(crate) fn parse(url: &str) -> Result<Self> {
        let (url, trust) = take_trust(url);
        // The parser's own error can quote a part of the password.
        let mut config: Config = url.parse().map_err(|_| {
            let remedy = "use postgres://USER:PASSWORD@HOST:PORT/DATABASE, percent-encode the \
                          password, and check the name and value of each parameter";
            Error::invalid("PostgreSQL URL", "(not shown)", remedy)
        })?;
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIMEOUT);
        }
        if config.get_tcp_user_timeout().is_none() {
            config.tcp_user_timeout(DEAD_PEER_TIMEOUT).keepalives_idle(DEAD_PEER_TIMEOUT / 3);
            config.keepalives_interval(DEAD_PEER_TIMEOUT / 6);
        }
        if config.get_application_name().is_none() {
            config.application_name("laneq");
        }
        Ok(Self { config, tls: tls::connector(trust)? })
    }

    pub(crate) async fn connect(&self) -> Result<Session, Refusal> {
        let (client, mut connection) =
            self.config.connect(self.tls.clone()).await.map_err(|e| Refusal {
                is_full: e.code().is_some_and(|c| c.code() == "53300"),
                error: super::explain(e),
            })?;
        let (sender, notifications) = tokio::sync::mpsc::unbounded_channel();
        let task = tokio::spawn(async move {
            while let Some(Ok(message)) =
                std::future::poll_fn(|cx| connection.poll_message(cx)).await
            {
                if let tokio_postgres::AsyncMessage::Notification(n) = message {
                    _ = sender.send(n.payload().to_owned());
                }
            }
        });
        Ok(Session { client, host: "host".into(), is_pooled: false, notifications, task })
    }
}

/// Takes libpq's parameters for checking a certificate out of `url`. The driver lacks them.
fn take_trust(url: &str) -> (String, Trust) {
    let Some((start, parameters)) = url.rsplit_once('?') else { return (url.into(), Trust::Any) };
    let (mut kept, mut verifies, mut roots) = (Vec::new(), false, None);
    for parameter in parameters.split('&') {
        match parameter.split_once('=') {
            Some(("sslmode", "verify-ca" | "verify-full")) | Some(("sslrootcert", "system")) => {
                verifies = true;
            }
            Some(("sslrootcert", file)) => {
                roots = Some(PathBuf::from(&*percent_decode_str(file).decode_utf8_lossy()));
            }
            _ => kept.push(parameter),
        }
    }
    kept.extend(verifies.then_some("sslmode=require"));
    let trust = roots.map_or(if verifies { Trust::System } else { Trust::Any }, Trust::File);
    (format!("{start}?{}", kept.join("&")), trust)
}
