//! Waking the receivers of other processes, by `NOTIFY` and `LISTEN`.
//!
//! A transaction that notifies holds a lock of the whole database until it has committed, so the
//! transactions on queues never notify. Each process sends its notifications afterwards, in
//! batches. A notification wakes every session that listens, so a process listens only while it has
//! receivers that wait.

use std::time::Duration;

use futures_lite::FutureExt;
use hashbrown::HashMap;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::database::Session;
use super::store::PgStore;
use super::txn::Txn;
use super::waiters::Notification;
use crate::error::{Error, Result};
use crate::sys::sync::Mutex;

/// A notification is delayed this long, in case a local receive takes the messages first.
const GAP: Duration = Duration::from_millis(2);
/// The time between two checks for messages, while the process cannot listen.
const MESSAGE_POLL: Duration = Duration::from_millis(333);
/// A process stops listening once no receiver has waited for this long.
const LISTEN_LINGER: Duration = Duration::from_secs(1);
/// The listener tests its connection after this many of those periods.
const PING_EVERY: u32 = 10;
/// This is longer than the pool's own pause, so that calls get a connection that comes free.
const RECONNECT_DELAY: Duration = Duration::from_secs(5);
/// The connection is closed once it has not listened for this long.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);

/// The ready groups that have yet to be announced to the other processes, by queue.
pub(super) struct Outbox {
    pending: Mutex<HashMap<i32, u32>>,
    has_pending: Notify,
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

    fn parse(&self, payload: &str) -> Option<(i32, Notification)> {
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
            // A call is waited for when the broker closes.
            let flush = self.call(async |store| {
                store.flush_outbox().await;
                Ok(())
            });
            _ = flush.await;
        }
    }

    pub(super) async fn flush_outbox(&self) {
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

    /// Wakes receivers for what other processes do, until the store's thread ends. Where it cannot
    /// listen, it polls.
    pub(super) async fn listen(&self) {
        loop {
            self.until_a_receiver_waits().await;
            let mut session = self.connect_listener().or(self.poll_for_waiters()).await;
            let starved = async {
                self.pool.starved().await;
                Err(Error::unavailable("calls need the connection"))
            };
            let listened = self.listen_on(&mut session).or(starved).await;
            drop(session);
            if let Err(cause) = listened {
                tracing::debug!(target: "laneq", %cause, "wake-ups are polled for until this is over");
                sleep(RECONNECT_DELAY).or(self.poll_for_waiters()).await;
            }
        }
    }

    /// Never returns.
    async fn poll_for_waiters<T>(&self) -> T {
        let poll = async |txn: &mut Txn<'_>| {
            let [found] = txn.exchange([self.find_work_for_waiters()]).await?;
            self.wake_found(&found)
        };
        loop {
            sleep(MESSAGE_POLL).await;
            self.until_a_receiver_waits().await;
            // The maintenance round logs an outage.
            _ = self.try_transaction(&[], &poll).await;
        }
    }

    /// A pooler would deliver notifications to whichever client had the session, and nothing tells
    /// one in session mode from one in transaction mode. So only a URL given for it is trusted.
    async fn connect_listener(&self) -> Session {
        loop {
            let direct = (!self.pool.is_behind_pooler()).then_some(&self.pool.address);
            if let Some(address) = self.listen_address.as_ref().or(direct) {
                match address.connect().await {
                    Ok(session) if session.is_pooled && self.listen_address.is_none() => {}
                    Ok(session) => return session,
                    Err(refusal) => {
                        let cause = refusal.error;
                        tracing::debug!(target: "laneq", %cause, "wake-ups are polled for");
                    }
                }
            }
            sleep(RECONNECT_DELAY).await;
            self.until_a_receiver_waits().await;
        }
    }

    async fn listen_on(&self, session: &mut Session) -> Result<()> {
        let listen = format!("LISTEN \"{}\"", self.schema.name);
        loop {
            session.run_script(&listen).await?;
            // A receiver may have missed a message while nothing listened.
            self.known_queues().iter().for_each(|queue| queue.on_notify(Notification::ready(1)));
            for period in 1_u32.. {
                self.forward_notifications(session).await?;
                if !self.has_had_a_waiter() {
                    break;
                } else if period % PING_EVERY == 0 {
                    session.run_script("").await?;
                }
            }
            session.run_script("UNLISTEN *").await?;
            if timeout(IDLE_TIMEOUT, self.until_a_receiver_waits()).await.is_err() {
                return Ok(());
            }
        }
    }

    async fn forward_notifications(&self, session: &mut Session) -> Result<()> {
        let end = Instant::now() + LISTEN_LINGER;
        while let Ok(payload) = timeout_at(end, session.notifications.recv()).await {
            let payload = payload.ok_or_else(|| Error::unavailable("the connection has closed"))?;
            if let Some((queue, notification)) = self.outbox.parse(&payload) {
                self.on_notify(queue, notification);
            }
        }
        Ok(())
    }
}
