//! What follows a commit: wake-ups, timers and log events.

use std::sync::Arc;

use hashbrown::HashMap;

use super::Entry;
use crate::rules::events::{Event, LogThrottle, Logged};
use crate::store::postgres::queue::PgQueue;
use crate::store::postgres::store::PgStore;
use crate::store::postgres::waiters::Notification;
use crate::sys::time::Time;
use crate::types::id::MessageId;

#[derive(Default)]
pub(crate) struct Effects {
    notifications: HashMap<i32, Notification>,
    /// The owners that have a new row of counters, each with its leases and changed tenants.
    counted: Vec<(i32, u64)>,
    due: Option<Time>,
    expiry: Option<Time>,
    events: Vec<(LoggedMessage, Event)>,
    full_history: Option<Arc<PgQueue>>,
    /// How many messages of each queue were past their retention.
    retention_drops: HashMap<i32, (Arc<PgQueue>, u64)>,
}

impl Effects {
    pub(crate) fn note_ready(&mut self, queue: i32) {
        self.note_many_ready(queue, 1);
    }

    pub(super) fn note_many_ready(&mut self, queue: i32, groups: u64) {
        let notification = self.notifications.entry(queue).or_default();
        notification.ready_groups = notification.ready_groups.saturating_add(groups as u32);
    }

    pub(crate) fn note_all_ready(&mut self, queue: i32) {
        self.notifications.entry(queue).or_default().ready_groups = u32::MAX;
    }

    pub(crate) fn note_capacity(&mut self, queue: i32) {
        self.notifications.entry(queue).or_default().has_more_capacity = true;
    }

    pub(super) fn note_counted(&mut self, owner: i32, weight: u64) {
        self.counted.push((owner, weight));
    }

    pub(super) fn note_due(&mut self, due: Time) {
        self.due = Some(self.due.map_or(due, |earlier| earlier.min(due)));
    }

    pub(crate) fn note_expiry(&mut self, expiry: Time) {
        self.expiry = Some(self.expiry.map_or(expiry, |earlier| earlier.min(expiry)));
    }

    pub(super) fn note_full_history(&mut self, queue: &Arc<PgQueue>) {
        self.full_history = Some(queue.clone());
    }

    pub(super) fn note_retention_drop(&mut self, queue: &Arc<PgQueue>) {
        self.retention_drops.entry(queue.number).or_insert_with(|| (queue.clone(), 0)).1 += 1;
    }

    pub(super) fn log(&mut self, queue: &Arc<PgQueue>, group: &str, entry: &Entry, event: Event) {
        let message =
            LoggedMessage { queue: queue.clone(), group: group.into(), entry: entry.clone() };
        self.events.push((message, event));
    }

    /// Keeps only the wake-ups, for a transaction that was rolled back and has released its locks.
    pub(crate) fn without_events(self) -> Self {
        Self { notifications: self.notifications, ..Self::default() }
    }

    pub(crate) fn run(self, store: &PgStore) {
        store.note_dead_rows(&self.counted);
        // On the real clock, the next poll is soon enough for what expires.
        let expiry = self.expiry.filter(|_| !store.timers.is_real());
        self.due.into_iter().chain(expiry).for_each(|due| store.timers.schedule_maintenance(due));
        self.notifications
            .into_iter()
            .for_each(|(queue, notification)| store.announce(queue, notification));
        if let Some(queue) = self.full_history {
            queue.log.warn_history_full(&queue.name, store.timers.now());
        }
        for (queue, messages) in self.retention_drops.into_values() {
            queue.log.warn_retention(&queue.name, messages, store.timers.now());
        }
        self.events.into_iter().for_each(|(message, event)| message.log_event(event));
    }
}

struct LoggedMessage {
    queue: Arc<PgQueue>,
    group: Box<str>,
    entry: Entry,
}

impl Logged for LoggedMessage {
    fn queue(&self) -> &str {
        &self.queue.name
    }

    fn log(&self) -> (&LogThrottle, Time) {
        (&self.queue.log, self.queue.store.timers.now())
    }

    fn dead_letter_queue(&self) -> Option<Arc<str>> {
        self.queue.version().rules.dead_letter_queue()
    }

    fn id(&self) -> MessageId {
        self.queue.id_of(&self.entry)
    }

    fn group(&self) -> &str {
        &self.group
    }

    fn receive_count(&self) -> u32 {
        self.entry.lease.receive_count()
    }

    fn last_error(&self) -> Option<String> {
        self.entry.last_error()
    }
}
