//! Running a transaction until it commits.
//!
//! The loop takes its body as a trait object. As a generic it would be compiled, with the whole
//! commit, for each of some sixty bodies and again in each crate that calls them.

use std::cell::Cell;
use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};

use super::database::{Abort, Conn, Pool, Timeout, TxnResult};
use super::executor::LocalFuture;
use super::store::PgStore;
use super::txn::{LockSet, Txn};
use crate::error::{Error, Result};

/// How long a call goes on trying for a lock that another transaction keeps.
pub(super) const LOCK_TIMEOUT: Duration = Duration::from_secs(60);

const LOCK_RETRY_DELAYS: (Duration, Duration) = (Duration::from_millis(5), Duration::from_secs(1));

/// A transaction that starts again this many times is treated as if it could not get a lock.
const RESTARTS: usize = 50;

/// A connection can have broken, or fallen silent, while it lay in the pool. So a transaction is
/// tried on this many others, unless it has sat through more than one timeout.
const RECONNECTIONS: usize = 2;
const RECONNECT_WITHIN: Duration = Timeout::Usual.length().saturating_mul(2);

pub(super) fn lock_timeout() -> Error {
    Error::unavailable(
        "another transaction has kept a lock for too long; find it in pg_stat_activity",
    )
}

trait Body {
    fn run<'a>(&'a self, txn: &'a mut Txn<'_>) -> LocalFuture<'a, TxnResult<()>>;
}

/// A body, and the value of its latest try.
struct Typed<F, T> {
    body: F,
    value: Cell<Option<T>>,
}

impl<F: AsyncFn(&mut Txn<'_>) -> TxnResult<T>, T> Body for Typed<F, T> {
    fn run<'a>(&'a self, txn: &'a mut Txn<'_>) -> LocalFuture<'a, TxnResult<()>> {
        Box::pin(async { (self.body)(txn).await.map(|value| self.value.set(Some(value))) })
    }
}

impl PgStore {
    /// Repeats `body` until it commits or fails. Between tries it holds no connection and no lock.
    /// Its connection counts against the `Shares` of `owners`.
    pub(super) async fn retry_transaction<T>(
        &self,
        owners: &[i32],
        body: impl AsyncFn(&mut Txn<'_>) -> TxnResult<T>,
    ) -> Result<T> {
        let body = Typed { body, value: Cell::new(None) };
        self.retry(owners, &body).await?;
        body.value.take().ok_or_else(|| Error::impossible("a transaction committed with no value"))
    }

    /// Returns `None` if another transaction holds a lock that `body` needs.
    pub(super) async fn try_transaction<T>(
        &self,
        owners: &[i32],
        body: &impl AsyncFn(&mut Txn<'_>) -> TxnResult<T>,
    ) -> Result<Option<T>> {
        let body = Typed { body, value: Cell::new(None) };
        let has_committed = self.try_once(owners, &body).await?;
        Ok(body.value.take().filter(|_| has_committed))
    }

    fn retry<'a>(&'a self, owners: &'a [i32], body: &'a dyn Body) -> LocalFuture<'a, Result<()>> {
        Box::pin(async move {
            let (began, mut delay) = (Instant::now(), LOCK_RETRY_DELAYS.0);
            while began.elapsed() < LOCK_TIMEOUT {
                if self.try_once(owners, body).await? {
                    return Ok(());
                }
                sleep(delay).await;
                delay = (delay * 2).min(LOCK_RETRY_DELAYS.1);
            }
            Err(lock_timeout())
        })
    }

    /// Returns false if another transaction holds a lock that `body` needs.
    fn try_once<'a>(
        &'a self,
        owners: &'a [i32],
        body: &'a dyn Body,
    ) -> LocalFuture<'a, Result<bool>> {
        Box::pin(async move {
            let shares = timeout(Pool::WAIT, self.shares.acquire(owners)).await;
            let _shares = shares.map_err(|_| Pool::none_came_free())?;
            let (began, mut reconnections) = (Instant::now(), RECONNECTIONS);
            let mut learnt = LockSet::default();
            for _ in 0..RESTARTS {
                let conn = Conn::begin(self.pool.get().await?, &self.schema.prefix);
                let mut txn = Txn::new(self, conn, learnt);
                let committed = async {
                    body.run(&mut txn).await?;
                    let effects = txn.finish().await?;
                    txn.commit().await.map(|()| effects)
                };
                let abort = match committed.await {
                    Ok(effects) => {
                        effects.run(self);
                        return Ok(true);
                    }
                    Err(abort) => abort,
                };
                learnt = txn.abort(&abort).await;
                match abort {
                    Abort::Again => {}
                    Abort::ClockChanged => self.synchronize_clock().await?,
                    Abort::Contended => return Ok(false),
                    Abort::Failed(Error::Unavailable { .. })
                        if reconnections > 0 && began.elapsed() < RECONNECT_WITHIN =>
                    {
                        reconnections -= 1
                    }
                    Abort::Failed(error) => return Err(error),
                }
            }
            Ok(false)
        })
    }
}
