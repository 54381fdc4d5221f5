//! Changes to a whole queue. Each holds the queue's exclusive lock while it runs.

use std::sync::Arc;

use super::{PgQueue, TenantLimits, Version};
use crate::codec;
use crate::error::{Error, Result};
use crate::rules::counters::Counter;
use crate::rules::events::log_changes;
use crate::store::postgres::counters::{Counts, Gauge};
use crate::store::postgres::database::{Number, Timeout, TxnResult};
use crate::store::postgres::expiry::{HISTORY, KEYS};
use crate::store::postgres::txn::{LockSet, Txn};
use crate::types::config::QueueConfig;

impl PgQueue {
    pub(crate) async fn config(self: &Arc<Self>) -> Result<QueueConfig> {
        let read = self.transact_even_if_closed(async |queue, txn| {
            Ok(txn.queue(queue.number)?.version.clone())
        });
        Ok(read.await?.config.clone().read_back())
    }

    pub(crate) async fn update_config<E: From<Error>>(
        self: &Arc<Self>,
        mut change: impl FnMut(QueueConfig) -> Result<QueueConfig, E>,
    ) -> Result<(), E> {
        let _lock = self.updating.lock().await;
        loop {
            self.check_alive()?;
            let old = self.config().await?;
            let new = old.checked_change(&self.name, change(old.clone())?)?;
            // Every process declares its queues as it starts, and that must not stop the others.
            if old == new {
                return Ok(());
            }
            if self.replace_config(old.clone(), new.clone()).await? {
                log_changes(&self.name, &old.changes(&new));
                // A round of maintenance applies the new rules to the groups.
                return Ok(self.store.start_maintenance().await?);
            }
        }
    }

    /// Returns false, and changes nothing, if `expected` is no longer the queue's config.
    async fn replace_config(
        self: &Arc<Self>,
        expected: QueueConfig,
        new: QueueConfig,
    ) -> Result<bool> {
        let replace = self.exclusively(async move |queue, old, txn| {
            if old.config != expected {
                return Ok(false);
            }
            if expected.affects_dead_letter_queue(&new) {
                txn.check_dead_letter_queue(&queue.name, &new).await?;
            }
            // This flag is never cleared, because a few more keys add little to a round trip.
            let mut new = new.clone();
            new.has_former_keys = old.config.has_former_keys || expected.affects_keys(&new);
            let (number, rules) = (queue.number, queue.save(&new, old.is_paused, txn).rules);
            KEYS.retime(txn, number, old.rules.window.load(), rules.window.load()).await?;
            HISTORY.retime(txn, number, old.rules.history.load(), rules.history.load()).await?;
            txn.trim_history(queue, rules.max_history.load()).await?;
            if new.get_visibility_timeout() != old.config.get_visibility_timeout() {
                txn.write(Counts::clear_watermarks(number));
            }
            if old.tenant_defaults() != new.get_tenant_defaults() {
                queue.reconsider_tenants(txn).await?;
            }
            if old.config.affects_heads(&new) {
                let wake = "UPDATE laneq.groups SET due_at = $2 WHERE owner = $1 AND depth > 0";
                txn.write(query!(wake, number, txn.now));
            }
            Ok(true)
        });
        replace.await
    }

    pub(crate) async fn set_paused(self: &Arc<Self>, is_paused: bool) -> Result<()> {
        let change = self.exclusively(async move |queue, old, txn| {
            queue.save(&old.config, is_paused, txn);
            txn.changes.effects.note_all_ready(queue.number);
            Ok(())
        });
        change.await
    }

    pub(crate) async fn purge(self: &Arc<Self>, forgets_keys: bool) -> Result<u64> {
        let purge = self.exclusively(async move |queue, _, txn| {
            let number = queue.number;
            if forgets_keys {
                KEYS.clear(txn, number).await?;
            }
            // A paused group stays paused, and keeps nothing else.
            let empty = query!(
                "WITH gone AS (DELETE FROM laneq.groups WHERE owner = $1
                               RETURNING lane, epoch, name, paused, depth, weight, in_flight, delayed,
                                         scheduled),
                 kept AS (INSERT INTO laneq.groups (owner, lane, epoch, name, paused)
                          SELECT $1, lane, epoch, name, paused FROM gone WHERE paused)
                 SELECT coalesce(sum(depth + scheduled), 0)::int8, coalesce(sum(weight), 0)::int8,
                        coalesce(sum(in_flight), 0)::int8, coalesce(sum(delayed), 0)::int8,
                        coalesce(sum(scheduled), 0)::int8
                 FROM gone",
                number,
            );
            let purged = txn.row(empty).await?;
            for rest in [
                "DELETE FROM laneq.messages WHERE owner = $1",
                "DELETE FROM laneq.places WHERE owner = $1",
                "DELETE FROM laneq.tenant_sizes WHERE owner = $1",
                "UPDATE laneq.counters
                 SET (tenants, tenant_messages, tenant_bytes, tenant_leases) = (NULL, NULL, NULL, NULL)
                 WHERE owner = $1 AND tenants IS NOT NULL",
            ] {
                txn.write(query!(rest, number));
            }
            let (Number(count), Number(weight)) = (purged.get(0)?, purged.get(1)?);
            txn.changes.count_removal(number, Counter::Purged, count, weight);
            for (column, counter) in [(2, Counter::InFlight), (3, Counter::DelayedInFront)] {
                txn.changes.counts.subtract(number, counter, purged.get::<Number>(column)?.0);
            }
            txn.changes.counts.move_gauge(number, Gauge::Scheduled, purged.get::<Number>(4)?.0, 0);
            Ok(count)
        });
        purge.await
    }

    pub(super) async fn exclusively<T: Send + 'static>(
        self: &Arc<Self>,
        body: impl AsyncFn(&Arc<Self>, &Version, &mut Txn<'_>) -> TxnResult<T> + Send + 'static,
    ) -> Result<T> {
        self.check_alive()?;
        let queue = self.clone();
        let change = self.store.transact([self.number], async move |txn| {
            txn.lock_exclusively(queue.number);
            queue.open(txn, LockSet::default()).await?;
            let version = txn.queue(queue.number)?.version.clone();
            txn.conn.timeout = Timeout::Rewrite;
            body(&queue, &version, txn).await
        });
        change.await
    }

    /// Returns the queue's own settings as they will be.
    fn save(&self, config: &QueueConfig, is_paused: bool, txn: &mut Txn<'_>) -> Version {
        let mut settings = Vec::new();
        codec::put_queue(&mut settings, &self.identity, config, is_paused);
        txn.save_settings(self.number, settings);
        txn.changes.effects.note_capacity(self.number);
        Version::new(&self.store, 0, config.clone(), is_paused, TenantLimits::default())
    }
}
