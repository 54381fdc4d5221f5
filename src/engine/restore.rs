//! Filling a new engine with what a store has kept.
//!
//! No rule runs until [`Engine::start`], so every queue can be filled before any of them moves a
//! dead letter into another.

use std::sync::Arc;

use super::lane::{Core, Lane};
use super::{Engine, PAUSED, Pacer, Payload};
use crate::atomic::LeaseState;
use crate::kinds::QueueKind;
use crate::rules::fingerprint::Fingerprint;
use crate::rules::history::Summary;
use crate::rules::message::{DeliveryState, MessageHeader, Stored};
use crate::rules::window::Key;
use crate::sys::sync::Ordering::Relaxed;
use crate::sys::time::{Millis, Time};
use crate::types::id::MessageId;

/// The restored groups of a queue, in order.
pub(crate) struct RestoredLanes<P: Payload>(Vec<Arc<Lane<P>>>);

impl<P: Payload> Engine<P> {
    /// A group's messages must come in order. The limits do not apply: they were admitted once.
    pub(crate) fn restore_message(
        self: &Arc<Self>,
        header: MessageHeader<'_>,
        payload: P,
        weight: u32,
        delivery_state: DeliveryState,
        now: Time,
    ) {
        let hold = delivery_state.hold;
        let mut node = Stored::with_state(header.sent_at, weight, delivery_state, payload);
        node.sequence = header.sequence;
        let word = node.lease.load();
        if word.state() == LeaseState::Waiting && !node.was_received() && !node.is_scheduled() {
            self.rules.note_delay(Millis::rounded_up(word.time().since(header.sent_at)));
        }
        // On a standard queue, the receipt of a receive that a power cut lost can still lease it.
        let touched = node.was_received() || self.kind() == QueueKind::Standard;
        // With no limit, an open budget denies nothing.
        let _ = self.admission.backlog.take(weight.into(), u64::MAX);
        self.add_to_tenant(self.rules.tenant_of(&node.payload, header.group), weight);
        self.recovered.fetch_add(1);
        self.count_arrival(&node, now);
        let lane = self.restore_lane(header.lane.map(Fingerprint::from), header.group);
        if let Some(sender) = lane.core.lock_senders() {
            sender.add_weight(weight.into());
        }
        lane.with_core(|core| core.backlog.restore(node.shareable(), touched, hold));
    }

    pub(crate) fn restore_acked(&self, sequence: u64, summary: Summary, id: Option<MessageId>) {
        self.history.lock().insert(sequence, summary, id, None);
    }

    pub(crate) fn restore_paused_group(self: &Arc<Self>, group: &str) {
        self.restore_lane(None, group).with_core(|core| core.backlog.paused = true);
    }

    pub(crate) fn restore_paused_queue(&self) {
        self.status.fetch_or(PAUSED, Relaxed);
    }

    /// The keys must be in the order in which they were accepted.
    pub(crate) fn restore_keys(&self, keys: impl ExactSizeIterator<Item = Key>) {
        // With no limit, an open budget denies nothing.
        let _ = self.admission.keys.take(keys.len() as u64, u64::MAX);
        self.window.restore(keys);
        self.limit_former_keys();
    }

    fn restore_lane(self: &Arc<Self>, key: Option<Fingerprint>, group: &str) -> Arc<Lane<P>> {
        let key = key.unwrap_or_else(|| self.secret.fingerprint(group.as_bytes()));
        self.directory.part(key).update(key, |existing, created| {
            existing.unwrap_or_else(|| created.insert(Lane::new(self, key, group))).clone()
        })
    }

    /// Gives the restored groups their places: in the [`serving_order`](Self::serving_order) of a
    /// clean close, and otherwise the one with the oldest head first. Every queue does so before
    /// any starts, or a dead letter made at the start would be served ahead of them.
    pub(crate) fn restore_order(&self, order: impl Iterator<Item = u64>) -> RestoredLanes<P> {
        let mut places = Vec::from_iter(order.zip(0u32..));
        places.sort_unstable();
        let place_of = |head: u64| {
            let found = places.binary_search_by_key(&head, |&(head, _)| head);
            found.map_or(u32::MAX, |index| places[index].1)
        };
        let mut lanes = Vec::new();
        self.directory.for_each(|lane| {
            let head = lane.with_core(|core| core.backlog.head().map_or(0, |head| head.sequence));
            lanes.push(((place_of(head), head), lane.clone()));
        });
        lanes.sort_unstable_by_key(|&(place, _)| place);
        self.first_rank.store(lanes.len() as u32);
        let (is_standard, now) = (self.kind() == QueueKind::Standard, self.now());
        for (rank, (_, lane)) in lanes.iter().enumerate() {
            lane.with_core(|core| {
                let Some(head) = core.backlog.head() else { return };
                let word = head.lease.load();
                core.rank = if head.was_received() { rank as u32 } else { 0 };
                let has_expired =
                    word.state() == LeaseState::Expired || (word.is_leased() && word.time() <= now);
                // The lane's first pass withdraws the entry if the lane is not ready.
                core.backlog.take_tenant_change();
                self.ready.offer(lane, core, is_standard && has_expired);
            });
        }
        RestoredLanes(lanes.into_iter().map(|(_, lane)| lane).collect())
    }

    /// Sets the restored groups going.
    pub(crate) fn start(&self, restored: RestoredLanes<P>) {
        for lane in restored.0 {
            lane.with_lane_no_catch_up(|guard| guard.catch_up());
        }
        self.arm_timer(self.window_due());
        self.trim_history(self.now(), &mut Pacer::none());
    }

    /// The sequence number of each group's head: the ready groups as they would be served, then
    /// the others as they were received. It empties the ready queue, so the broker must be closed.
    pub(crate) fn serving_order(&self) -> Vec<u64> {
        let head = |core: &mut Core<P>| Some((core.rank, core.backlog.head()?.sequence));
        let ready = self.ready.take_live().filter_map(|lane| lane.with_core(head));
        let (mut order, mut others) = (Vec::from_iter(ready), Vec::new());
        self.directory.for_each(|lane| {
            if !lane.generation.is_queued() {
                others.extend(lane.with_core(head));
            }
        });
        others.sort_unstable();
        order.append(&mut others);
        order.into_iter().map(|(_, sequence)| sequence).collect()
    }
}
