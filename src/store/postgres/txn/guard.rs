//! One locked group. It runs the rules, and records what they do in the transaction's changes.

use std::mem::take;
use std::sync::Arc;

use super::changes::{Acked, Changes};
use super::entry::{Entry, Metadata, position_of};
use super::lane::{Lane, LaneId, Size};
use super::{Opened, Txn};
use crate::error::{Error, Result};
use crate::kinds::HoldReason;
use crate::rules::backlog::{Head, Observer};
use crate::rules::counters::{Counter, Tally, Watermark};
use crate::rules::events::Event;
use crate::rules::message::Stored;
use crate::rules::settings::Rules;
use crate::store::postgres::counters::TenantSize;
use crate::store::postgres::database::TxnResult;
use crate::store::postgres::queue::PgQueue;
use crate::sys::time::{Millis, Time};
use crate::types::id::MessageId;
use crate::types::receipt::Receipt;

pub(crate) struct LaneGuard<'a> {
    pub(crate) id: LaneId,
    pub(crate) lane: &'a mut Lane,
    pub(crate) now: Time,
    pub(crate) changes: &'a mut Changes,
    queue: &'a Opened,
}

impl Txn<'_> {
    /// The group must be locked.
    pub(crate) fn guard_of(&mut self, id: LaneId) -> TxnResult<LaneGuard<'_>> {
        self.queue(id.queue)?;
        self.require([id])?;
        Ok(self.guard_of_locked(id)?)
    }

    pub(super) fn guard_of_locked(&mut self, id: LaneId) -> Result<LaneGuard<'_>> {
        let locked = self.queues.get(&id.queue).zip(self.lanes.get_mut(&id));
        let (queue, lane) = locked.ok_or_else(|| Error::impossible("a locked group is missing"))?;
        Ok(LaneGuard { id, lane, now: self.now, changes: &mut self.changes, queue })
    }
}

impl<'a> LaneGuard<'a> {
    pub(crate) fn queue(&self) -> &'a Arc<PgQueue> {
        &self.queue.handle
    }

    /// Whether any tenant of the queue has a `max_in_flight` or a `rate`.
    pub(crate) fn limits_leases(&self) -> bool {
        self.queue.version.limits.on_leases
    }

    pub(crate) fn rules(&self) -> &'a Rules {
        &self.queue.version.rules
    }

    pub(crate) fn id_of(&self, entry: &Stored<Metadata>) -> MessageId {
        self.queue().id_of(entry)
    }

    /// Applies the rules to the messages that have been read.
    pub(crate) fn advance(&mut self) -> Head {
        let (rules, now) = (self.rules(), self.now);
        self.lane.head = loop {
            let (backlog, mut accounting) = self.split();
            match backlog.advance(rules, now, &mut accounting) {
                Head::Unfinished => {}
                // The backlog reports a message behind the head only once, so it is noted here.
                head @ Head::Expired(sequence) => {
                    let is_head = backlog.head().is_some_and(|head| head.sequence == sequence);
                    self.lane.expired.insert(sequence);
                    if is_head {
                        break head;
                    }
                }
                head => break head,
            }
        };
        self.lane.joins_at_back |= self.lane.stored.ready
            && match self.lane.head {
                Head::Ready | Head::Expired(_) => false,
                Head::Empty => self.lane.unread == 0,
                _ => true,
            };
        self.lane.head
    }

    pub(crate) fn requeue_at_back(&mut self) {
        self.lane.joins_at_back = true;
    }

    pub(crate) fn hold(&mut self, reason: HoldReason) {
        self.lane.backlog.hold = Some(reason);
        if let Some(head) = self.lane.backlog.head().cloned() {
            self.log(&head, Event::Held(reason));
        }
    }

    pub(crate) fn release_hold(&mut self) -> bool {
        let (backlog, mut accounting) = self.split();
        backlog.release_hold(&mut accounting)
    }

    pub(crate) fn retry_now(&mut self) -> bool {
        let (rules, now) = (self.rules(), self.now);
        let (backlog, mut accounting) = self.split();
        backlog.retry_now(rules, now, &mut accounting)
    }

    pub(crate) fn revoke_leases(&mut self) -> u64 {
        let (backlog, mut accounting) = self.split();
        backlog.revoke_leases(&mut accounting)
    }

    /// Takes a message from anywhere in the group, or from its schedule. `entry` must be
    /// [current](Lane::current).
    pub(crate) fn remove(&mut self, entry: &Entry, how: Counter) {
        entry.lease.remove();
        let is_read = self.lane.backlog.find(entry.sequence).is_some();
        let (backlog, mut accounting) = self.split();
        accounting.removed(entry, how);
        if is_read && how != Counter::Acked {
            backlog.unlink(entry, &mut accounting);
        } else if !is_read && !entry.is_scheduled() {
            self.lane.unread = self.lane.unread.saturating_sub(1);
        }
    }

    /// Takes a message off the schedule. It stays counted, because it is about to join the group.
    pub(super) fn unschedule(&mut self, entry: &Entry) {
        self.lane.size.subtract(entry);
        self.changes.delete((self.id, position_of(entry)));
    }

    /// Takes out every message, read or not, and returns how many. The caller deletes their rows,
    /// and counts them off their tenants.
    pub(crate) fn purge(&mut self) -> u64 {
        let (backlog, mut accounting) = self.split();
        backlog.take_through(u64::MAX, &mut accounting);
        let Size { depth, scheduled, weight, .. } = &mut self.lane.size;
        let (count, weight) = (take(depth) + take(scheduled), take(weight));
        (self.lane.unread, self.lane.deadline) = (0, Time::NEVER);
        self.changes.count_removal(self.id.queue, Counter::Purged, count, weight);
        count
    }

    pub(crate) fn count(&mut self, counter: Counter) {
        self.changes.counts.add(self.id.queue, counter, 1);
    }

    /// Times an ack of the receive that `receipt` names.
    pub(crate) fn time_handling(&mut self, receipt: &Receipt) {
        let micros = self.now.micros_since(receipt.received_at);
        self.changes.counts.tally(self.id.queue).time_handling(micros);
    }

    pub(crate) fn log(&mut self, entry: &Entry, event: Event) {
        self.split().1.log(entry, event);
    }

    fn split(&mut self) -> (&mut crate::rules::backlog::Backlog<Metadata>, Accounting<'_>) {
        let Self { id, lane: Lane { backlog, size, .. }, now, changes, queue } = self;
        (backlog, Accounting { id: *id, size, now: *now, changes, queue })
    }
}

struct Accounting<'a> {
    id: LaneId,
    size: &'a mut Size,
    now: Time,
    changes: &'a mut Changes,
    queue: &'a Opened,
}

impl Accounting<'_> {
    fn removed(&mut self, entry: &Entry, how: Counter) {
        let weight = u64::from(entry.weight);
        self.size.subtract(entry);
        self.changes.count_removal(self.id.queue, how, 1, weight);
        let rules = &self.queue.version.rules;
        let tenant = rules.tenant_of(&entry.payload, &self.size.name);
        self.changes.counts.add_to_tenant(
            self.id.queue,
            tenant,
            -TenantSize::of_messages(1, weight),
        );

        let (message, history) = ((self.id, position_of(entry)), rules.history.load());
        if how == Counter::Acked && history != Millis::ZERO {
            let label = self.queue.handle.fingerprint(&self.size.name);
            let expires_at = self.now.after(history);
            self.changes.add_to_history(Acked { message, label, weight, expires_at });
        } else {
            self.changes.delete(message);
        }
    }

    fn log(&mut self, entry: &Entry, event: Event) {
        self.changes.effects.log(&self.queue.handle, &self.size.name, entry, event);
    }
}

impl Observer<Metadata> for Accounting<'_> {
    /// The whole row is compared at the commit.
    fn changed(&mut self, _: &Entry, _: Option<HoldReason>) {}

    fn lease_expired(&mut self, entry: &Entry) {
        self.changes.counts.tally(self.id.queue).count_expiry(entry.lease.load().time());
        self.log(entry, Event::LeaseExpired);
    }

    fn expired(&mut self, entry: &Entry, how: Counter) {
        self.removed(entry, how);
        if how == Counter::ExpiredByRetention {
            let Changes { counts, effects, .. } = self.changes;
            counts.tally(self.id.queue).raise(Watermark::LastRetentionDrop, self.now.micros());
            effects.note_retention_drop(&self.queue.handle);
        }
    }

    fn discard(&mut self, _: Entry) {}
}
