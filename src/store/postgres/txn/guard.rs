//! One locked group. It runs the rules, and records what they do in the transaction's changes.

use std::sync::Arc;

use super::changes::{Acked, Changes};
use super::entry::{Entry, Origin};
use super::lane::{Lane, LaneId, Size};
use super::{Opened, Txn};
use crate::error::Error;
use crate::kinds::HoldReason;
use crate::rules::backlog::{Head, Observer};
use crate::rules::counters::{Counter, Tally, Watermark};
use crate::rules::events::Event;
use crate::rules::message::Stored;
use crate::rules::settings::Rules;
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
        let locked = self.queues.get(&id.queue).zip(self.lanes.get_mut(&id));
        let (queue, lane) = locked.ok_or_else(|| Error::impossible("a locked group is missing"))?;
        Ok(LaneGuard { id, lane, now: self.now, changes: &mut self.changes, queue })
    }
}

impl<'a> LaneGuard<'a> {
    pub(crate) fn queue(&self) -> &'a Arc<PgQueue> {
        &self.queue.handle
    }

    pub(crate) fn rules(&self) -> &'a Rules {
        &self.queue.version.rules
    }

    pub(crate) fn id_of(&self, entry: &Stored<Origin>) -> MessageId {
        self.queue().id_of(entry)
    }

    /// Applies the rules to the messages that have been read.
    pub(crate) fn advance(&mut self) -> Head {
        let (rules, now) = (self.rules(), self.now);
        self.lane.head = loop {
            let (backlog, mut accounting) = self.split();
            match backlog.advance(rules, now, &mut accounting) {
                Head::Unfinished => {}
                head => break head,
            }
        };
        self.lane.joins_at_back |= self.lane.stored.ready && self.lane.head != Head::Ready;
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

    pub(crate) fn revoke_leases(&mut self) -> u64 {
        let (backlog, mut accounting) = self.split();
        backlog.revoke_leases(&mut accounting)
    }

    /// Takes a message out of the group, unless an ack has already.
    pub(crate) fn remove(&mut self, entry: &Entry, how: Counter) {
        entry.lease.remove();
        self.split().1.removed(entry, how);
    }

    /// Takes out every message, read or not, and returns how many. The caller deletes their rows.
    pub(crate) fn purge(&mut self) -> u64 {
        let (backlog, mut accounting) = self.split();
        backlog.take_through(u64::MAX, &mut accounting);
        let Size { depth, weight, .. } = &mut self.lane.size;
        let (depth, weight) = (std::mem::take(depth), std::mem::take(weight));
        self.lane.unread = 0;
        self.changes.count_removal(self.id.queue, Counter::Purged, depth, weight);
        depth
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

    fn split(&mut self) -> (&mut crate::rules::backlog::Backlog<Origin>, Accounting<'_>) {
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
        self.size.depth = self.size.depth.saturating_sub(1);
        self.size.weight = self.size.weight.saturating_sub(weight);
        self.changes.count_removal(self.id.queue, how, 1, weight);

        let (message, history) =
            ((self.id, entry.sequence), self.queue.version.rules.history.load());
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

impl Observer<Origin> for Accounting<'_> {
    /// The whole row is compared at the commit.
    fn changed(&mut self, _: &Entry, _: Option<HoldReason>) {}

    fn lease_expired(&mut self, entry: &Entry) {
        self.changes.counts.tally(self.id.queue).count_expiry(entry.lease.load().time());
        self.log(entry, Event::LeaseExpired);
    }

    fn expired(&mut self, entry: &Entry, how: Counter) {
        self.removed(entry, how);
        self.changes
            .counts
            .tally(self.id.queue)
            .raise(Watermark::LastRetentionDrop, self.now.micros());
        self.changes.effects.note_retention_drop(&self.queue.handle);
    }

    fn discard(&mut self, _: Entry) {}
}
