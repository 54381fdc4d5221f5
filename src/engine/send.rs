//! Sending: deduplicate, admit, number and enqueue.
//!
//! A send locks its window shard and then its directory entry, and takes its sequence number and
//! pushes inside both. So a group's messages are in sequence order, and a retry is told
//! "duplicate" only when the original is in place, where no later message can overtake it.

use std::sync::Arc;

use super::effects::Effects;
use super::keys::LockedShards;
use super::lane::Lane;
use super::timer_rounds::SENDS_PER_HELP;
use super::waiters::WaitFor;
use super::{Admission, Engine, Payload};
use crate::atomic::{Denied, Linked};
use crate::error::{Error, Limit, Result, SendError};
use crate::kinds::QueueKind;
use crate::rules::admit::Route;
use crate::rules::counters::Counter;
use crate::rules::fingerprint::Fingerprint;
use crate::rules::message::{DeadLetterOrigin, NewNode, Stored};
use crate::rules::window::Shard;
use crate::sys::sync::Ordering::Relaxed;
use crate::sys::time::{Millis, Time};
use crate::types::id::{MessageId, Sent};
use crate::types::message::Message;

/// What the engine needs to know of a message, beside its payload.
#[derive(Clone, Copy)]
pub(crate) struct Outgoing<'a> {
    pub(crate) route: Route,
    pub(crate) group: &'a str,
    pub(crate) weight: u32,
    pub(crate) delay: Option<Millis>,
    pub(crate) origin: Option<&'a DeadLetterOrigin>,
}

/// A message that is in its lane. Call [`finish`](Self::finish) once nothing is held.
#[must_use]
pub(crate) struct Arrival<P: Payload> {
    engine: Arc<Engine<P>>,
    lane: Fingerprint,
    pub(super) sequence: u64,
    effects: Effects<P>,
}

impl<P: Payload> Arrival<P> {
    pub(crate) fn finish(self) {
        self.effects.run(&self.engine, self.lane);
    }
}

impl<P: Payload> Engine<P> {
    /// Checks a message's group and ID against the queue's rules, and fingerprints them.
    #[inline]
    pub(crate) fn route(
        &self,
        group: Option<&str>,
        id: Option<&str>,
        body: Option<&[u8]>,
    ) -> Result<Route> {
        self.rules.route(self.secret, group, id, body).map(|route| self.assign_lane(route))
    }

    /// As [`Rules::route_message`](crate::rules::settings::Rules::route_message).
    #[inline]
    pub(crate) fn route_message(
        &self,
        message: &Message,
        uses_window: bool,
    ) -> Result<(Route, Option<Millis>)> {
        let (route, delay) = self.rules.route_message(self.secret, message, uses_window)?;
        Ok((self.assign_lane(route), delay))
    }

    /// Routes a message that bypasses the window.
    #[inline]
    pub(crate) fn route_without_key(&self, group: Option<&str>) -> Result<Route> {
        self.rules.route_without_key(group).map(|route| self.assign_lane(route))
    }

    /// On a standard queue, each message has a lane of its own.
    #[inline]
    fn assign_lane(&self, mut route: Route) -> Route {
        if self.kind() == QueueKind::Standard {
            let number = self.admission.last_anonymous_lane.fetch_add(1, Relaxed);
            let name = [number, self.epoch.into()].map(u64::to_le_bytes);
            route.lane = Some(self.secret.fingerprint(name.as_flattened()));
        }
        route
    }

    #[inline]
    pub(super) fn lane_of(&self, route: Route, group: &str) -> Fingerprint {
        route.lane.unwrap_or_else(|| self.secret.fingerprint(group.as_bytes()))
    }

    pub(super) fn lane_key(&self, group: &str) -> Result<Fingerprint> {
        Ok(self.lane_of(self.route_without_key(Some(group))?, group))
    }

    /// Starts the cache miss of a send that will soon follow. It changes nothing.
    #[inline]
    pub(crate) fn prefetch(&self, route: Route) {
        if let Some(key) = route.key {
            self.window.prefetch(key);
        }
    }

    /// Sends one message. A batch passes the time as `now`. Otherwise the clock is read at the
    /// cheapest moment.
    #[inline(always)]
    pub(crate) fn send(
        self: &Arc<Self>,
        message: &Outgoing<'_>,
        payload: P,
        now: Option<Time>,
    ) -> Result<Sent, SendError<P>> {
        self.send_once(message, payload, now).or_else(|refused| self.send_again(message, refused))
    }

    #[cold]
    fn send_again(
        self: &Arc<Self>,
        message: &Outgoing<'_>,
        mut refused: SendError<P>,
    ) -> Result<Sent, SendError<P>> {
        let window_is_full = |refused: &SendError<P>| {
            matches!(refused.error(), Error::Full { limit: Limit::Window, .. })
        };
        if window_is_full(&refused) {
            // Expired keys are freed lazily, and must not count against a new one.
            self.sweep_window(self.now());
            refused = match self.send_once(message, refused.into_message(), None) {
                Ok(sent) => return Ok(sent),
                Err(refused) => refused,
            };
        }
        if !window_is_full(&refused) {
            // The key that this send briefly reserved may have turned another sender away.
            self.senders.wake_one(WaitFor::WindowCapacity);
        }
        Err(refused)
    }

    #[inline(always)]
    fn send_once(
        self: &Arc<Self>,
        message: &Outgoing<'_>,
        payload: P,
        now: Option<Time>,
    ) -> Result<Sent, SendError<P>> {
        if let Err(error) = self.check_alive() {
            return Err(SendError::new(error, payload));
        }
        let mut shard = message.route.key.map(|key| (self.window.lock(key), key));
        if let Some((shard, key)) = &shard {
            shard.prefetch(*key);
        }
        // Most sends are not duplicates, so this work is done while the cache miss is served.
        let now = now.unwrap_or_else(|| self.now());
        if self.rules.has_former_keys(|| now) {
            drop(shard);
            return self.send_among_former_keys(message, payload, now);
        }
        let node = self.new_node(message, payload, now);
        let (lane, mut effects) = (self.lane_of(message.route, message.group), Effects::new());
        if let Some(original) = shard.as_ref().and_then(|(shard, key)| shard.find(*key, now)) {
            drop(shard);
            return Ok(self.report_duplicate(original));
        }
        let admit = |group_weight| self.admit_send(message, group_weight);
        let sequence = self.add_to_lane(message, lane, node, now, admit, &mut effects)?;
        if let Some((shard, key)) = &mut shard {
            self.remember(shard, *key, sequence, now);
        }
        drop(shard);
        effects.run(self, lane);
        Ok(self.report_accepted(sequence, now))
    }

    #[cold]
    fn send_among_former_keys(
        self: &Arc<Self>,
        message: &Outgoing<'_>,
        payload: P,
        now: Time,
    ) -> Result<Sent, SendError<P>> {
        let keys = self.possible_keys(message, &payload);
        let mut shards = LockedShards::lock(keys.iter().map(|&key| (&**self, key)));
        if let Some(original) = shards.find(self, &keys, now) {
            drop(shards);
            return Ok(self.report_duplicate(original));
        }
        let admit = |group_weight| self.admit_send(message, group_weight);
        let arrival = self.enqueue_if(message, payload, now, admit)?;
        let sequence = arrival.sequence;
        shards.remember(self, message, sequence, now);
        drop(shards);
        arrival.finish();
        Ok(self.report_accepted(sequence, now))
    }

    /// A send needs room on the disk too. A move between queues frees as much as it takes.
    #[inline(always)]
    fn admit_send(&self, message: &Outgoing<'_>, group_weight: u64) -> Result<()> {
        self.check_disk(message.weight.into(), false)?;
        self.admit(message, group_weight)
    }

    #[inline]
    fn report_duplicate(&self, original: u64) -> Sent {
        self.count_duplicates(1);
        Sent::new(MessageId::new(self.id, original), true)
    }

    /// The caller must hold no lock, because this may run other lanes' timers.
    #[inline(always)]
    fn report_accepted(&self, sequence: u64, now: Time) -> Sent {
        if sequence.is_multiple_of(SENDS_PER_HELP) {
            self.help_with_coarse_timers(now);
        }
        Sent::new(MessageId::new(self.id, sequence), false)
    }

    #[inline]
    pub(super) fn count_duplicates(&self, count: u64) {
        self.counters.add(Counter::Duplicates, count);
    }

    #[inline(always)]
    pub(super) fn remember(&self, shard: &mut Shard, key: Fingerprint, sequence: u64, now: Time) {
        shard.insert(key, sequence, now);
        if shard.len() == 1 {
            self.window.note_expiry(shard);
            self.arm_timer(self.window_due());
        }
    }

    /// Puts a message in its lane, without a look at the window. It never waits for a lane, so
    /// the caller may own one.
    pub(crate) fn enqueue(
        self: &Arc<Self>,
        message: &Outgoing<'_>,
        payload: P,
        now: Time,
    ) -> Result<Arrival<P>, SendError<P>> {
        self.enqueue_if(message, payload, now, |group_weight| self.admit(message, group_weight))
    }

    /// As `enqueue`, but `admit` decides whether there is capacity.
    pub(super) fn enqueue_if(
        self: &Arc<Self>,
        message: &Outgoing<'_>,
        payload: P,
        now: Time,
        admit: impl FnOnce(u64) -> Result<()>,
    ) -> Result<Arrival<P>, SendError<P>> {
        let node = self.new_node(message, payload, now);
        let (lane, mut effects) = (self.lane_of(message.route, message.group), Effects::new());
        let sequence = self.add_to_lane(message, lane, node, now, admit, &mut effects)?;
        Ok(Arrival { engine: self.clone(), lane, sequence, effects })
    }

    /// Admits and numbers a message, and gives it to its lane. Returns its sequence number.
    #[inline(always)]
    fn add_to_lane(
        self: &Arc<Self>,
        message: &Outgoing<'_>,
        key: Fingerprint,
        mut node: NewNode<P>,
        now: Time,
        admit: impl FnOnce(u64) -> Result<()>,
        effects: &mut Effects<P>,
    ) -> Result<u64, SendError<P>> {
        let (sequence, to_notify) = self.directory.part(key).update(key, |existing, created| {
            if let Some(lane) = existing {
                lane.prefetch();
            }
            if let Err(error) = admit(existing.map_or(0, |lane| lane.weight())) {
                return Err(SendError::new(error, Linked::into_value(node).payload));
            }
            let lane =
                existing.unwrap_or_else(|| created.insert(Lane::new(self, key, message.group)));
            let sequence = self.admission.last_sequence.fetch_add(1, Relaxed) + 1;
            node.sequence = sequence;
            self.counters.add(Counter::SentBytes, node.payload.body_bytes());
            self.record(|_| self.record_arrival(&mut node, key, message.group, message.route.key));
            lane.add_weight(message.weight.into());
            Ok((sequence, (!lane.accept(node, now, effects)).then(|| lane.clone())))
        })?;
        if let Some(lane) = to_notify {
            lane.notify(now, effects);
        }
        Ok(sequence)
    }

    /// Reserves room for a message and its key, or for neither.
    #[inline]
    pub(super) fn admit(&self, message: &Outgoing<'_>, group_weight: u64) -> Result<()> {
        let Admission { keys, backlog, .. } = &*self.admission;
        let (has_key, mut is_closed) = (message.route.key.is_some(), false);
        let take_key = |max| !has_key || keys.take(1, max).is_ok();
        let take_backlog = |max| {
            let taken = backlog.take(message.weight.into(), max);
            if let Err(denied) = &taken {
                keys.give_back(has_key.into());
                is_closed = matches!(denied, Denied::Closed);
            }
            taken.is_ok()
        };
        let admitted =
            self.rules.admit(message.group, message.weight, group_weight, take_key, take_backlog);
        admitted.map_err(|full| self.closed_or_full(full, is_closed))
    }

    /// A closed queue says so in place of being `full`, since waiting would not cure that.
    #[cold]
    fn closed_or_full(&self, full: Error, is_closed: bool) -> Error {
        if is_closed || self.has_status(super::CLOSED) {
            return self.check_alive().err().unwrap_or(Error::QueueClosed);
        }
        full
    }

    #[inline(always)]
    fn new_node(&self, message: &Outgoing<'_>, payload: P, now: Time) -> NewNode<P> {
        Stored::arriving(&self.rules, message.delay, message.origin, message.weight, payload, now)
    }
}
