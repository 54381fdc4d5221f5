//! What inspection shows, counted afresh each time.

use laneq::{Blocked, MessageState, Stats};

use super::group::{Group, Lease};
use super::queue::Queue;
use super::{
    Answer, GroupState, HeadState, Model, Query, QueueNo, Refusal, Remembered, Seen, Snapshot,
    Time, require,
};

impl Model {
    /// A closed broker can still be inspected.
    pub(super) fn readable(&self, queue: QueueNo) -> Answer<&Queue> {
        Some(&self.queues[queue]).filter(|queue| !queue.deleted).ok_or(Refusal::QueueDeleted)
    }

    pub fn snapshot(&self, number: QueueNo) -> Answer<Snapshot> {
        let queue = self.readable(number)?;
        let named = queue.groups.iter().filter(|(_, group)| queue.is_fifo() && group.is_shown());
        Ok(Snapshot {
            stats: self.stats(number)?,
            messages: self.peek(number, None, 0, usize::MAX)?,
            groups: named.map(|(key, group)| queue.describe(&key.0, group, self.now)).collect(),
            history: self.replay(number, &Query::default()).unwrap_or_default(),
            tenants: queue.list_tenants(self.now),
        })
    }

    pub fn stats(&self, number: QueueNo) -> Answer<Stats> {
        let queue = self.readable(number)?;
        let mut stats = Stats::default();
        for group in queue.groups.values() {
            for index in 0..group.messages.len() {
                match group.state_of(index, &queue.config, self.now) {
                    MessageState::InFlight => stats.in_flight += 1,
                    MessageState::Delayed => stats.delayed += 1,
                    _ => stats.visible += 1,
                }
            }
            stats.scheduled += group.scheduled.len() as u64;
            stats.groups += u64::from(group.is_shown());
            stats.in_flight_groups += u64::from(group.messages.iter().any(|m| m.in_flight()));
            stats.held_groups += u64::from(group.hold.is_some());
            stats.paused_groups += u64::from(group.paused);
        }
        stats.oldest_age = queue.messages().map(|m| self.now - m.seen.sent_at).max();
        stats.window_keys = queue.window.len() as u64;
        stats.backlog = queue.backlog();
        stats.history = queue.history.messages().count() as u64;
        stats.history_bytes = queue.history.bytes();
        stats.history_age = queue.history.messages().map(|kept| self.now - kept.acked_at).max();
        stats.paused = queue.paused;
        stats.closed = queue.closed;
        stats.totals = queue.totals.clone();
        Ok(stats)
    }

    pub fn remembered(&self) -> Remembered {
        let acked = self.live_queues().flat_map(|(_, queue)| queue.history.messages()).count();
        let mut all = Remembered { acked, ..Remembered::default() };
        for stats in self.fact_stores.values().map(|store| store.stats(self.now)) {
            all.facts += stats.completed;
            all.claims += stats.in_progress + stats.unfinished;
        }
        all
    }

    pub fn peek(
        &self,
        queue: QueueNo,
        group: Option<&str>,
        after: u64,
        limit: usize,
    ) -> Answer<Vec<(Seen, MessageState)>> {
        let queue = self.readable(queue)?;
        require(limit > 0, "peek limit")?;
        let mut found = Vec::new();
        for key in queue.select(group)? {
            let group = &queue.groups[&key];
            for (index, message) in group.messages.iter().enumerate() {
                found.push((message.seen.clone(), group.state_of(index, &queue.config, self.now)));
            }
            let scheduled = group.scheduled.iter().map(|(_, message)| message.seen.clone());
            found.extend(scheduled.map(|seen| (seen, MessageState::Scheduled)));
        }
        found.retain(|(seen, _)| seen.sequence > after);
        found.sort_by_key(|(seen, _)| seen.sequence);
        found.truncate(limit);
        Ok(found)
    }

    pub fn group_state(&self, queue: QueueNo, name: &str) -> Answer<Option<GroupState>> {
        let queue = self.readable(queue)?;
        let group = queue.groups.get(&queue.group_key(name)?).filter(|group| group.is_shown());
        Ok(group.map(|group| queue.describe(name, group, self.now)))
    }
}

impl Queue {
    fn describe(&self, name: &str, group: &Group, now: Time) -> GroupState {
        let head = group.messages.first();
        let waiting = head.filter(|head| head.visible_at(&self.config) > now);
        let blocked = match (group.hold, waiting.map(|head| head.lease)) {
            (Some(reason), _) => Some(Blocked::Held(reason)),
            _ if group.paused => Some(Blocked::Paused),
            (_, Some(Lease::Live { .. })) => Some(Blocked::InFlight),
            (_, Some(Lease::NotYet { .. })) => Some(Blocked::Delayed),
            (_, Some(_)) => Some(Blocked::BackingOff),
            _ if self.paused => Some(Blocked::QueuePaused),
            _ => head
                .filter(|head| self.allowance(self.tenant_of(&head.seen.letter)) == 0)
                .map(|_| Blocked::TenantLimited),
        };
        let blocked_until = waiting.map(|head| head.visible_at(&self.config));
        GroupState {
            name: name.to_owned(),
            depth: group.messages.len() as u64,
            in_flight: group.messages.iter().filter(|m| m.in_flight()).count() as u64,
            blocked,
            paused: group.paused,
            head: head.map(|head| HeadState {
                id: head.seen.id,
                tenant: head.seen.letter.tenant.clone(),
                age: now - head.seen.sent_at,
                receive_count: head.seen.receive_count,
                attempts: head.seen.attempts,
                last_error: head.seen.last_error.clone(),
                lease_age: match head.lease {
                    Lease::Live { since, .. } => Some(now - since),
                    _ => None,
                },
                blocked_until: blocked_until
                    .filter(|&at| at != super::NEVER && group.hold.is_none()),
            }),
        }
    }
}
