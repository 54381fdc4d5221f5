//! Where the database is, and in which order its hosts are tried.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::lookup_host;
use tokio::time::{Instant, timeout_at};

use super::handshake::Handshake;
use super::hosts::{self, Host, Route};
use super::refusal::{Failure, Refusal};
use super::session::Session;
use super::settings::{Environment, Settings, process_variable};
use super::socket::Endpoint;
use crate::error::Result;
use crate::limits;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A parsed URL. It has no `Debug`, because it holds the password.
pub(crate) struct Address {
    pub(super) candidates: Vec<Candidate>,
    pub(super) handshake: Handshake,
    pub(super) timeout: Duration,
    is_random: bool,
    /// What looks like a host or a database may be a part of the password.
    is_ambiguous: bool,
}

pub(super) struct Candidate {
    pub(super) host: Host,
    /// It failed when another host worked, so the others now come first.
    was_passed_over: AtomicBool,
    /// Which of the addresses of its name worked last.
    last_endpoint: Mutex<Option<Endpoint>>,
}

impl Address {
    pub(crate) fn parse(url: &str) -> Result<Self> {
        Self::parse_in(url, Environment(&process_variable))
    }

    pub(super) fn parse_in(url: &str, environment: Environment<'_>) -> Result<Self> {
        let settings = Settings::gather(url, environment)?;
        let hosts = hosts::list(&settings)?;
        let uses_tcp = hosts.iter().any(|host| !matches!(host.route, Route::Socket(_)));
        let timeout = match settings.integer("connect_timeout")? {
            Some(seconds @ 1..) => Duration::from_secs(seconds as u64).min(limits::DURATION),
            // libpq would wait for ever, and every call of ours must end.
            _ => CONNECT_TIMEOUT,
        };
        let orders = [("disable", false), ("random", true)];
        let candidates = hosts.into_iter().map(|host| Candidate {
            host,
            was_passed_over: AtomicBool::new(false),
            last_endpoint: Mutex::new(None),
        });
        Ok(Self {
            candidates: candidates.collect(),
            timeout,
            is_random: settings.choice("load_balance_hosts", &orders)?.unwrap_or(false),
            handshake: Handshake::new(&settings, environment, uses_tcp)?,
            is_ambiguous: settings.is_ambiguous,
        })
    }

    /// Runs on the store's tokio runtime. Tries each host in turn, and returns the first that takes
    /// writes.
    pub(crate) async fn connect(&self) -> Result<Session, Refusal> {
        let mut order = Vec::from_iter(self.candidates.iter().enumerate());
        self.shuffle(&mut order);
        order.sort_by_cached_key(|(_, candidate)| candidate.was_passed_over.load(Relaxed));
        let mut failures = Vec::new();
        for (tried, &(index, candidate)) in order.iter().enumerate() {
            // The box keeps the handshake's large state out of every future that may connect.
            match Box::pin(self.connect_to(candidate)).await {
                Ok(session) => {
                    for (_, earlier) in &order[..tried] {
                        earlier.was_passed_over.store(true, Relaxed);
                    }
                    candidate.was_passed_over.store(false, Relaxed);
                    return Ok(session);
                }
                Err(failure) => failures.push(self.label(index, &candidate.host, failure)),
            }
        }
        Err(Refusal::of(failures))
    }

    /// As in libpq, each further address of a name gets the whole timeout again.
    async fn connect_to(&self, candidate: &Candidate) -> Result<Session, Failure> {
        let too_slow =
            || Failure::transient(format!("no answer within connect_timeout, {:?}", self.timeout));
        let mut deadline = Instant::now() + self.timeout;
        let mut endpoints =
            timeout_at(deadline, resolve(&candidate.host)).await.map_err(|_| too_slow())??;
        let last = candidate.last_endpoint.lock().clone();
        endpoints.sort_by_key(|endpoint| Some(endpoint) != last.as_ref());
        self.shuffle(&mut endpoints);
        let mut failures = Vec::new();
        for endpoint in endpoints {
            let outcome =
                timeout_at(deadline, self.handshake.run(&candidate.host, &endpoint)).await;
            match outcome.unwrap_or_else(|_| Err(too_slow())) {
                Ok(session) => {
                    *candidate.last_endpoint.lock() = Some(endpoint);
                    return Ok(session);
                }
                Err(failure) => failures.push(failure),
            }
            deadline = Instant::now() + self.timeout;
        }
        Err(Failure::most_telling(failures))
    }

    fn shuffle<T>(&self, items: &mut [T]) {
        if self.is_random {
            // Without randomness the order merely stays as it is.
            items.sort_by_cached_key(|_| getrandom::u32().unwrap_or(0));
        }
    }

    fn label(&self, index: usize, host: &Host, failure: Failure) -> (String, Failure) {
        if !self.is_ambiguous {
            return (host.label.to_string(), failure);
        }
        let reason = "not shown, since an @ after it may end the password; write that as %40";
        let database = self.handshake.login.get_dbname().unwrap_or_default();
        (format!("host {} of the URL ({reason})", index + 1), failure.without_names(database))
    }
}

async fn resolve(host: &Host) -> Result<Vec<Endpoint>, Failure> {
    Ok(match &host.route {
        Route::Name => lookup_host((&*host.name, host.port)).await?.map(Endpoint::Tcp).collect(),
        Route::Ip(address) => vec![Endpoint::Tcp((*address, host.port).into())],
        Route::Socket(path) => vec![Endpoint::Unix(path.clone())],
    })
}
