//! An ack, a fact and sends in one transaction: the store's own, or the user's.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::sleep;
use tokio_postgres::Transaction;

use super::database::{Attempt, Link, Stop, explain};
use super::facts::SharedFacts;
use super::queue::SharedQueue;
use super::store::Store;
use super::work::{Effects, Needs, Work};
use crate::error::{Error, Result};
use crate::rules::claim::{ClaimChange, ClaimId};
use crate::rules::counters::Counter;
use crate::rules::settle::Intent;
use crate::store::{AnyQueue, TransactionParts};
use crate::types::id::Sent;
use crate::types::message::Message;
use crate::types::receipt::Receipt;
use crate::types::settlement::Settlement;

/// The first and the longest wait between two looks at whether a user's transaction has ended.
const WATCH_DELAYS: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(250));

/// In a user's transaction, whose snapshot may be too old for any try to succeed.
const TRIES: u32 = 8;

/// The parts of a transaction, copied for the store's thread.
struct Commit {
    ack: Option<(Arc<SharedQueue>, Receipt)>,
    fact: Option<(Arc<SharedFacts>, ClaimId, Bytes)>,
    sends: Vec<(Arc<SharedQueue>, Message)>,
}

impl Commit {
    fn new(parts: TransactionParts<'_>) -> Result<Self> {
        fn copy<T: Clone>((queue, part): (&AnyQueue, &T)) -> Result<(Arc<SharedQueue>, T)> {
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

    /// In ascending order.
    fn owners(&self) -> Vec<i32> {
        let queues = self.ack.iter().map(|ack| &ack.0).chain(self.sends.iter().map(|send| &send.0));
        let facts = self.fact.iter().map(|fact| fact.0.number);
        Vec::from_iter(BTreeSet::from_iter(queues.map(|queue| queue.number).chain(facts)))
    }

    /// The inner error is for a lost lease, where the count of late acks must be committed.
    async fn apply(&self, work: &mut Work<'_>) -> Attempt<Result<Vec<Sent>>> {
        let mut needs = Needs::default();
        let routes = self.sends.iter().map(|(queue, message)| needs.route(queue, message, true));
        let routes: Vec<_> = routes.collect::<Result<_>>()?;
        let ack = match &self.ack {
            Some((queue, receipt)) => Some((queue.lane_of(receipt)?, receipt)),
            None => None,
        };
        needs.lanes.extend(ack.map(|(id, _)| id));
        work.open(needs).await?;

        let mut acked = None;
        if let Some((id, receipt)) = ack {
            match work.turn(id)?.live_entry(receipt, Intent::Commit) {
                Ok(entry) => acked = Some((id, entry, receipt)),
                Err(lost) => return Ok(Err(lost)),
            }
        }
        if let Some((facts, ClaimId { key, token }, result)) = &self.fact {
            // The lease was live at the time that the groups were locked, and that time stands.
            let now = work.now;
            let pinned = facts.pin(work, *key).await?;
            let claim = pinned.owned_by(*token)?;
            pinned.change(claim, ClaimChange::Complete(result.clone()), work);
            work.now = now;
        }
        let sends = routes.into_iter().zip(&self.sends);
        let sent = sends.map(|(route, (_, message))| work.place(route, message.into()));
        let sent = sent.collect::<Result<_>>()?;
        if let Some((id, entry, receipt)) = acked {
            work.mark(id);
            let acked = entry.lease.overrule(&Settlement::Ack, work.now);
            acked.map_err(|_| Error::impossible("a message left while its group was locked"))?;
            work.turn(id)?.time_handling(receipt);
            work.turn(id)?.remove(&entry, Counter::Acked);
        }
        Ok(Ok(sent))
    }
}

impl Store {
    pub(crate) async fn commit(&self, parts: TransactionParts<'_>) -> Result<Vec<Sent>> {
        let commit = Commit::new(parts)?;
        self.write(commit.owners(), async move |work| commit.apply(work).await).await?
    }

    /// Each try is in a savepoint, so one that fails or is dropped leaves `transaction` as it was.
    pub(crate) async fn apply_in(
        &self,
        parts: TransactionParts<'_>,
        transaction: &mut Transaction<'_>,
    ) -> Result<Vec<Sent>> {
        self.check_open()?;
        let commit = Commit::new(parts)?;
        let mut learnt = Needs::default();
        let mut tries = 0;
        loop {
            let savepoint = transaction.transaction().await.map_err(|error| explain(&error))?;
            let mut work =
                Work::new(self, Link::lent(savepoint.client(), &self.schema.prefix), learnt);
            let stop = match apply_and_write(&commit, &mut work).await {
                Ok((sent, id, effects)) => {
                    drop(work);
                    savepoint.commit().await.map_err(|error| explain(&error))?;
                    self.after_transaction(id, effects);
                    return Ok(sent);
                }
                Err(stop) => stop,
            };
            learnt = work.abort(&stop).await;
            let rolled_back = savepoint.rollback().await;
            tries += 1;
            let stop = if tries < TRIES || matches!(stop, Stop::Failed(_)) {
                stop
            } else {
                Stop::old_snapshot()
            };
            if let Stop::Failed(error) = stop {
                return Err(error);
            }
            rolled_back.map_err(|error| explain(&error))?;
            if matches!(stop, Stop::ClockChanged) {
                self.call(async |store| store.synchronize_clock().await).await?;
            }
        }
    }

    /// A `NOTIFY` in the user's transaction would make all such commits take turns.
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

/// With the ID of the transaction.
async fn apply_and_write(
    commit: &Commit,
    work: &mut Work<'_>,
) -> Attempt<(Vec<Sent>, String, Effects)> {
    let sent = commit.apply(work).await??;
    // Under an old snapshot, this fails if a queue or the fact store has been changed or deleted.
    work.write(query!(
        "SELECT FROM laneq.catalog WHERE number = ANY ($1)
         AND current_setting('transaction_isolation') <> 'read committed' FOR SHARE",
        commit.owners(),
    ));
    let effects = work.commit().await?;
    Ok((sent, work.row(query!("SELECT pg_current_xact_id()::text")).await?.try_get(0)?, effects))
}
