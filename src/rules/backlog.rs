//! The rules of one group, as plain sequential code. The caller passes the time in.

use std::collections::VecDeque;

use super::message::{FailureReason, Node};
use super::reserve::Reserve;
use super::settings::Rules;
use crate::atomic::LeaseState;
use crate::kinds::{HoldReason, QueueKind};
use crate::sys::sizes::SLICE;
use crate::sys::time::{Millis, Time};
use crate::types::group::MessageState;

/// What [`Backlog::advance`] found at the front.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Head {
    Empty,
    Ready,
    Blocked,
    /// The head was rejected, or has used up its attempts. The caller acts on it, and advances
    /// again.
    Poisoned(PoisonAction),
    /// There is more to remove than one call may do.
    Unfinished,
}

/// What the poison policy does with a head.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PoisonAction {
    DeadLetter,
    Hold,
}

/// An observer is told what a [`Backlog`] does by itself.
pub(crate) trait Observer<P> {
    fn changed(&mut self, message: &Node<P>, hold: Option<HoldReason>);
    fn lease_expired(&mut self, message: &Node<P>);
    fn retention_ended(&mut self, message: &Node<P>);
    /// The backlog no longer needs a message that has been accounted for.
    fn discard(&mut self, message: Node<P>);
}

/// A message that [`Backlog::lease_run`] has just leased.
pub(crate) struct Leased<P> {
    pub(crate) node: Node<P>,
    pub(crate) receive_count: u32,
    pub(crate) attempts: u32,
    pub(crate) redelivered: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct GroupCounts {
    pub(crate) depth: u64,
    pub(crate) in_flight: u64,
    pub(crate) delayed: u64,
}

pub(crate) struct Backlog<P> {
    /// In sequence order. A message acked out of order stays until it reaches the front.
    messages: VecDeque<Node<P>>,
    /// No lease ends before this.
    earliest_deadline: Time,
    /// No message's own delay ends after this.
    delayed_until: Time,
    /// How many messages at the front have ever been leased. The rest need no look.
    touched: usize,
    /// The last message to leave was acked, so the holder of the next one has started on it.
    head_promoted: bool,
    pub(crate) hold: Option<HoldReason>,
    pub(crate) paused: bool,
}

impl<P> Backlog<P> {
    pub(crate) fn new() -> Self {
        Self {
            // Most groups are shallow, and the default first allocation is for four.
            messages: VecDeque::with_capacity(1),
            earliest_deadline: Time::NEVER,
            delayed_until: Time::ZERO,
            touched: 0,
            head_promoted: false,
            hold: None,
            paused: false,
        }
    }

    #[inline]
    pub(crate) fn push(&mut self, message: Node<P>) {
        self.delayed_until = self.delayed_until.max(message.lease.load().time());
        self.messages.push_back(message);
    }

    /// Appends a message that a store has kept. With `touched`, it may have been leased.
    pub(crate) fn restore(&mut self, message: Node<P>, touched: bool, hold: Option<HoldReason>) {
        let word = message.lease.load();
        if word.is_leased() {
            self.note_deadline(word.time());
        }
        if self.messages.is_empty() {
            self.hold = hold;
        }
        self.push(message);
        if touched || word.is_leased() {
            self.touched = self.messages.len();
        }
    }

    /// The group's hold, if `message` is its head.
    pub(crate) fn hold_on(&self, message: &Node<P>) -> Option<HoldReason> {
        self.hold.filter(|_| self.head().is_some_and(|head| head.sequence == message.sequence))
    }

    #[inline]
    pub(crate) fn head(&self) -> Option<&Node<P>> {
        self.messages.front()
    }

    pub(crate) fn delayed_until(&self) -> Time {
        self.delayed_until
    }

    /// Prefetches the head, for a receive, and the next message, for its ack. In a deep group both
    /// have gone cold.
    #[inline]
    pub(crate) fn prefetch_front(&self) {
        self.messages.iter().take(2).for_each(|message| message.prefetch());
    }

    /// Applies everything that has happened up to `now`: acks, expired leases and retention.
    #[inline(always)]
    pub(crate) fn advance(&mut self, rules: &Rules, now: Time, to: &mut impl Observer<P>) -> Head {
        if self.earliest_deadline <= now {
            self.expire_leases(now, to);
        }
        for _ in 0..SLICE {
            let Some(head) = self.messages.front() else { return Head::Empty };
            let word = head.lease.load();
            if word.is_final() {
                self.head_promoted = word.state() == LeaseState::Acked;
                self.pop_head(to);
                continue;
            }
            if head.retained_until(rules) <= now {
                if head.lease.remove() {
                    to.retention_ended(head);
                }
                continue;
            }
            if self.hold == Some(HoldReason::ReadFailed) && word.time() <= now {
                self.hold = None;
            }
            let promoted = std::mem::take(&mut self.head_promoted);
            return if word.is_leased() {
                if promoted && head.lease.start_counting() {
                    to.changed(head, self.hold);
                }
                Head::Blocked
            } else if self.hold.is_none() && head.is_poison(word, rules) {
                Head::Poisoned(rules.poison_action(word.state()))
            } else if self.hold.is_some() || self.paused || head.visible_at(word, rules) > now {
                Head::Blocked
            } else {
                Head::Ready
            };
        }
        Head::Unfinished
    }

    #[inline(always)]
    fn pop_head(&mut self, to: &mut impl Observer<P>) {
        if let Some(head) = self.messages.pop_front() {
            to.discard(head);
        }
        self.hold = None;
        self.touched = self.touched.saturating_sub(1);
        if self.touched == 0 {
            self.earliest_deadline = Time::NEVER;
        }
        let capacity = self.messages.capacity();
        if capacity > 64 && self.messages.len() < capacity / 4 {
            self.messages.shrink_to(capacity / 2);
        }
    }

    #[cold]
    fn expire_leases(&mut self, now: Time, to: &mut impl Observer<P>) {
        self.earliest_deadline = Time::NEVER;
        for message in self.messages.range(..self.touched) {
            if !message.lease.load().is_leased() {
                continue;
            }
            let mut failure = message.failure.lock();
            match message.lease.expire(now) {
                Ok(word) => {
                    let (receive_count, deadline) = (message.lease.receive_count(), word.time());
                    *failure =
                        Some(Box::new(FailureReason::LeaseExpired { receive_count, deadline }));
                    drop(failure);
                    to.changed(message, self.hold_on(message));
                    to.lease_expired(message);
                }
                Err(word) if word.is_leased() => {
                    self.earliest_deadline = self.earliest_deadline.min(word.time());
                }
                // The holder has settled the lease meanwhile.
                Err(_) => {}
            }
        }
    }

    /// On a standard queue, a message whose lease expired comes back ahead of later sends.
    #[inline]
    pub(crate) fn jumps_the_queue(&self, rules: &Rules) -> bool {
        rules.kind == QueueKind::Standard
            && self.head().is_some_and(|head| head.lease.load().state() == LeaseState::Expired)
    }

    /// Must be called for any deadline that is set or brought forward from outside.
    pub(crate) fn note_deadline(&mut self, deadline: Time) {
        self.earliest_deadline = self.earliest_deadline.min(deadline);
    }

    /// When time alone may next change something.
    #[inline]
    pub(crate) fn next_change(&self, rules: &Rules, now: Time) -> Time {
        let Some(head) = self.head() else { return Time::NEVER };
        let visible_at = head.visible_at(head.lease.load(), rules);
        let delay_ends = if visible_at > now { visible_at } else { Time::NEVER };
        self.earliest_deadline.min(delay_ends).min(head.retained_until(rules))
    }

    /// Leases up to `max` visible messages from the front, stopping at the first that is not.
    /// The head must be `Ready`. Returns how many it leased.
    #[inline(always)]
    pub(crate) fn lease_run(
        &mut self,
        rules: &Rules,
        now: Time,
        deadline: Time,
        max: usize,
        reserve: &Reserve,
        mut take: impl FnMut(Leased<P>),
    ) -> usize {
        let mut leased = 0;
        for (index, node) in self.messages.iter().enumerate() {
            let word = node.lease.load();
            if word.is_final() {
                continue;
            }
            let is_visible = !word.is_leased() && node.visible_at(word, rules) <= now;
            if !is_visible || node.is_poison(word, rules) || !reserve.grants(node.weight) {
                break;
            }
            let attempts = node.attempts(word);
            let counts = leased == 0 || rules.count_every_receive.load();
            let redelivered = node.was_received();
            node.earlier_attempts.store(attempts);
            node.last_received_at.store(now);
            if node.first_received_at.load() == Time::NEVER {
                node.first_received_at.store(now);
            }
            let receive_count = node.lease.grant(deadline, counts);
            let attempts = attempts.saturating_add(counts.into());
            take(Leased { node: node.clone(), receive_count, attempts, redelivered });
            self.touched = self.touched.max(index + 1);
            self.earliest_deadline = self.earliest_deadline.min(deadline);
            leased += 1;
            if leased == max {
                break;
            }
        }
        leased
    }

    /// Ends a hold, and gives the head all its attempts again.
    pub(crate) fn release_hold(&mut self, to: &mut impl Observer<P>) -> bool {
        let held = self.hold.take().is_some();
        if let Some(head) = self.head().filter(|_| held) {
            head.lease.forgive(head.was_received());
            head.earlier_attempts.store(0);
            to.changed(head, None);
        }
        held
    }

    /// Ends every live lease at no cost to its message, and returns how many there were.
    pub(crate) fn revoke_leases(&mut self, to: &mut impl Observer<P>) -> u64 {
        let mut revoked = 0;
        for node in self.messages.range(..self.touched).filter(|node| node.lease.revoke()) {
            to.changed(node, self.hold_on(node));
            revoked += 1;
        }
        revoked
    }

    /// Takes the messages up to a sequence number, in time that does not depend on how many they
    /// are. The caller accounts for those that it gets.
    pub(crate) fn take_through(
        &mut self,
        sequence: u64,
        to: &mut impl Observer<P>,
    ) -> VecDeque<Node<P>> {
        let count = self.messages.partition_point(|node| node.sequence <= sequence);
        if count == 0 {
            return VecDeque::new();
        }
        let (later, touched) = (self.messages.split_off(count), self.touched.min(count));
        let mut messages = std::mem::replace(&mut self.messages, later);
        (self.touched, self.head_promoted, self.hold) = (self.touched - touched, false, None);
        if self.messages.is_empty() {
            (self.earliest_deadline, self.delayed_until) = (Time::NEVER, Time::ZERO);
        }
        for node in messages.drain(..touched).collect::<Vec<_>>() {
            // An ack that wins this race accounts for the message itself.
            if node.lease.remove() {
                messages.push_front(node);
            } else {
                to.discard(node);
            }
        }
        messages
    }

    pub(crate) fn find(&self, sequence: u64) -> Option<&Node<P>> {
        self.after(sequence.checked_sub(1)?).next().filter(|node| node.sequence == sequence)
    }

    /// The messages with a higher sequence number, including any acked out of order.
    pub(crate) fn after(&self, sequence: u64) -> impl ExactSizeIterator<Item = &Node<P>> {
        self.messages.range(self.messages.partition_point(|node| node.sequence <= sequence)..)
    }

    /// `None` for a message that has been acked.
    pub(crate) fn state_of(
        &self,
        node: &Node<P>,
        rules: &Rules,
        now: Time,
    ) -> Option<MessageState> {
        let word = node.lease.load();
        Some(match self.hold_on(node) {
            _ if word.is_final() => return None,
            _ if word.is_leased() => MessageState::InFlight,
            Some(reason) => MessageState::Held(reason),
            _ if node.visible_at(word, rules) > now => MessageState::Delayed,
            _ => MessageState::Visible,
        })
    }

    /// Looks only at the messages that have been leased, or are young enough to be delayed.
    pub(crate) fn counts(&self, rules: &Rules, now: Time) -> GroupCounts {
        let longest_delay = if self.delayed_until > now {
            Millis::from_millis(rules.longest_delay.load())
        } else {
            rules.delay.load()
        };
        let young = self.messages.range(self.touched..).rev();
        let young = young.take_while(|node| node.sent_at.after_delay(longest_delay) > now);
        let mut counts =
            GroupCounts { depth: self.messages.len() as u64, ..GroupCounts::default() };
        for node in self.messages.range(..self.touched).chain(young) {
            match self.state_of(node, rules, now) {
                None => counts.depth -= 1,
                Some(MessageState::InFlight) => counts.in_flight += 1,
                Some(MessageState::Delayed) => counts.delayed += 1,
                Some(MessageState::Visible | MessageState::Held(_)) => {}
            }
        }
        counts
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::atomic::Lease;
    use crate::rules::message::Stored;
    use crate::rules::settings::Unit;
    use crate::types::config::{PoisonPolicy, QueueConfig};
    use crate::types::settlement::Settlement;

    const DEADLINE: Time = Time::from_millis(30);

    /// Lists the messages whose lease has expired.
    #[derive(Default)]
    struct Expired(Vec<u64>);

    impl Observer<()> for Expired {
        fn changed(&mut self, _: &Node<()>, _: Option<HoldReason>) {}
        fn lease_expired(&mut self, message: &Node<()>) {
            self.0.push(message.sequence);
        }
        fn retention_ended(&mut self, _: &Node<()>) {}
        fn discard(&mut self, _: Node<()>) {}
    }

    /// Messages 1 to 3, of which the first `leased` are in flight until `DEADLINE`.
    fn three_messages(rules: &Rules, leased: usize) -> Backlog<()> {
        let mut backlog = Backlog::new();
        for sequence in 1..=3 {
            let mut node = Stored::node(Time::ZERO, 1, Lease::new(None, 0), ());
            node.sequence = sequence;
            backlog.push(node.shareable());
        }
        let count =
            backlog.lease_run(rules, Time::ZERO, DEADLINE, leased, &Reserve::UNLIMITED, drop);
        assert_eq!(count, leased);
        backlog
    }

    #[test]
    fn a_lease_blocks_its_group_until_exactly_its_deadline() {
        let rules = Rules::new(&QueueConfig::fifo(), Unit::Messages);
        let (mut backlog, mut expired) = (three_messages(&rules, 1), Expired::default());
        assert_eq!(backlog.next_change(&rules, Time::ZERO), DEADLINE);
        assert_eq!(backlog.advance(&rules, DEADLINE.shifted(-1), &mut expired), Head::Blocked);
        assert_eq!(backlog.advance(&rules, DEADLINE, &mut expired), Head::Ready);
        assert_eq!(expired.0, [1]);
    }

    #[test]
    fn an_ack_out_of_order_waits_for_the_head() {
        let rules = Rules::new(&QueueConfig::fifo(), Unit::Messages);
        let mut backlog = three_messages(&rules, 2);
        let mut ack = |sequence| {
            backlog.find(sequence).unwrap().lease.settle(1, Time::ZERO, &Settlement::Ack).unwrap();
            let head = backlog.advance(&rules, Time::ZERO, &mut Expired::default());
            (head, backlog.head().unwrap().sequence, backlog.counts(&rules, Time::ZERO).depth)
        };
        assert_eq!(ack(2), (Head::Blocked, 1, 2));
        assert_eq!(ack(1), (Head::Ready, 3, 1));
    }

    #[test]
    fn releasing_a_hold_gives_a_poison_head_its_attempts_back() {
        let config = QueueConfig::fifo().poison_policy(PoisonPolicy::HoldAfter(1));
        let rules = Rules::new(&config, Unit::Messages);
        let (mut backlog, mut expired) = (three_messages(&rules, 1), Expired::default());
        assert_eq!(
            backlog.advance(&rules, DEADLINE, &mut expired),
            Head::Poisoned(PoisonAction::Hold)
        );
        backlog.hold = Some(HoldReason::Poison);
        assert_eq!(backlog.advance(&rules, DEADLINE, &mut expired), Head::Blocked);
        assert!(backlog.release_hold(&mut expired));
        assert_eq!(backlog.advance(&rules, DEADLINE, &mut expired), Head::Ready);
    }
}
