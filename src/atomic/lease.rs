//! The lease word of a message. Ack, nack, extend and expiry race on it by compare-and-swap.
//!
//! ```text
//!  63          47 46                     4    3     2     0
//! | generation   | time, in milliseconds  | counts | state |
//! ```
//!
//! 1. Anyone may move the word out of `Leased`. Only the lane's owner moves it out of any other
//!    state, so there the owner can use a plain store.
//! 2. `Acked` and `Removed` are final. The thread that sets one accounts for the message.
//! 3. The generation is the low bits of the receive count. The whole count is stored before the
//!    word, and a holder checks both, so a wrapped generation does not revive an old lease.
//!
//! A transition that can be declined returns the word that it replaced.

use crossbeam_utils::atomic::AtomicCell;

use crate::error::Result;
use crate::sys::sizes::GENERATION_BITS;
use crate::sys::sync::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::sys::sync::{AtomicU32, AtomicU64};
use crate::sys::time::Time;
use crate::types::settlement::Settlement;

const STATE_MASK: u64 = 0b111;
const COUNTS: u64 = 0b1000;
const TIME_SHIFT: u32 = 4;
const TIME_MASK: u64 = ((1 << Time::MILLIS_BITS) - 1) << TIME_SHIFT;
const GENERATION_SHIFT: u32 = u64::BITS - GENERATION_BITS;
const _: () = assert!(TIME_SHIFT + Time::MILLIS_BITS <= GENERATION_SHIFT);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LeaseState {
    /// Never received, and visible after the queue's delay. The word's time is only for counting.
    Fresh,
    /// Visible from the word's time, which a send delay or a nack set.
    Waiting,
    /// In flight until the word's time.
    Leased,
    /// Visible again, because its lease ran out at the word's time.
    Expired,
    Acked,
    /// Purged, cancelled, superseded, dead-lettered, redriven or expired.
    Removed,
    /// The holder rejected the message, so it is poison whatever its attempts.
    Rejected,
}

/// One reading of the word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Snapshot(u64);

impl Snapshot {
    #[inline]
    pub(crate) fn state(self) -> LeaseState {
        match self.0 & STATE_MASK {
            0 => LeaseState::Fresh,
            1 => LeaseState::Waiting,
            2 => LeaseState::Leased,
            3 => LeaseState::Expired,
            4 => LeaseState::Acked,
            5 => LeaseState::Removed,
            _ => LeaseState::Rejected,
        }
    }

    #[inline]
    pub(crate) fn time(self) -> Time {
        Time::from_millis((self.0 & TIME_MASK) >> TIME_SHIFT)
    }

    /// Whether the latest receive counts as an attempt.
    #[inline]
    pub(crate) fn counts(self) -> bool {
        self.0 & COUNTS != 0
    }

    #[inline]
    pub(crate) fn is_leased(self) -> bool {
        self.state() == LeaseState::Leased
    }

    /// When the message's delay ends, or `ZERO`.
    #[inline]
    pub(crate) fn delayed_until(self) -> Time {
        let can_wait = matches!(self.state(), LeaseState::Fresh | LeaseState::Waiting);
        if can_wait { self.time() } else { Time::ZERO }
    }

    #[inline]
    pub(crate) fn is_final(self) -> bool {
        matches!(self.state(), LeaseState::Acked | LeaseState::Removed)
    }

    #[inline]
    fn of_generation(receive_count: u32) -> Self {
        Self(u64::from(receive_count) << GENERATION_SHIFT)
    }

    #[inline]
    fn with_state(self, state: LeaseState) -> Self {
        Self(self.0 & !STATE_MASK | state as u64)
    }

    #[inline]
    fn with_time(self, time: Time) -> Self {
        Self(self.0 & !TIME_MASK | time.millis() << TIME_SHIFT)
    }

    #[inline]
    fn with_counts(self, counts: bool) -> Self {
        Self(self.0 & !COUNTS | if counts { COUNTS } else { 0 })
    }

    #[inline]
    fn leased_until(self, deadline: Time) -> Self {
        self.with_state(LeaseState::Leased).with_time(deadline)
    }

    #[inline]
    fn released(self, visible_at: Time, counted: bool) -> Self {
        debug_assert!(!self.is_final(), "a message that has left cannot come back (rule 2)");
        let counts = counted && self.counts();
        self.with_state(LeaseState::Waiting).with_time(visible_at).with_counts(counts)
    }

    #[inline(always)]
    pub(crate) fn settled(self, settlement: &Settlement, now: Time) -> Self {
        debug_assert!(!self.is_final(), "a message that has left cannot be settled (rule 2)");
        match *settlement {
            Settlement::Ack => self.with_state(LeaseState::Acked),
            Settlement::Nack { delay, counted, .. } => {
                self.released(now.after_delay(delay), counted)
            }
            Settlement::Reject { .. } => {
                self.with_state(LeaseState::Rejected).with_time(Time::ZERO)
            }
            Settlement::Extend(timeout) => self.leased_until(now.after(timeout)),
        }
    }
}

/// A lease, taken apart for a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SavedLease {
    pub(crate) state: LeaseState,
    pub(crate) time: Time,
    pub(crate) counts: bool,
    pub(crate) receive_count: u32,
    pub(crate) epoch: u32,
}

impl SavedLease {
    pub(crate) const FRESH: Self = Self {
        state: LeaseState::Fresh,
        time: Time::ZERO,
        counts: false,
        receive_count: 0,
        epoch: 0,
    };
}

pub(crate) struct Lease {
    word: AtomicU64,
    receive_count: AtomicU32,
    /// The store's epoch at the latest receive. A power cut can lose a receive, and then the same
    /// count is given out again. Owner only.
    pub(crate) epoch: AtomicCell<u32>,
}

impl Lease {
    /// With no `visible_at`, the message follows the queue's delay.
    #[inline]
    pub(crate) fn new(visible_at: Option<Time>, receive_count: u32) -> Self {
        let fresh = SavedLease { receive_count, ..SavedLease::FRESH };
        let waiting = |time| SavedLease { state: LeaseState::Waiting, time, ..fresh };
        Self::restore(visible_at.map_or(fresh, waiting))
    }

    #[inline]
    pub(crate) fn restore(saved: SavedLease) -> Self {
        let SavedLease { state, time, counts, receive_count, epoch } = saved;
        let word = Snapshot::of_generation(receive_count).with_state(state).with_time(time);
        Self {
            word: AtomicU64::new(word.with_counts(counts).0),
            receive_count: AtomicU32::new(receive_count),
            epoch: AtomicCell::new(epoch),
        }
    }

    /// Copies the lease for a store. Owner only.
    pub(crate) fn save(&self) -> SavedLease {
        let (word, receive_count, epoch) = (self.load(), self.receive_count(), self.epoch.load());
        let (state, counts) = (word.state(), word.counts());
        let time = if state == LeaseState::Fresh { Time::ZERO } else { word.time() };
        SavedLease { state, time, counts, receive_count, epoch }
    }

    #[inline]
    pub(crate) fn load(&self) -> Snapshot {
        Snapshot(self.word.load(Acquire))
    }

    #[inline]
    pub(crate) fn receive_count(&self) -> u32 {
        self.receive_count.load(Relaxed)
    }

    /// Whether `word`, loaded before this call, belongs to the receive with that count (rule 3).
    #[inline]
    pub(crate) fn is_generation(&self, word: Snapshot, receive_count: u32) -> bool {
        word.0 >> GENERATION_SHIFT == Snapshot::of_generation(receive_count).0 >> GENERATION_SHIFT
            && self.receive_count() == receive_count
    }

    /// Notes when the queue's delay ends for a `Fresh` message. Owner only.
    pub(crate) fn set_fresh_time(&self, time: Time) {
        let word = Snapshot(self.word.load(Relaxed));
        debug_assert_eq!(word.state(), LeaseState::Fresh, "no other state follows the queue");
        self.word.store(word.with_time(time).0, Release);
    }

    /// Starts a lease on a visible message, and returns its receive count. Owner only.
    #[inline]
    pub(crate) fn grant(&self, deadline: Time, counts: bool) -> u32 {
        debug_assert!(
            matches!(
                Snapshot(self.word.load(Relaxed)).state(),
                LeaseState::Fresh | LeaseState::Waiting | LeaseState::Expired
            ),
            "only a visible message can be leased (rule 1)"
        );
        let receive_count = self.receive_count().wrapping_add(1);
        let word =
            Snapshot::of_generation(receive_count).leased_until(deadline).with_counts(counts);
        self.receive_count.store(receive_count, Relaxed);
        self.word.store(word.0, Release);
        receive_count
    }

    /// Undoes a [`grant`](Self::grant) that nobody has seen, unless more has happened since than
    /// its expiry. Owner only, and only on a queue where settling also takes ownership.
    pub(crate) fn rescind(&self, receive_count: u32) -> bool {
        let word = self.load();
        let is_untouched = matches!(word.state(), LeaseState::Leased | LeaseState::Expired)
            && self.is_generation(word, receive_count);
        if is_untouched {
            let earlier = receive_count.wrapping_sub(1);
            self.receive_count.store(earlier, Relaxed);
            let word = Snapshot::of_generation(earlier).with_state(LeaseState::Waiting);
            self.word.store(word.0, Release);
        }
        is_untouched
    }

    /// Gives that receive's lease other terms, even past its deadline, unless it has ended.
    pub(crate) fn amend(&self, receive_count: u32, deadline: Time, counts: bool) -> bool {
        let is_ours = |word: Snapshot| word.is_leased() && self.is_generation(word, receive_count);
        self.update(|word| is_ours(word).then(|| word.with_time(deadline).with_counts(counts)))
            .is_ok()
    }

    /// Whether `word`, loaded before this call, is that receive's lease, and has not run out.
    #[inline]
    pub(crate) fn is_live(&self, word: Snapshot, receive_count: u32, now: Time) -> bool {
        let leased = Snapshot::of_generation(receive_count).with_state(LeaseState::Leased);
        word.0 & !(TIME_MASK | COUNTS) == leased.0
            && word.0 & TIME_MASK > now.millis() << TIME_SHIFT
            && self.receive_count() == receive_count
    }

    /// Applies `settlement` if that receive's lease is still live.
    #[inline(always)]
    pub(crate) fn settle(
        &self,
        receive_count: u32,
        now: Time,
        settlement: &Settlement,
    ) -> Result<Snapshot, Snapshot> {
        self.update(|word| {
            self.is_live(word, receive_count, now).then(|| word.settled(settlement, now))
        })
    }

    /// Applies `settlement` whoever holds the lease, unless the message has gone. Owner only.
    pub(crate) fn overrule(
        &self,
        settlement: &Settlement,
        now: Time,
    ) -> Result<Snapshot, Snapshot> {
        self.update(|word| (!word.is_final()).then(|| word.settled(settlement, now)))
    }

    /// Ends the lease if its deadline has passed.
    pub(crate) fn expire(&self, now: Time) -> Result<Snapshot, Snapshot> {
        self.update(|word| {
            (word.is_leased() && word.time() <= now).then(|| word.with_state(LeaseState::Expired))
        })
    }

    /// Ends the lease, if there is one, at no cost to the message.
    pub(crate) fn revoke(&self) -> Option<Snapshot> {
        self.update(|word| word.is_leased().then(|| word.released(Time::ZERO, false))).ok()
    }

    /// Ends any lease or backoff, and uncounts the latest receive. A send delay stays. Owner only.
    pub(crate) fn forgive(&self, was_received: bool) -> Option<Snapshot> {
        self.update(|word| match word.state() {
            LeaseState::Expired => Some(word.with_counts(false)),
            LeaseState::Rejected => Some(word.released(Time::ZERO, false)),
            LeaseState::Waiting | LeaseState::Leased if was_received => {
                Some(word.released(Time::ZERO, false))
            }
            _ => None,
        })
        .ok()
    }

    /// Ends a delay or a backoff, and keeps the attempts. Owner only.
    pub(crate) fn end_delay(&self) -> Option<Snapshot> {
        let can_wait =
            |word: Snapshot| matches!(word.state(), LeaseState::Fresh | LeaseState::Waiting);
        self.update(|word| can_wait(word).then(|| word.released(Time::ZERO, true))).ok()
    }

    /// Makes the lease, if there is one, count as an attempt. Returns whether that is a change.
    pub(crate) fn start_counting(&self) -> bool {
        self.update(|word| (word.is_leased() && !word.counts()).then(|| word.with_counts(true)))
            .is_ok()
    }

    /// `None` if the message had gone already (rule 2). Owner only.
    pub(crate) fn remove(&self) -> Option<Snapshot> {
        self.update(|word| (!word.is_final()).then(|| word.with_state(LeaseState::Removed))).ok()
    }

    /// Returns the word that was replaced, or the one that `transition` declined.
    #[inline(always)]
    fn update(
        &self,
        transition: impl Fn(Snapshot) -> Option<Snapshot>,
    ) -> Result<Snapshot, Snapshot> {
        self.word
            .fetch_update(AcqRel, Acquire, |word| transition(Snapshot(word)).map(|next| next.0))
            .map(Snapshot)
            .map_err(Snapshot)
    }
}
