//! The callers of this process that wait for a message or for room, and polling on their behalf.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use hashbrown::HashSet;
use tokio::sync::Notify;
use tokio::sync::futures::Notified;
use tokio::time::sleep;

use super::database::{Query, Row, TxnResult};
use super::queue::PgQueue;
use super::store::PgStore;
use crate::sys::sync::Mutex;

/// The time between two tries of a sender that waits for room.
const CAPACITY_POLL: Duration = Duration::from_millis(250);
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
    /// How many receivers and streams have found nothing, and wait.
    waiting: AtomicUsize,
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
    pub(super) fn ready(ready_groups: u32) -> Self {
        Self { ready_groups, has_more_capacity: false }
    }
}

/// What the store's tasks know of the waiters of all its queues.
#[derive(Default)]
pub(super) struct Waiters {
    receiver_began: Notify,
    has_receiver_begun: AtomicBool,
    need_capacity: Mutex<HashSet<i32>>,
    sender_began: Notify,
}

struct Waiting<'a>(&'a AtomicUsize);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

impl PgQueue {
    /// Awaits `wake_up`, and meanwhile has the store watch for messages from other processes.
    pub(super) async fn wait_for_message(&self, wake_up: impl Future<Output = ()>) {
        let waiters = &self.store.waiters;
        self.notifier.waiting.fetch_add(1, SeqCst);
        let _waiting = Waiting(&self.notifier.waiting);
        waiters.has_receiver_begun.store(true, SeqCst);
        waiters.receiver_began.notify_waiters();
        self.poll_until_drained();
        wake_up.await;
    }

    /// Has the waiters for room woken soon. Every ack frees some, and few callers wait for it, so
    /// processes do not announce it to each other.
    pub(super) fn poll_for_capacity(&self) {
        self.store.waiters.need_capacity.lock().insert(self.number);
        self.store.waiters.sender_began.notify_one();
    }

    /// Another process may ack the last message of a queue that is closed here.
    pub(super) fn poll_until_drained(&self) {
        if self.is_closed.load(SeqCst) {
            self.poll_for_capacity();
        }
    }
}

impl PgStore {
    pub(super) fn on_notify(&self, queue: i32, notification: Notification) {
        let queue = self.queues.lock().get(&queue).cloned();
        if let Some(queue) = queue {
            queue.on_notify(notification);
        }
    }

    fn awaited_queues(&self) -> Vec<Arc<PgQueue>> {
        let is_awaited = |queue: &&Arc<PgQueue>| queue.notifier.waiting.load(SeqCst) > 0;
        self.queues.lock().values().filter(is_awaited).cloned().collect()
    }

    /// Whether a receiver waits now, or has begun to since the last call.
    pub(super) fn has_had_a_waiter(&self) -> bool {
        self.waiters.has_receiver_begun.swap(false, SeqCst) || !self.awaited_queues().is_empty()
    }

    pub(super) async fn until_a_receiver_waits(&self) {
        let began = self.waiters.receiver_began.notified();
        if self.awaited_queues().is_empty() {
            began.await;
        }
    }

    /// One query for all the queues whose receivers have something to find: a ready group, or that
    /// the queue has been changed or deleted. [`wake_found`](Self::wake_found) takes its rows.
    pub(super) fn find_work_for_waiters(&self) -> Option<Query> {
        let queues = self.awaited_queues().into_iter();
        let queues = Vec::from_iter(queues.map(|queue| (queue.number, queue.version())));
        (!queues.is_empty()).then(|| {
            query_rows!(
                "SELECT number FROM unnest($1, $2, $3, $4) queue (number, known, is_paused, has_limits)
                 LEFT JOIN laneq.catalog USING (number)
                 WHERE version IS DISTINCT FROM known
                    OR (NOT is_paused AND laneq.has_ready(number, has_limits))",
                queues.iter(),
                |queue| [queue.0, queue.1.number, queue.1.is_paused, queue.1.limits.on_leases],
            )
        })
    }

    pub(super) fn wake_found(&self, queues: &[Row]) -> TxnResult<()> {
        for queue in queues {
            self.on_notify(queue.get(0)?, Notification::ready(1));
        }
        Ok(())
    }

    /// Serves [`PgQueue::poll_for_capacity`] until the store's thread ends.
    pub(super) async fn poll_for_capacity(&self) {
        loop {
            self.waiters.sender_began.notified().await;
            sleep(CAPACITY_POLL).await;
            let queues = std::mem::take(&mut *self.waiters.need_capacity.lock());
            for queue in queues {
                self.on_notify(queue, Notification { ready_groups: 0, has_more_capacity: true });
            }
        }
    }
}
