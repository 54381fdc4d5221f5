//! How a store hears of each change, in the order in which the changes happen.
//!
//! A message is recorded before its lane can see it, and from then on only by the lane's owner.
//! So no record of a group can overtake an earlier one, and no lock covers more than one group.

use super::lane::Lane;
use super::{CLOSED, Engine, Payload};
use crate::atomic::LeaseState;
use crate::error::{Error, Result};
use crate::kinds::{HoldReason, QueueKind};
use crate::rules::fingerprint::Fingerprint;
use crate::rules::history::Summary;
use crate::rules::message::{DeliveryState, MessageHeader, Stored};
use crate::rules::tenant::SavedTenant;
use crate::rules::window::Key;
use crate::sys::sync::Ordering::Relaxed;
use crate::sys::time::Time;
use crate::types::config::QueueConfig;

/// A recorder is called with locks held, so it never waits for a disk, and never calls the engine.
pub(crate) trait Recorder<P>: Send + Sync {
    /// Rises with each opening of the store, and keeps this run's numbers apart from the others'.
    fn epoch(&self) -> u32;

    /// Records a new message. The recorder may take the body out of `payload`, to keep it
    /// elsewhere.
    fn added(
        &self,
        header: MessageHeader<'_>,
        payload: &mut P,
        delivery_state: &DeliveryState,
        key: Option<Key>,
    );
    fn received(&self, sequence: u64, delivery_state: &DeliveryState);
    fn changed(&self, sequence: u64, delivery_state: &DeliveryState);
    /// Records that a message has left. If it has `moved`, a copy lives on in another lane.
    fn removed(&self, sequence: u64, payload: &P, moved: bool);
    /// Is called in place of `removed` for an acked message that the store must keep for replay.
    fn added_to_history(&self, header: MessageHeader<'_>, payload: &P, summary: Summary);
    fn removed_from_history(&self, sequence: u64);
    fn group_paused(&self, group: &str, paused: bool);
    fn tenant_configured(&self, name: &str, tenant: &SavedTenant);
    /// Only the tenant's rate log has changed, which need be no more durable than a receive.
    fn tenant_served(&self, name: &str, tenant: &SavedTenant);
    fn configured(&self, config: &QueueConfig, paused: bool, now: Time);
    /// The keys of the sends up to this sequence number no longer count.
    fn keys_forgotten(&self, through: u64);
    /// Reports that `count` keys have left the window, for whatever reason.
    fn keys_freed(&self, count: u64);
    /// The messages up to a sequence number, of one group or of all, are gone whether or not their
    /// removals follow. With `deletes` the queue is too. Returns a number for `purge_ended`.
    fn purge_began(&self, through: u64, group: Option<&str>, deletes: bool) -> u64;
    /// All the removals of that purge have been recorded.
    fn purge_ended(&self, number: u64);

    /// Refuses a send of `bytes` that the store has no room for. It `replaces` a message if it is
    /// part of a transaction that acks one.
    fn check_room(&self, bytes: u64, replaces: bool) -> Result<()>;

    /// Gives a store that is behind a moment to catch up. This alone is called with no lock held.
    fn catch_up(&self);

    /// A crash keeps or loses together all that the whole store records until the matching `end`.
    fn begin(&self);
    fn end(&self);

    /// Why the store takes no more changes.
    fn closed_error(&self) -> Error;
}

/// Until this guard is dropped, a crash keeps or loses all changes together. Nothing is committed
/// meanwhile, so it must never be held across an `await`.
#[must_use]
pub(crate) struct AtomicBatch<'a, P: Payload>(Option<&'a P::Recorder>);

impl<P: Payload> Drop for AtomicBatch<'_, P> {
    fn drop(&mut self) {
        if let Some(recorder) = self.0 {
            recorder.end();
        }
    }
}

impl<P: Payload> Engine<P> {
    /// Returns `None` for a queue in memory.
    #[inline]
    pub(crate) fn recorder(&self) -> Option<&P::Recorder> {
        self.recorder.as_deref()
    }

    #[inline]
    pub(super) fn record(&self, change: impl FnOnce(&P::Recorder)) {
        if let Some(recorder) = self.recorder() {
            change(recorder);
        }
    }

    pub(crate) fn atomic_batch(&self) -> AtomicBatch<'_, P> {
        self.record(Recorder::begin);
        AtomicBatch(self.recorder())
    }

    pub(super) fn header<'a>(
        &self,
        message: &Stored<P>,
        lane: Fingerprint,
        group: &'a str,
    ) -> MessageHeader<'a> {
        let lane = (self.kind() == QueueKind::Standard).then(|| lane.into());
        MessageHeader { sequence: message.sequence, sent_at: message.sent_at, group, lane }
    }

    #[inline(never)]
    pub(super) fn record_arrival(
        &self,
        message: &mut Stored<P>,
        lane: &Lane<P>,
        key: Option<Fingerprint>,
    ) {
        let Stored { sequence, sent_at, .. } = *message;
        let accepted_millis = sent_at.millis_rounded_up();
        let key = key.map(|fingerprint| Key { fingerprint, sequence, accepted_millis });
        let (header, delivery_state) =
            (self.header(message, lane.key, &lane.name), message.delivery_state(None));
        self.record(|recorder| recorder.added(header, &mut message.payload, &delivery_state, key));
    }

    #[inline(never)]
    pub(super) fn record_receive(&self, message: &Stored<P>) {
        message.lease.epoch.store(self.epoch);
        self.record(|recorder| recorder.received(message.sequence, &message.delivery_state(None)));
        message.keep_pending(message.lease.receive_count(), message.last_received_at.load());
    }

    #[inline]
    pub(super) fn check_disk(&self, bytes: u64, replaces: bool) -> Result<()> {
        match self.recorder() {
            // A closed queue has a refusal of its own, which waiting would not cure.
            Some(recorder) if !self.has_status(CLOSED) => recorder.check_room(bytes, replaces),
            _ => Ok(()),
        }
    }

    /// Must be called before the window is emptied. A send holds its shard from taking its number
    /// to inserting its key, so every key up to this one is there to be removed.
    pub(super) fn record_keys_forgotten(&self) {
        self.record(|recorder| recorder.keys_forgotten(self.admission.last_sequence.load(Relaxed)));
    }

    /// Records whatever state a message is now in. The caller owns its lane.
    pub(super) fn record_state(&self, message: &Stored<P>, hold: Option<HoldReason>) {
        self.record(|recorder| match message.lease.load().state() {
            LeaseState::Acked => recorder.removed(message.sequence, &message.payload, false),
            _ => recorder.changed(message.sequence, &message.delivery_state(hold)),
        });
    }
}
