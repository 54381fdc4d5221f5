//! From one endpoint to a session that takes writes.

use tokio::io::AsyncReadExt;
use tokio_postgres::config::{ChannelBinding, SslMode, SslNegotiation};
use tokio_postgres::{Client, Config, SimpleQueryMessage};

use super::hosts::Host;
use super::refusal::Failure;
use super::session::Session;
use super::settings::{Environment, Passfile, Settings};
use super::socket::{Endpoint, TcpOptions};
use super::tls::{Mode, Tls};
use super::wire::{AlreadyNegotiated, Wire};
use crate::error::Result;

/// A standby is read-only too. A simple query leaves no statement behind in a pooler's session.
const CHECK: &str =
    "SELECT pg_catalog.pg_backend_pid(), pg_catalog.current_setting('transaction_read_only')";

pub(super) struct Handshake {
    pub(super) login: Config,
    pub(super) tcp: TcpOptions,
    passfile: Passfile,
    /// `None` if no connection will be encrypted.
    tls: Option<Tls>,
    is_declared_pooled: bool,
}

impl Handshake {
    pub(super) fn new(
        settings: &Settings,
        environment: Environment<'_>,
        uses_tcp: bool,
    ) -> Result<Self> {
        Ok(Self {
            login: login(settings)?,
            tcp: TcpOptions::new(settings)?,
            passfile: Passfile::new(settings, environment),
            is_declared_pooled: settings.flag("pgbouncer")?.unwrap_or(false),
            tls: Tls::new(settings, environment, uses_tcp)?,
        })
    }

    pub(super) async fn run(&self, host: &Host, endpoint: &Endpoint) -> Result<Session, Failure> {
        let mut session = self.negotiate(host, endpoint).await?;
        let replies = session.client.simple_query(CHECK).await?;
        let row = replies.iter().find_map(|reply| match reply {
            SimpleQueryMessage::Row(row) => Some((row.try_get(0).ok()??, row.try_get(1).ok()??)),
            _ => None,
        });
        let Some((process, "off")) = row else {
            return Err(Failure::transient("it is read-only, as a standby is"));
        };
        let announced = announced_process(&session.client).await;
        session.is_pooled = self.is_declared_pooled || announced != process.parse().ok();
        Ok(session)
    }

    /// Logs in with or without TLS, and the other way if `sslmode` allows a second try.
    async fn negotiate(&self, host: &Host, endpoint: &Endpoint) -> Result<Session, Failure> {
        let open = || endpoint.open(&self.tcp);
        let plain = async || self.log_in(host, open().await?).await;
        let (Some(tls), Endpoint::Tcp(address)) = (&self.tls, endpoint) else {
            return plain().await;
        };
        let encrypted =
            async |wire| self.log_in(host, tls.encrypt(wire, host, address.ip()).await?).await;
        let mut plain_failure = None;
        if tls.mode == Mode::Allow {
            match plain().await {
                Err(failure) if failure.is_lasting() => plain_failure = Some(failure),
                outcome => return outcome,
            }
        }
        let mut wire = open().await?;
        match (tls.is_offered(&mut wire).await?, plain_failure) {
            (false, Some(failure)) => Err(failure),
            (true, Some(failure)) => {
                encrypted(wire).await.map_err(|tls| Failure::both(tls, failure))
            }
            (false, None) if tls.mode == Mode::Prefer => self.log_in(host, wire).await,
            (false, None) => Err(Failure::lasting(
                "the server does not offer TLS; turn on its setting ssl, or lower sslmode",
            )),
            (true, None) if tls.mode == Mode::Prefer => {
                let failure = match tls.encrypt(wire, host, address.ip()).await {
                    Err(failure) => failure,
                    Ok(wire) => match self.log_in(host, wire).await {
                        Err(failure) if failure.is_lasting() => failure,
                        outcome => return outcome,
                    },
                };
                plain().await.map_err(|plain| Failure::both(failure, plain))
            }
            (true, None) => encrypted(wire).await,
        }
    }

    async fn log_in(&self, host: &Host, wire: Wire) -> Result<Session, Failure> {
        let (mut login, mut passfile_error) = (self.login.clone(), None);
        if login.get_password().is_none() {
            let [database, user] =
                [login.get_dbname(), login.get_user()].map(Option::unwrap_or_default);
            // A file that cannot be used matters only if the server asks for a password.
            match self.passfile.find([&host.name, &host.port.to_string(), database, user]) {
                Ok(Some(password)) => _ = login.password(password),
                Ok(None) => {}
                Err(error) => passfile_error = Some(error),
            }
        }
        let traffic = wire.traffic.clone();
        match login.connect_raw(wire, AlreadyNegotiated).await {
            Ok(opened) => Ok(Session::start(opened, host.label.clone(), traffic)),
            Err(error) => Err(Failure::of_login(error, passfile_error)),
        }
    }
}

fn login(settings: &Settings) -> Result<Config> {
    let mut login = Config::new();
    // These make the driver hand the stream straight to `AlreadyNegotiated`.
    login.ssl_mode(SslMode::Require).ssl_negotiation(SslNegotiation::Direct);
    let user = match settings.text("user")? {
        Some(user) => user.to_owned(),
        None => whoami::username().map_err(|_| {
            settings.refuse("user", "this process's user has no name, so give one in the URL")
        })?,
    };
    login.dbname(settings.text("dbname")?.unwrap_or(&user)).user(user);
    if let Some(password) = settings.get("password") {
        login.password(&password.bytes);
    }
    if let Some(options) = settings.text("options")? {
        login.options(options);
    }
    let name = settings.text("application_name")?.or(settings.text("fallback_application_name")?);
    login.application_name(name.unwrap_or("laneq"));
    let bindings = [
        ("disable", ChannelBinding::Disable),
        ("prefer", ChannelBinding::Prefer),
        ("require", ChannelBinding::Require),
    ];
    if let Some(binding) = settings.choice("channel_binding", &bindings)? {
        login.channel_binding(binding);
    }
    Ok(login)
}

/// The process ID in `BackendKeyData`, which a pooler makes up. The driver shows it only in a
/// request to cancel, so one is written to memory.
async fn announced_process(client: &Client) -> Option<i32> {
    let (writer, mut reader) = tokio::io::duplex(16);
    client.cancel_token().cancel_query_raw(Wire::new(writer), AlreadyNegotiated).await.ok()?;
    let _length_and_code = reader.read_u64().await.ok()?;
    reader.read_i32().await.ok()
}
