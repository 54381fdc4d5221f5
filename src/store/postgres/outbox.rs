//! Telling other processes of ready groups, by `NOTIFY`.
//!
//! A transaction that notifies holds a lock of the whole database until it has committed, so the
//! transactions on queues never notify. Each process sends its notifications afterwards, in batches.

use std::time::Duration;

use hashbrown::HashMap;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::executor::Reply;
use super::store::PgStore;
use super::waiters::Notification;
use crate::error::{Error, Result};
use crate::sys::sync::Mutex;

/// A notification is delayed this long, in case a local receive takes the messages first.
const GAP: Duration = Duration::from_millis(2);

/// The ready groups that have yet to be announced to the other processes, by queue.
pub(super) struct Outbox {
    pending: Mutex<HashMap<i32, u32>>,
    has_pending: Notify,
    flushing: tokio::sync::Mutex<()>,
    /// This begins each payload, so that a process can ignore its own.
    sender: String,
}

impl Outbox {
    pub(super) fn new() -> Result<Self> {
        let random = getrandom::u64();
        let random = random.map_err(|cause| Error::refused_by_system("get a random ID", cause))?;
        Ok(Self {
            pending: Mutex::default(),
            has_pending: Notify::new(),
            flushing: tokio::sync::Mutex::new(()),
            sender: random.to_string(),
        })
    }

    /// Cancels the notification of that many ready groups, which a local receive is about to take.
    pub(super) fn withdraw(&self, queue: i32, groups: u32) {
        if let Some(ready) = self.pending.lock().get_mut(&queue) {
            *ready = ready.saturating_sub(groups);
        }
    }

    fn take_payloads(&self) -> Vec<String> {
        let mut pending = self.pending.lock();
        let ready = pending.drain().filter(|&(_, groups)| groups > 0);
        ready.map(|(queue, groups)| format!("{} {queue} {groups}", self.sender)).collect()
    }

    /// Reads a payload that another process has sent.
    pub(super) fn parse(&self, payload: &str) -> Option<(i32, Notification)> {
        let [sender, queue, groups] = Vec::from_iter(payload.split(' '))[..] else { return None };
        (sender != self.sender)
            .then_some((queue.parse().ok()?, Notification::ready(groups.parse().ok()?)))
    }
}

impl PgStore {
    /// Notifies every process, this one included.
    pub(super) fn announce(&self, queue: i32, notification: Notification) {
        self.on_notify(queue, notification);
        if notification.ready_groups > 0 {
            let mut pending = self.outbox.pending.lock();
            let ready = pending.entry(queue).or_default();
            *ready = ready.saturating_add(notification.ready_groups);
            self.outbox.has_pending.notify_one();
        }
    }

    /// Sends what is announced, until the store's thread ends.
    pub(super) async fn publish(&self) {
        loop {
            self.outbox.has_pending.notified().await;
            sleep(GAP).await;
            // A flush handles its own errors.
            _ = self.start_flush().await;
        }
    }

    /// The flush is a call, so a broker that closes waits for it.
    pub(super) fn start_flush(&self) -> Reply<()> {
        self.call(async |store| {
            store.flush_outbox().await;
            Ok(())
        })
    }

    pub(super) async fn flush_outbox(&self) {
        let _one_at_a_time = self.outbox.flushing.lock().await;
        let payloads = self.outbox.take_payloads();
        if payloads.is_empty() {
            return;
        }
        // A connection can have broken while it lay in the pool. After that, polls make up for it.
        for _ in 0..2 {
            let Ok(connection) = self.pool.get().await else { return };
            let notify = "SELECT pg_notify($1, payload) FROM unnest($2) payload";
            let notify = query!(notify, self.schema.name.clone(), payloads.clone());
            match connection.run_query(notify).await {
                Ok(_) => return connection.put_back(),
                Err(_) => connection.close_after_outage(),
            }
        }
    }
}
