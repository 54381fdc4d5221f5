//! What follows a commit: wake-ups, timers and log events.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Entry;
use crate::rules::events::{Event, Log, Logged};
use crate::store::postgres::queue::SharedQueue;
use crate::store::postgres::signals::News;
use crate::store::postgres::store::Store;
use crate::sys::time::Time;
use crate::types::id::MessageId;

#[derive(Default)]
pub(crate) struct Effects {
    news: BTreeMap<i32, News>,
    due: Option<Time>,
    expiry: Option<Time>,
    events: Vec<(Subject, Event)>,
    full_history: Option<Arc<SharedQueue>>,
    /// How many messages of each queue were past their retention.
    retention_drops: BTreeMap<i32, (Arc<SharedQueue>, u64)>,
}

impl Effects {
    pub(crate) fn note_ready(&mut self, queue: i32) {
        let news = self.news.entry(queue).or_default();
        news.ready_groups = news.ready_groups.saturating_add(1);
    }

    pub(crate) fn note_all_ready(&mut self, queue: i32) {
        self.news.entry(queue).or_default().ready_groups = u32::MAX;
    }

    pub(crate) fn note_room(&mut self, queue: i32) {
        self.news.entry(queue).or_default().has_more_room = true;
    }

    pub(super) fn note_due(&mut self, due: Time) {
        self.due = Some(self.due.map_or(due, |earlier| earlier.min(due)));
    }

    pub(crate) fn note_expiry(&mut self, expiry: Time) {
        self.expiry = Some(self.expiry.map_or(expiry, |earlier| earlier.min(expiry)));
    }

    pub(super) fn note_full_history(&mut self, queue: &Arc<SharedQueue>) {
        self.full_history = Some(queue.clone());
    }

    pub(super) fn note_retention_drop(&mut self, queue: &Arc<SharedQueue>) {
        self.retention_drops.entry(queue.number).or_insert_with(|| (queue.clone(), 0)).1 += 1;
    }

    pub(super) fn log(
        &mut self,
        queue: &Arc<SharedQueue>,
        group: &str,
        entry: &Entry,
        event: Event,
    ) {
        let subject = Subject { queue: queue.clone(), group: group.into(), entry: entry.clone() };
        self.events.push((subject, event));
    }

    /// For a transaction that was rolled back, which has only let go of its locks.
    pub(crate) fn without_events(self) -> Self {
        Self { news: self.news, ..Self::default() }
    }

    pub(crate) fn run(self, store: &Store) {
        // On the real clock, the next poll is soon enough for what expires.
        let expiry = self.expiry.filter(|_| !store.timers.is_real());
        self.due.into_iter().chain(expiry).for_each(|due| store.timers.expect_chores(due));
        self.news.into_iter().for_each(|(queue, news)| store.announce(queue, news));
        self.full_history
            .inspect(|queue| queue.log.warn_history_full(&queue.name, store.timers.now()));
        for (queue, messages) in self.retention_drops.into_values() {
            queue.log.warn_retention(&queue.name, messages, store.timers.now());
        }
        self.events.into_iter().for_each(|(message, event)| message.log_event(event));
    }
}

struct Subject {
    queue: Arc<SharedQueue>,
    group: Box<str>,
    entry: Entry,
}

impl Logged for Subject {
    fn queue(&self) -> &str {
        &self.queue.name
    }

    fn log(&self) -> (&Log, Time) {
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
