//! The connections for calls. The pool opens them in the background as they are needed, so a call
//! takes whichever is free first, and a server or a pooler with no more to give stops nobody.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout};
use tokio_postgres::Statement;

use super::abort::Failure;
use super::conn::Timeout;
use super::connect::{Address, Refusal, Session};
use super::query::Query;
use crate::error::{Error, Result};
use crate::sys::sync::Mutex;

/// How long the pool does not try to grow after it has failed to.
const REFUSAL_PAUSE: Duration = Duration::from_secs(2);

pub(crate) struct Pool {
    pub(crate) address: Arc<Address>,
    size: usize,
    /// Callers wait here in order, and only the first watches the pool.
    line: tokio::sync::Mutex<()>,
    state: Arc<Mutex<State>>,
    /// Each connection's [`Place`] holds a clone, so the count of clones is that of connections.
    changed: Arc<Notify>,
    starved: Notify,
}

#[derive(Default)]
struct State {
    /// The last is the most recently used, and is the next to be taken.
    idle: Vec<(Box<Connection>, Instant)>,
    is_connecting: bool,
    /// How the last try to connect failed, if it did.
    refused: Option<(Instant, Refusal)>,
    is_behind_pooler: bool,
}

struct Connection {
    session: Session,
    /// The calls of routines that are prepared there, by their text.
    prepared: Vec<(&'static str, Statement)>,
    _place: Place,
}

struct Place(Arc<Notify>);

impl Drop for Place {
    fn drop(&mut self) {
        self.0.notify_one();
    }
}

/// A connection that is closed when it is dropped, unless it is [put back](Self::put_back).
pub(crate) struct Pooled<'a> {
    pool: &'a Pool,
    connection: Box<Connection>,
}

impl Pool {
    /// How long a call waits for a connection to come free.
    pub(crate) const WAIT: Duration = Duration::from_secs(30);
    /// A connection that is unused for this long is closed, since other processes may need its place.
    pub(crate) const IDLE_TIMEOUT: Duration = Duration::from_secs(20);

    pub(crate) fn new(address: Address, size: usize) -> Self {
        let (line, state, changed, starved) = Default::default();
        Self { address: Arc::new(address), size, line, state, changed, starved }
    }

    pub(crate) fn none_came_free() -> Error {
        Error::unavailable(format!("no connection came free in {:?}", Self::WAIT))
    }

    pub(crate) async fn get(&self) -> Result<Pooled<'_>> {
        let (began, _first) = (Instant::now(), self.line.lock().await);
        loop {
            if let Some(connection) = self.take_or_grow(began)? {
                return Ok(Pooled { pool: self, connection });
            }
            // The timeout is for the end of a pause, or of the caller's wait.
            _ = timeout(REFUSAL_PAUSE / 4, self.changed.notified()).await;
        }
    }

    /// Returns `None` if the caller, who `began` to wait then, must go on waiting.
    fn take_or_grow(&self, began: Instant) -> Result<Option<Box<Connection>>> {
        let mut state = self.state.lock();
        while let Some((connection, _)) = state.idle.pop() {
            if !connection.session.client.is_closed() {
                return Ok(Some(connection));
            }
        }
        let places = Arc::strong_count(&self.changed) - 1;
        let has_none = places == usize::from(state.is_connecting);
        // The first connection has the time that the URL allows its hosts.
        let is_late = began.elapsed() > Self::WAIT && !(has_none && state.is_connecting);
        let mut may_grow = places < self.size && !state.is_connecting;
        if let Some((at, Refusal { error, is_full })) = &state.refused {
            let is_outage = has_none && !is_full;
            if is_late || (is_outage && *at >= began) {
                return Err(error.clone());
            } else if has_none && *is_full {
                self.starved.notify_waiters();
            }
            may_grow &= is_outage || at.elapsed() > REFUSAL_PAUSE;
        } else if is_late {
            return Err(Self::none_came_free());
        }
        if may_grow {
            state.is_connecting = true;
            self.connect();
        }
        Ok(None)
    }

    fn connect(&self) {
        let (address, state) = (self.address.clone(), self.state.clone());
        let place = Place(self.changed.clone());
        tokio::spawn(async move {
            let connected = address.connect().await;
            let mut state = state.lock();
            (state.is_connecting, state.refused) = (false, None);
            match connected {
                Ok(session) => {
                    place.0.notify_one();
                    state.is_behind_pooler = session.is_pooled;
                    let connection = Connection { session, prepared: Vec::new(), _place: place };
                    state.idle.push((Box::new(connection), Instant::now()));
                }
                Err(refusal) => {
                    tracing::debug!(target: "laneq", cause = %refusal.error, "the pool cannot grow");
                    state.refused = Some((Instant::now(), refusal));
                }
            }
        });
    }

    /// Returns when the pool has no connection, and the server has none to give it.
    pub(crate) async fn starved(&self) {
        self.starved.notified().await;
    }

    pub(crate) fn is_behind_pooler(&self) -> bool {
        self.state.lock().is_behind_pooler
    }

    pub(crate) fn close_idle(&self) {
        self.state.lock().idle.clear();
    }

    pub(crate) fn close_unneeded(&self) {
        self.state.lock().idle.retain(|(_, since)| since.elapsed() < Self::IDLE_TIMEOUT);
    }
}

impl Pooled<'_> {
    /// Returns `None` behind a pooler, where the next transaction may have another session.
    pub(super) async fn prepare(
        &mut self,
        query: &Query,
        schema: &str,
    ) -> Result<Option<Statement>, Failure> {
        let Connection { session, prepared, .. } = &mut *self.connection;
        if session.is_pooled {
            return Ok(None);
        } else if let Some((_, statement)) = prepared.iter().find(|(sql, _)| *sql == query.sql) {
            return Ok(Some(statement.clone()));
        }
        let types = Vec::from_iter(query.params.iter().map(|param| param.kind.clone()));
        let (sql, timeout) = (query.text(schema), Timeout::Usual.length());
        let statement =
            session.unless_silent(timeout, session.client.prepare_typed(&sql, &types)).await;
        let statement = statement.map_or(Err(Failure::silence(timeout)), |answer| Ok(answer?));
        let statement = statement.map_err(|failure| failure.at(&session.host))?;
        prepared.push((query.sql, statement.clone()));
        Ok(Some(statement))
    }

    /// The connection must be outside any transaction.
    pub(crate) fn put_back(self) {
        self.pool.state.lock().idle.push((self.connection, Instant::now()));
        self.pool.changed.notify_one();
    }

    /// Closes the idle connections too, because what broke or silenced this one has probably done
    /// the same to them, and their server may no longer be the primary.
    pub(crate) fn close_after_outage(self) {
        self.pool.close_idle();
    }
}

impl Deref for Pooled<'_> {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.connection.session
    }
}
