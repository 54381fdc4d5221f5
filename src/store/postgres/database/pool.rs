//! The connections for calls. The pool opens them as they are needed, and makes do with fewer if
//! the server has no more to give.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout_at};

use super::connect::{Address, Session};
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
    idle: Mutex<Vec<(Session, Instant)>>,
    is_behind_pooler: AtomicBool,
}

/// A connection that is closed when it is dropped, unless it is [put back](Self::put_back).
pub(crate) struct Pooled<'a> {
    pool: &'a Pool,
    session: Session,
    _place: OwnedSemaphorePermit,
}

impl Pool {
    /// How long a call waits for a connection to come free.
    pub(crate) const WAIT: Duration = Duration::from_secs(30);

    pub(crate) fn new(address: Address, size: usize) -> Self {
        let (idle, is_behind_pooler) = Default::default();
        Self { address, places: Arc::new(Semaphore::new(size)), idle, is_behind_pooler }
    }

    pub(crate) fn none_came_free() -> Error {
        Error::unavailable(format!("no connection came free in {:?}", Self::WAIT))
    }

    pub(crate) async fn get(&self) -> Result<Pooled<'_>> {
        let (give_up_at, mut refused) = (Instant::now() + Self::WAIT, None);
        while Instant::now() < give_up_at
            && let Ok(Ok(place)) = timeout_at(give_up_at, self.places.clone().acquire_owned()).await
        {
            let session = match self.take_idle() {
                Some(session) => Ok(session),
                None => Box::pin(self.address.connect()).await,
            };
            match session {
                Ok(session) => {
                    self.is_behind_pooler.store(session.is_pooled, Relaxed);
                    return Ok(Pooled { pool: self, session, _place: place });
                }
                // With this place gone, callers wait in turn for the connections that work.
                Err(refusal) if refusal.is_full => {
                    tracing::debug!(target: "laneq", cause = %refusal.error, "the pool cannot grow");
                    refused = Some(refusal.error);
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

    fn take_idle(&self) -> Option<Session> {
        let mut idle = self.idle.lock();
        std::iter::from_fn(|| idle.pop()).map(|(one, _)| one).find(|one| !one.client.is_closed())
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
    /// The connection must be outside any transaction.
    pub(crate) fn put_back(self) {
        self.pool.idle.lock().push((self.session, Instant::now()));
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
        &self.session
    }
}
