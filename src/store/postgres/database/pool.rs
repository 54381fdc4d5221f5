//! The connections for calls. The pool opens them as they are needed, and makes do with fewer if
//! the server has no more to give.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_postgres::Statement;

use super::abort::Failure;
use super::conn::Timeout;
use super::connect::{Address, Session};
use super::query::Query;
use crate::error::{Error, Result};
use crate::sys::sync::Mutex;

/// How long a place in the pool stays unused after the server has refused a connection for it.
const REFUSAL_PAUSE: Duration = Duration::from_secs(2);
/// A connection that is unused for this long is closed, since other processes may need its place.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) struct Pool {
    pub(crate) address: Address,
    places: Arc<Semaphore>,
    /// The last is the most recently used, and is the next to be taken.
    idle: Mutex<Vec<(Box<Connection>, Instant)>>,
    is_behind_pooler: AtomicBool,
    /// Each open connection holds a clone.
    open: Arc<()>,
    starved: Notify,
}

struct Connection {
    session: Session,
    /// The calls of routines that are prepared there, by their text.
    prepared: Vec<(&'static str, Statement)>,
    _open: Arc<()>,
}

/// A connection that is closed when it is dropped, unless it is [put back](Self::put_back).
pub(crate) struct Pooled<'a> {
    pool: &'a Pool,
    connection: Box<Connection>,
    _place: OwnedSemaphorePermit,
}

impl Pool {
    /// How long a call waits for a connection to come free.
    pub(crate) const WAIT: Duration = Duration::from_secs(30);

    pub(crate) fn new(address: Address, size: usize) -> Self {
        let (idle, is_behind_pooler, open, starved) = Default::default();
        Self {
            address,
            places: Arc::new(Semaphore::new(size)),
            idle,
            is_behind_pooler,
            open,
            starved,
        }
    }

    pub(crate) fn none_came_free() -> Error {
        Error::unavailable(format!("no connection came free in {:?}", Self::WAIT))
    }

    pub(crate) async fn get(&self) -> Result<Pooled<'_>> {
        let (give_up_at, mut refused) = (Instant::now() + Self::WAIT, None);
        while Instant::now() < give_up_at
            && let Ok(Ok(place)) = timeout_at(give_up_at, self.places.clone().acquire_owned()).await
        {
            if let Some(connection) = self.take_idle() {
                return Ok(Pooled { pool: self, connection, _place: place });
            }
            match Box::pin(self.address.connect()).await {
                Ok(session) => {
                    self.is_behind_pooler.store(session.is_pooled, Relaxed);
                    let connection = Box::new(Connection {
                        session,
                        prepared: Vec::new(),
                        _open: self.open.clone(),
                    });
                    return Ok(Pooled { pool: self, connection, _place: place });
                }
                // With this place gone, callers wait in turn for the connections that work.
                Err(refusal) if refusal.is_full => {
                    tracing::debug!(target: "laneq", cause = %refusal.error, "the pool cannot grow");
                    refused = Some(refusal.error);
                    if Arc::strong_count(&self.open) == 1 {
                        self.starved.notify_waiters();
                    }
                    tokio::spawn(async move {
                        sleep(REFUSAL_PAUSE).await;
                        drop(place);
                    });
                }
                Err(refusal) => return Err(refusal.error),
            }
        }
        Err(refused.unwrap_or_else(Self::none_came_free))
    }

    fn take_idle(&self) -> Option<Box<Connection>> {
        let mut idle = self.idle.lock();
        std::iter::from_fn(|| idle.pop())
            .map(|(one, _)| one)
            .find(|one| !one.session.client.is_closed())
    }

    /// Returns when the pool has no connection, and the server has none to give it.
    pub(crate) async fn starved(&self) {
        self.starved.notified().await;
    }

    pub(crate) fn is_behind_pooler(&self) -> bool {
        self.is_behind_pooler.load(Relaxed)
    }

    pub(crate) fn close_idle(&self) {
        self.idle.lock().clear();
    }

    pub(crate) fn close_unneeded(&self) {
        self.idle.lock().retain(|(_, since)| since.elapsed() < IDLE_TIMEOUT);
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
        self.pool.idle.lock().push((self.connection, Instant::now()));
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
