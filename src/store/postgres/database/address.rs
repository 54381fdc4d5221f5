//! Where the database is, and how each connection to it is set up.

use std::path::PathBuf;
use std::time::Duration;

use deadpool::managed::QueueMode;
use deadpool_postgres::{Hook, HookError, Manager, Pool, Runtime};
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::TargetSessionAttrs;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::{self, Trust};
use crate::error::{Error, Result};

/// How long a connection may take to open. The wait for a pooled one is a multiple of this.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a server may be silent at the level of TCP before it is given up.
const DEAD_PEER_TIMEOUT: Duration = Duration::from_secs(30);

/// A plan made while the tables were empty must still use the indexes once they are not. A short
/// wait for locks keeps one stuck group from holding up others. A process that has vanished must
/// not keep its groups locked.
const SESSION: &str = "
    SET enable_seqscan = off; SET enable_bitmapscan = off;
    SET enable_hashjoin = off; SET enable_mergejoin = off;
    SET jit = off; SET plan_cache_mode = force_generic_plan;
    SET lock_timeout = '250ms'; SET idle_in_transaction_session_timeout = '30s'";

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

    pub(crate) fn pool(&self, connections: usize) -> Result<Pool> {
        let set_up = Hook::async_fn(|client: &mut deadpool_postgres::ClientWrapper, _| {
            Box::pin(async { client.batch_execute(SESSION).await.map_err(HookError::Backend) })
        });
        // The timeout must leave time to try every host of the URL.
        let hosts = self.config.get_hosts().len().max(1) as u32;
        let each = self.config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        Pool::builder(Manager::new(self.config.clone(), self.tls.clone()))
            .max_size(connections)
            .queue_mode(QueueMode::Lifo)
            .wait_timeout(Some(3 * CONNECT_TIMEOUT))
            .create_timeout(Some(each.saturating_mul(hosts + 1)))
            .runtime(Runtime::Tokio1)
            .post_create(set_up)
            .build()
            .map_err(|cause| Error::refused_by_system("make a pool of connections", cause))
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
