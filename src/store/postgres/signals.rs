//! Waking those who wait: in this process directly, and in the others by `NOTIFY`.
//!
//! A transaction that notifies holds a lock of the whole database until it has committed, so the
//! transactions on queues never notify. Each process sends its notifications afterwards, in
//! batches.

use std::future::poll_fn;
use std::time::Duration;

use futures_lite::FutureExt;
use hashbrown::HashMap;
use tokio::sync::Notify;
use tokio::sync::futures::Notified;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_postgres::{AsyncMessage, Client, Error};

use super::store::PgStore;
use crate::error::Result;
use crate::sys::sync::Mutex;

/// A notification wakes every process, so it is delayed this long in case a local receive takes the
/// messages first.
const GAP: Duration = Duration::from_millis(2);
/// The least time between notifications of capacity. Every ack frees some, and few callers wait for
/// it.
const CAPACITY_GAP: Duration = Duration::from_millis(250);
const RECONNECT_DELAY: Duration = Duration::from_millis(500);
/// A receiver that finds a message wakes the next, so more than this need not be woken at once.
const MOST_WOKEN: u32 = 64;

/// The waiters of one queue. Each registers first, then checks the queue, and only then waits.
#[derive(Default)]
pub(super) struct Notifier {
    /// A receiver that is dropped passes its wake-up on.
    receivers: Notify,
    /// A stream may never be polled again, so it cannot be the only one to be woken.
    streams: Notify,
    /// Senders that wait for room, and callers that wait for the queue to drain.
    senders: Notify,
}

impl Notifier {
    pub(super) fn for_message(&self, is_dependable: bool) -> Notified<'_> {
        if is_dependable { self.receivers.notified() } else { self.streams.notified() }
    }

    pub(super) fn for_capacity(&self) -> Notified<'_> {
        self.senders.notified()
    }

    pub(super) fn wake_receivers(&self, ready_groups: u32) {
        (0..ready_groups.min(MOST_WOKEN)).for_each(|_| self.receivers.notify_one());
        if ready_groups > 0 {
            self.streams.notify_waiters();
        }
    }

    pub(super) fn wake_senders(&self) {
        self.senders.notify_waiters();
    }

    pub(super) fn wake_all(&self) {
        [&self.receivers, &self.streams, &self.senders]
            .into_iter()
            .for_each(Notify::notify_waiters);
    }
}

/// What has happened to a queue that somebody may wait for.
#[derive(Clone, Copy, Default)]
pub(super) struct Notification {
    pub(super) ready_groups: u32,
    pub(super) has_more_capacity: bool,
}

impl Notification {
    /// Makes waiters of every kind check the queue again.
    pub(super) const ANYTHING: Self = Self { ready_groups: 1, has_more_capacity: true };

    fn parse(payload: &str) -> Option<(i32, Self)> {
        let [queue, ready, room] = Vec::from_iter(payload.split(' '))[..] else { return None };
        let notification =
            Self { ready_groups: ready.parse().ok()?, has_more_capacity: room.parse().ok()? };
        Some((queue.parse().ok()?, notification))
    }
}

/// The notifications that have yet to be sent to the other processes, by queue.
#[derive(Default)]
pub(super) struct Outbox {
    pending: Mutex<HashMap<i32, Notification>>,
    has_pending: Notify,
}

impl Outbox {
    pub(super) fn wake(&self) {
        self.has_pending.notify_one();
    }

    /// Cancels the notification of that many ready groups, which a local receive is about to take.
    pub(super) fn withdraw(&self, queue: i32, groups: u32) {
        if let Some(notification) = self.pending.lock().get_mut(&queue) {
            notification.ready_groups = notification.ready_groups.saturating_sub(groups);
        }
    }

    /// The payloads to send now.
    fn take(&self, includes_capacity: bool) -> Vec<String> {
        let mut all = self.pending.lock();
        all.retain(|_, notification| {
            notification.ready_groups > 0 || notification.has_more_capacity
        });
        let due =
            all.extract_if(|_, notification| notification.ready_groups > 0 || includes_capacity);
        due.map(|(queue, notification)| {
            format!("{queue} {} {}", notification.ready_groups, notification.has_more_capacity)
        })
        .collect()
    }
}

impl PgStore {
    /// Notifies every process, this one included.
    pub(super) fn announce(&self, queue: i32, notification: Notification) {
        self.on_notify(queue, notification);
        let mut outbox = self.outbox.pending.lock();
        let all = outbox.entry(queue).or_default();
        all.ready_groups = all.ready_groups.saturating_add(notification.ready_groups);
        all.has_more_capacity |= notification.has_more_capacity;
        self.outbox.wake();
    }

    fn on_notify(&self, queue: i32, notification: Notification) {
        let queue = self.queues.lock().get(&queue).cloned();
        if let Some(queue) = queue {
            queue.on_notify(notification);
        }
    }

    /// Wakes waiters of every queue, in case a notification was missed.
    pub(super) fn poll_queues(&self) {
        self.known_queues().iter().for_each(|queue| queue.on_notify(Notification::ANYTHING));
    }
}

/// Keeps one connection, to listen and to notify, until the broker is closed.
pub(super) async fn listen(store: &PgStore) {
    while !store.is_closed() {
        if let Err(cause) = listen_once(store).await {
            tracing::debug!(target: "laneq", %cause, "wake-ups are polled for until this is over");
            sleep(RECONNECT_DELAY).await;
        }
    }
}

async fn listen_once(store: &PgStore) -> Result<(), Error> {
    let (client, mut connection) = store.address.config.connect(store.address.tls.clone()).await?;
    let own_process = std::cell::Cell::new(0);
    let receive = async {
        while let Some(message) = poll_fn(|cx| connection.poll_message(cx)).await {
            if let AsyncMessage::Notification(message) = message?
                && message.process_id() != own_process.get()
                && let Some((queue, notification)) = Notification::parse(message.payload())
            {
                store.on_notify(queue, notification);
            }
        }
        Ok(())
    };
    let send = async {
        let channel = &store.schema.name;
        client
            .batch_execute(&format!("SET synchronous_commit = off; LISTEN \"{channel}\""))
            .await?;
        own_process.set(client.query_one("SELECT pg_backend_pid()", &[]).await?.try_get(0)?);
        store.poll_queues();
        publish(store, &client).await
    };
    receive.or(send).await
}

async fn publish(store: &PgStore, client: &Client) -> Result<(), Error> {
    let notify =
        client.prepare("SELECT pg_notify($1, payload) FROM unnest($2::text[]) payload").await?;
    let (outbox, mut capacity_is_due) = (&store.outbox, Instant::now());
    loop {
        if outbox.pending.lock().is_empty() {
            outbox.has_pending.notified().await;
        } else {
            outbox.has_pending.notified().or(sleep_until(capacity_is_due)).await;
        }
        sleep(GAP).await;
        let is_last = store.is_closed();
        let includes_capacity = is_last || capacity_is_due <= Instant::now();
        let payloads = outbox.take(includes_capacity);
        if !payloads.is_empty() {
            client.execute(&notify, &[&store.schema.name, &payloads]).await?;
        }
        if is_last {
            return Ok(());
        }
        if includes_capacity {
            capacity_is_due = Instant::now() + CAPACITY_GAP;
        }
    }
}
