//! An ack, a fact and sends in one transaction: the store's own, or the user's.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::sleep;
use tokio_postgres::Transaction;

use super::database::{Abort, Conn, TxnResult, explain};
use super::facts::PgFacts;
use super::queue::PgQueue;
use super::store::PgStore;
use super::txn::{Effects, LockSet, Txn};
use crate::error::{Error, Result};
use crate::rules::claim::{ClaimChange, ClaimId};
use crate::rules::counters::Counter;
use crate::rules::settle::Intent;
use crate::store::{AnyQueue, TransactionParts};
use crate::types::id::Sent;
use crate::types::message::Message;
use crate::types::receipt::Receipt;
use crate::types::settlement::Settlement;

/// The first and the longest wait between two checks of whether a user's transaction has ended.
const WATCH_DELAYS: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(250));

/// The most tries in a user's transaction, whose snapshot may be too old for any to succeed.
const TRIES: u32 = 8;

/// The parts of a transaction, copied for the store's thread.
struct Commit {
    ack: Option<(Arc<PgQueue>, Receipt)>,
    fact: Option<(Arc<PgFacts>, ClaimId, Bytes)>,
    sends: Vec<(Arc<PgQueue>, Message)>,
}

impl Commit {
    fn new(parts: TransactionParts<'_>) -> Result<Self> {
        fn copy<T: Clone>((queue, part): (&AnyQueue, &T)) -> Result<(Arc<PgQueue>, T)> {
            Ok((queue.postgres()?.clone(), part.clone()))
        }
        let fact = match parts.fact {
            Some((facts, claim, result)) => {
                Some((facts.postgres()?.clone(), claim, result.clone()))
            }
            None => None,
        };
        let sends = parts.sends.into_iter().map(copy).collect::<Result<_>>()?;
        Ok(Self { ack: parts.ack.map(copy).transpose()?, fact, sends })
    }

    /// Returns the numbers of the queues and the fact store that take part, in ascending order.
    fn owners(&self) -> Vec<i32> {
        let queues = self.ack.iter().map(|ack| &ack.0).chain(self.sends.iter().map(|send| &send.0));
        let facts = self.fact.iter().map(|fact| fact.0.number);
        Vec::from_iter(BTreeSet::from_iter(queues.map(|queue| queue.number).chain(facts)))
    }

    /// The inner error is a lost lease. It does not abort, because the late ack must be counted.
    async fn apply(&self, txn: &mut Txn<'_>) -> TxnResult<Result<Vec<Sent>>> {
        let mut locks = LockSet::default();
        let routes = self.sends.iter().map(|(queue, message)| locks.route(queue, message, true));
        let routes: Vec<_> = routes.collect::<Result<_>>()?;
        let ack = match &self.ack {
            Some((queue, receipt)) => Some((queue.lane_of(receipt)?, receipt)),
            None => None,
        };
        locks.lanes.extend(ack.map(|(id, _)| id));
        txn.open(locks).await?;

        let mut acked = None;
        if let Some((id, receipt)) = ack {
            match txn.guard_of(id)?.live_entry(receipt, Intent::Commit) {
                Ok(entry) => acked = Some((id, entry, receipt)),
                Err(lost) => return Ok(Err(lost)),
            }
        }
        if let Some((facts, ClaimId { key, token }, result)) = &self.fact {
            // Locking the fact reads the clock again. The commit keeps the earlier time, at which
            // the lease was found live.
            let now = txn.now;
            let pinned = facts.pin(txn, *key).await?;
            let claim = pinned.owned_by(*token)?;
            pinned.change(claim, ClaimChange::Complete(result.clone()), txn);
            txn.now = now;
        }
        let sends = routes.into_iter().zip(&self.sends);
        let sent = sends.map(|(route, (_, message))| txn.enqueue(route, message.into()));
        let sent = sent.collect::<Result<_>>()?;
        if let Some((id, entry, receipt)) = acked {
            txn.mark(id);
            let acked = entry.lease.overrule(&Settlement::Ack, txn.now);
            acked.map_err(|_| Error::impossible("a message left while its group was locked"))?;
            txn.guard_of(id)?.time_handling(receipt);
            txn.guard_of(id)?.remove(&entry, Counter::Acked);
        }
        Ok(Ok(sent))
    }
}

impl PgStore {
    pub(crate) async fn commit(&self, parts: TransactionParts<'_>) -> Result<Vec<Sent>> {
        let commit = Commit::new(parts)?;
        self.transact(commit.owners(), async move |txn| commit.apply(txn).await).await?
    }

    /// Each try is in a savepoint, so one that fails or is dropped leaves `transaction` as it was.
    pub(crate) async fn apply_in(
        &self,
        parts: TransactionParts<'_>,
        transaction: &mut Transaction<'_>,
    ) -> Result<Vec<Sent>> {
        self.check_open()?;
        let commit = Commit::new(parts)?;
        let mut learnt = LockSet::default();
        let mut tries = 0;
        loop {
            let savepoint = transaction.transaction().await.map_err(explain)?;
            let mut txn =
                Txn::new(self, Conn::lent(savepoint.client(), &self.schema.prefix), learnt);
            let abort = match apply_and_write(&commit, &mut txn).await {
                Ok((sent, id, effects)) => {
                    drop(txn);
                    savepoint.commit().await.map_err(explain)?;
                    self.after_transaction(id, effects);
                    return Ok(sent);
                }
                Err(abort) => abort,
            };
            learnt = txn.abort(&abort).await;
            let rolled_back = savepoint.rollback().await;
            tries += 1;
            let abort = if tries < TRIES || matches!(abort, Abort::Failed(_)) {
                abort
            } else {
                Abort::old_snapshot()
            };
            if let Abort::Failed(error) = abort {
                return Err(error);
            }
            rolled_back.map_err(explain)?;
            if matches!(abort, Abort::ClockChanged) {
                self.call(async |store| store.synchronize_clock().await).await?;
            }
        }
    }

    /// Runs `effects` once the user's transaction has ended. A `NOTIFY` inside that transaction
    /// would serialize all such commits.
    fn after_transaction(&self, id: String, effects: Effects) {
        let Some(store) = self.this.upgrade() else { return };
        self.executor.spawn(async move || {
            let mut delay = WATCH_DELAYS.0;
            let has_committed = loop {
                sleep(delay).await;
                delay = (delay * 2).min(WATCH_DELAYS.1);
                match store.status_of(&id).await.as_deref() {
                    Some("in progress") => {}
                    status => break status == Some("committed"),
                }
            };
            if has_committed { effects } else { effects.without_events() }.run(&store);
        });
    }

    async fn status_of(&self, transaction: &str) -> Option<String> {
        let connection = self.connection().await.ok()?;
        let status =
            connection.prepare_cached("SELECT pg_xact_status($1::text::xid8)").await.ok()?;
        connection.query_one(&status, &[&transaction]).await.ok()?.try_get(0).ok()
    }
}

/// Returns the results of the sends, the transaction's ID, and what must follow its commit.
async fn apply_and_write(
    commit: &Commit,
    txn: &mut Txn<'_>,
) -> TxnResult<(Vec<Sent>, String, Effects)> {
    let sent = commit.apply(txn).await??;
    // Under an old snapshot, this fails if a queue or the fact store has been changed or deleted.
    txn.write(query!(
        "SELECT FROM laneq.catalog WHERE number = ANY ($1)
         AND current_setting('transaction_isolation') <> 'read committed' FOR SHARE",
        commit.owners(),
    ));
    let effects = txn.commit().await?;
    Ok((sent, txn.row(query!("SELECT pg_current_xact_id()::text")).await?.try_get(0)?, effects))
}
