//! What a lane's owner does: run the group's rules, then publish the outcome to the ready queue
//! and the timers.

use std::collections::VecDeque;
use std::sync::Arc;

use super::effects::Effects;
use super::lane::{Core, Lane};
use super::timers::{Slot, Target, coarse_timer_after};
use super::{Arrival, Payload, Recorder, View};
use crate::atomic::LeaseState;
use crate::error::Result;
use crate::kinds::HoldReason;
use crate::rules::backlog::{Backlog, Head, Leased, Observer, PoisonAction};
use crate::rules::counters::{Counter, Tally};
use crate::rules::events::Event;
use crate::rules::message::Node;
use crate::rules::reserve::Reserve;
use crate::rules::settings::Rules;
use crate::sys::time::Time;
use crate::types::head_version::HeadVersion;
use crate::types::id::MessageId;

pub(super) struct LaneGuard<'a, P: Payload> {
    pub(super) core: &'a mut Core<P>,
    accounting: Accounting<'a, P>,
    /// The coarse timer began this pass, so a distant timer is now worth its exact slot.
    is_coarse_timer: bool,
    /// This pass has leased the head, so it ends with no need to look at it again.
    leased: bool,
}

/// Updates the counters at once, so that nobody sees a change before its count, and defers
/// everything else.
struct Accounting<'a, P: Payload> {
    lane: &'a Arc<Lane<P>>,
    effects: &'a mut Effects<P>,
}

impl<P: Payload> Accounting<'_, P> {
    fn removed(&mut self, message: &Node<P>, how: Counter) {
        let (engine, moved) =
            (&self.lane.engine, matches!(how, Counter::DeadLettered | Counter::Redriven));
        engine.record(|recorder| recorder.removed(message.sequence, &message.payload, moved));
        engine.counters.add(how, 1);
        self.lane.remove_weight(message.weight.into());
        self.effects.freed_room = true;
    }
}

impl<P: Payload> Observer<P> for Accounting<'_, P> {
    #[cold]
    fn changed(&mut self, message: &Node<P>, hold: Option<HoldReason>) {
        self.lane.engine.record_state(message, hold);
    }

    fn lease_expired(&mut self, message: &Node<P>) {
        Tally::count_expiry(&mut &self.lane.engine.counters, message.lease.load().time());
        self.effects.log(View::of(self.lane, message), Event::LeaseExpired);
    }

    #[cold]
    fn retention_ended(&mut self, message: &Node<P>) {
        self.removed(message, Counter::ExpiredByRetention);
        self.effects.expire_by_retention();
    }

    #[inline]
    fn discard(&mut self, message: Node<P>) {
        self.effects.discard(message);
    }
}

impl<'a, P: Payload> LaneGuard<'a, P> {
    #[inline]
    pub(super) fn new(
        lane: &'a Arc<Lane<P>>,
        core: &'a mut Core<P>,
        now: Time,
        effects: &'a mut Effects<P>,
    ) -> Self {
        core.now = core.now.max(now);
        Self {
            core,
            accounting: Accounting { lane, effects },
            is_coarse_timer: false,
            leased: false,
        }
    }

    #[inline]
    pub(super) fn now(&self) -> Time {
        self.core.now
    }

    #[inline]
    pub(super) fn lane(&self) -> &'a Arc<Lane<P>> {
        self.accounting.lane
    }

    #[inline]
    pub(super) fn rules(&self) -> &'a Rules {
        &self.lane().engine.rules
    }

    #[inline]
    pub(super) fn backlog(&mut self) -> &mut Backlog<P> {
        &mut self.core.backlog
    }

    /// Takes in new messages and applies the rules. The result is never `Poisoned`.
    #[inline(always)]
    pub(super) fn advance(&mut self) -> Head {
        if !self.lane().inbox.is_empty() {
            self.drain_inbox();
        }
        loop {
            match self.core.backlog.advance(self.rules(), self.core.now, &mut self.accounting) {
                Head::Poisoned(action) => self.apply_poison_policy(action),
                head => return head,
            }
        }
    }

    #[cold]
    fn drain_inbox(&mut self) {
        self.accounting.lane.inbox.drain(|message| self.core.backlog.push(message));
        self.core.recently_used = true;
    }

    /// Leases up to `max` messages, if the group is ready. It must be the last step of a pass.
    #[inline(always)]
    pub(super) fn lease(
        &mut self,
        deadline: Time,
        max: usize,
        reserve: &Reserve,
        mut take: impl FnMut(Leased<P>),
    ) {
        debug_assert!(!self.leased, "a pass leases at most once");
        self.core.backlog.prefetch_front();
        if self.advance() == Head::Ready {
            let (engine, now) = (&self.lane().engine, self.now());
            let count =
                self.core.backlog.lease_run(&engine.rules, now, deadline, max, reserve, |leased| {
                    engine.record(|_| engine.record_receive(&leased.node));
                    take(leased);
                });
            let earlier = engine.counters.add(Counter::Received, count as u64);
            self.core.rank = engine.first_rank.load().wrapping_add(earlier as u32);
            self.leased = count > 0 && now < deadline;
        }
    }

    /// Advances until no removal is left to do.
    pub(super) fn catch_up(&mut self) {
        while self.advance() == Head::Unfinished {}
    }

    #[cold]
    fn apply_poison_policy(&mut self, action: PoisonAction) {
        match action {
            // A refusal has held the group instead.
            PoisonAction::DeadLetter => _ = self.dead_letter_head(),
            PoisonAction::Hold => self.hold(HoldReason::Poison),
        }
    }

    pub(super) fn hold(&mut self, reason: HoldReason) {
        debug_assert!(self.core.backlog.head().is_some(), "only a group with a head can be held");
        self.core.backlog.hold = Some(reason);
        if let Some(head) = self.head() {
            self.record(&head.node);
            self.accounting.effects.log(head, Event::Held(reason));
        }
    }

    /// Tells the store of a change to a message of this lane.
    pub(super) fn record(&mut self, message: &Node<P>) {
        self.accounting.changed(message, self.core.backlog.hold_on(message));
    }

    /// Records an ack, a nack or an extension that this pass has made.
    pub(super) fn note_settlement(&mut self, message: &Node<P>) {
        let (lane, now) = (self.lane(), self.now());
        let is_acked = message.lease.load().state() == LeaseState::Acked;
        if !(is_acked && lane.engine.add_to_history(lane, message, now, self.accounting.effects)) {
            self.record(message);
        }
    }

    pub(super) fn release_hold(&mut self) -> bool {
        self.core.backlog.release_hold(&mut self.accounting)
    }

    pub(super) fn revoke_leases(&mut self) -> u64 {
        self.core.backlog.revoke_leases(&mut self.accounting)
    }

    /// Pauses or resumes the group, and returns whether that changed anything.
    pub(super) fn set_paused(&mut self, paused: bool) -> bool {
        let changes = std::mem::replace(&mut self.core.backlog.paused, paused) != paused;
        if changes && !self.core.retired {
            let lane = self.lane();
            lane.engine.record(|recorder| recorder.group_paused(&lane.name, paused));
        }
        changes
    }

    pub(super) fn head(&self) -> Option<View<P>> {
        self.core.backlog.head().map(|head| View::of(self.lane(), head))
    }

    /// Moves the head, which is not in flight, to the dead-letter queue, or else holds the group.
    pub(super) fn dead_letter_head(&mut self) -> Result<(), HoldReason> {
        debug_assert!(self.core.backlog.head().is_some(), "there is no head to dead-letter");
        let Some(head) = self.head() else { return Ok(()) };
        let engine = &self.lane().engine;
        let (dead_letters, _atomic_batch) = (engine.dead_letters.as_deref(), engine.atomic_batch());
        let arrival = dead_letters
            .zip(self.rules().dead_letter_queue())
            .ok_or(HoldReason::DeadLetterQueueGone)
            .and_then(|(mover, target)| mover.accept(&target, &head, self.now()))
            .inspect_err(|&reason| self.hold(reason))?;
        self.moved_out(&head, arrival, Counter::DeadLettered);
        self.accounting.effects.log(head, Event::DeadLettered);
        Ok(())
    }

    /// Removes a message, not in flight, of which another lane has just taken a copy.
    pub(super) fn moved_out(&mut self, message: &View<P>, arrival: Arrival<P>, how: Counter) {
        if message.node.lease.remove() {
            self.accounting.removed(&message.node, how);
        }
        self.accounting.effects.finish_later(arrival);
    }

    /// Removes the head, even in flight, and returns its ID.
    pub(super) fn purge_head(&mut self, only: Option<HeadVersion>) -> Option<MessageId> {
        loop {
            let head = self.head().filter(|head| head.version().is_meant_by(only))?;
            if head.node.lease.remove() {
                self.accounting.removed(&head.node, Counter::Purged);
                return Some(head.id());
            }
            // An ack won the race, so there is a new head.
            self.catch_up();
        }
    }

    /// Takes the messages up to a sequence number. The caller accounts for them.
    pub(super) fn take_through(&mut self, sequence: u64) -> VecDeque<Node<P>> {
        self.core.backlog.take_through(sequence, &mut self.accounting)
    }

    /// Takes every message, and retires the lane. The queue takes no more sends.
    pub(super) fn abandon(&mut self) -> VecDeque<Node<P>> {
        let messages = self.take_through(u64::MAX);
        self.retire();
        messages
    }

    /// Reclaims the lane, and says so, if it has been idle since its coarse timer was scheduled.
    pub(super) fn on_coarse_timer(&mut self) -> bool {
        self.core.coarse_timer_at = Time::NEVER;
        self.is_coarse_timer = true;
        if self.advance() == Head::Empty && !self.core.backlog.paused && !self.core.recently_used {
            self.retire();
        }
        self.core.retired
    }

    fn retire(&mut self) {
        debug_assert!(self.core.backlog.head().is_none(), "only an empty lane can retire");
        let lane = self.lane();
        // A send pushes with the entry locked, so it is either seen here or makes a new lane.
        if !self.core.retired && lane.engine.directory.remove_if_inbox_empty(lane) {
            self.core.retired = true;
            lane.engine.timers.cancel(std::mem::replace(&mut self.core.exact_timer, Slot::NONE));
            self.leave_ready_queue();
        }
    }

    /// Gives up the lane's place. If the lane is ready when the pass ends, it joins at the back.
    #[inline]
    pub(super) fn leave_ready_queue(&mut self) {
        let lane = self.lane();
        self.accounting.effects.tidy_ready_queue |= lane.engine.ready.withdraw(lane);
    }

    /// Advances, and publishes the result. With `unfinished`, asks for another pass at once.
    #[inline(always)]
    pub(super) fn end(mut self, unfinished: bool) {
        let head = if self.leased { Head::Blocked } else { self.advance() };
        let lane = self.lane();
        // Even a retired lane needs a later owner, or its count in `PendingPasses` would never end.
        if self.core.retired && !(unfinished && lane.engine.check_alive().is_ok()) {
            return;
        }
        let unfinished = unfinished || head == Head::Unfinished;
        if head == Head::Ready || unfinished {
            let jumps = self.core.backlog.jumps_the_queue(self.rules());
            self.accounting.effects.readied |= lane.engine.ready.offer(lane, jumps);
        } else {
            self.leave_ready_queue();
        }
        if unfinished {
            self.wake_at(self.now());
        } else if head != Head::Empty {
            self.wake_at(self.core.backlog.next_change(self.rules(), self.now()));
        } else if self.core.coarse_timer_at == Time::NEVER && !self.core.backlog.paused {
            self.schedule_coarse_timer(coarse_timer_after(self.now()));
        }
    }

    /// Makes sure that a timer runs the lane no later than `time`.
    #[inline]
    fn wake_at(&mut self, time: Time) {
        if time < self.core.coarse_timer_at.min(self.core.exact_timer.due) {
            self.set_timer(time);
        }
    }

    #[cold]
    fn set_timer(&mut self, time: Time) {
        let coarse_timer_at = coarse_timer_after(self.now());
        if coarse_timer_at <= time && !self.is_coarse_timer {
            return self.schedule_coarse_timer(coarse_timer_at);
        }
        let (lane, rank) = (self.lane(), self.core.rank);
        let target = Target::Lane(lane.clone());
        self.core.exact_timer =
            lane.engine.timers.replace(self.core.exact_timer, time, rank, target);
        lane.engine.arm_timer(time);
    }

    #[cold]
    fn schedule_coarse_timer(&mut self, due: Time) {
        debug_assert_eq!(self.core.coarse_timer_at, Time::NEVER, "a lane has one coarse timer");
        let lane = self.lane();
        self.core.coarse_timer_at = due;
        self.core.recently_used = false;
        lane.engine.timers.schedule_coarse_timer(due, lane.clone());
        lane.engine.arm_timer(due);
    }
}
