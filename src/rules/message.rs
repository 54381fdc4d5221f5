//! One message in a lane.

use crossbeam_utils::atomic::AtomicCell;

use super::counters::Counter;
use super::settings::Rules;
use crate::atomic::{Lease, LeaseState, Lent, Linked, SavedLease, Shared, Snapshot};
use crate::kinds::{HoldReason, QueueKind};
use crate::sys::prefetch::Address;
use crate::sys::sync::Mutex;
use crate::sys::time::{Millis, Time};
use crate::types::content::Content;
use crate::types::head_version::HeadVersion;
use crate::types::id::MessageId;
use crate::types::options::Options;

/// The one allocation of a message, shared by its lane and its deliveries.
pub(crate) type Node<P> = Shared<Stored<P>>;
/// A delivery's reference to its node.
pub(crate) type LentNode<P> = Lent<Stored<P>>;
/// A node that is not in a lane yet.
pub(crate) type NewNode<P> = Box<Linked<Stored<P>>>;

/// What the rules read of a message's payload.
pub(crate) trait Carried {
    /// The ID and the receive count that the message had before it came to its place in this queue,
    /// if it keeps them here.
    #[inline(always)]
    fn origin(&self) -> Option<(MessageId, u32)> {
        None
    }

    #[inline(always)]
    fn options(&self) -> Option<&Options> {
        None
    }

    /// The tenant that the message names.
    #[inline(always)]
    fn tenant(&self) -> Option<&str> {
        self.options()?.tenant()
    }

    /// Whether a lane's short paths can serve the message.
    #[inline(always)]
    fn is_plain(&self) -> bool {
        self.options().is_none_or(Options::is_plain)
    }
}

impl Carried for Content {
    #[inline(always)]
    fn origin(&self) -> Option<(MessageId, u32)> {
        Content::origin(self)
    }

    #[inline(always)]
    fn options(&self) -> Option<&Options> {
        self.options.as_deref()
    }
}

/// Only the lane's owner writes the cells. A delivery reads them after the receive that wrote them.
pub(crate) struct Stored<P> {
    pub(crate) lease: Lease,
    pub(crate) sequence: u64,
    pub(crate) sent_at: Time,
    /// What the message counts against the backlog limits.
    pub(crate) weight: u32,
    /// Counted attempts before the latest receive. The lease word says whether that one counts.
    pub(crate) earlier_attempts: AtomicCell<u32>,
    /// `NEVER` until the message is received.
    pub(crate) first_received_at: AtomicCell<Time>,
    /// `NEVER` until the message is received.
    pub(crate) last_received_at: AtomicCell<Time>,
    /// Locked around the transition that it explains, so that the two are seen together.
    pub(crate) failure: Mutex<Option<Box<FailureReason>>>,
    pub(crate) payload: P,
}

/// What a dead letter brings along from its source.
pub(crate) struct DeadLetterOrigin {
    pub(crate) sent_at: Time,
    pub(crate) first_received_at: Time,
    pub(crate) receive_count: u32,
}

/// Why the last attempt failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum FailureReason {
    LeaseExpired { receive_count: u32, deadline: Time },
    Nacked(Box<str>),
    Interrupted,
}

/// All that changes about a message, as a store keeps it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct DeliveryState {
    pub(crate) lease: SavedLease,
    pub(crate) earlier_attempts: u32,
    pub(crate) first_received_at: Time,
    pub(crate) last_received_at: Time,
    pub(crate) failure: Option<FailureReason>,
    /// The group's hold, if this message is its head.
    pub(crate) hold: Option<HoldReason>,
}

impl DeliveryState {
    /// The state of a message that was sent with no delay of its own, and has waited since.
    pub(crate) const NONE: Self = Self {
        lease: SavedLease::FRESH,
        earlier_attempts: 0,
        first_received_at: Time::NEVER,
        last_received_at: Time::NEVER,
        failure: None,
        hold: None,
    };

    /// Ends a lease whose holder died with the process, and says whether there was one. The
    /// attempt still counts, because this message may be what killed it.
    pub(crate) fn interrupt(&mut self, now: Time) -> bool {
        let was_leased = self.lease.state == LeaseState::Leased;
        if was_leased {
            self.lease.state = LeaseState::Expired;
            self.lease.time = self.lease.time.min(now.after(Millis::ZERO));
            self.failure = Some(FailureReason::Interrupted);
        }
        was_leased
    }
}

impl<P> Stored<P> {
    #[inline]
    pub(crate) fn prefetch(&self) {
        Address::of(self).prefetch(size_of::<Self>());
    }

    /// Makes a node, which gets its sequence number when it is admitted.
    #[inline(always)]
    pub(crate) fn node(sent_at: Time, weight: u32, lease: Lease, payload: P) -> NewNode<P> {
        Linked::new(Self::new(sent_at, weight, lease, payload))
    }

    #[inline(always)]
    fn new(sent_at: Time, weight: u32, lease: Lease, payload: P) -> Self {
        Self {
            lease,
            sequence: 0,
            sent_at,
            weight,
            earlier_attempts: AtomicCell::new(0),
            first_received_at: AtomicCell::new(Time::NEVER),
            last_received_at: AtomicCell::new(Time::NEVER),
            failure: Mutex::new(None),
            payload,
        }
    }

    /// A message that has yet to [`arrive`](Self::arrive).
    #[inline(always)]
    pub(crate) fn unsent(weight: u32, payload: P) -> Self {
        Self::new(Time::ZERO, weight, Lease::new(None, 0), payload)
    }

    pub(crate) fn with_state(
        sent_at: Time,
        weight: u32,
        saved: DeliveryState,
        payload: P,
    ) -> NewNode<P> {
        let mut node = Self::node(sent_at, weight, Lease::restore(saved.lease), payload);
        node.earlier_attempts.store(saved.earlier_attempts);
        node.first_received_at.store(saved.first_received_at);
        node.last_received_at.store(saved.last_received_at);
        node.failure = Mutex::new(saved.failure.map(Box::new));
        node
    }

    pub(crate) fn delivery_state(&self, hold: Option<HoldReason>) -> DeliveryState {
        DeliveryState {
            lease: self.lease.save(),
            earlier_attempts: self.earlier_attempts.load(),
            first_received_at: self.first_received_at.load(),
            last_received_at: self.last_received_at.load(),
            failure: self.failure.lock().as_deref().cloned(),
            hold,
        }
    }

    /// Leases a visible message, and returns its receive count. With `counts`, that is an attempt.
    #[inline(always)]
    pub(crate) fn start_lease(&self, now: Time, deadline: Time, counts: bool) -> u32 {
        self.last_received_at.store(now);
        if self.first_received_at.load() == Time::NEVER {
            self.first_received_at.store(now);
        }
        self.lease.grant(deadline, counts)
    }

    #[inline]
    pub(crate) fn attempts(&self, word: Snapshot) -> u32 {
        self.earlier_attempts.load().saturating_add(word.counts().into())
    }

    /// Whether an attempt has ended, and counts.
    pub(crate) fn has_failed(&self) -> bool {
        let word = self.lease.load();
        self.earlier_attempts.load() > 0 || (word.counts() && !word.is_leased() && !word.is_final())
    }

    #[inline]
    pub(crate) fn is_poison(&self, word: Snapshot, rules: &Rules) -> bool {
        rules.is_poison(self.attempts(word)) || word.state() == LeaseState::Rejected
    }

    /// When the message can next be received, if nothing else happens to it.
    #[inline]
    pub(crate) fn visible_at(&self, word: Snapshot, rules: &Rules) -> Time {
        match word.state() {
            LeaseState::Fresh => self.sent_at.after_delay(rules.delay.load()),
            LeaseState::Expired => Time::ZERO,
            _ => word.time(),
        }
    }

    #[inline(always)]
    pub(crate) fn retained_until(&self, rules: &Rules) -> Time {
        match rules.retention.load() {
            Millis::UNLIMITED => Time::NEVER,
            retention => rules.timeline.after_open_for(self.sent_at, retention),
        }
    }

    /// The caller must own the group, so that no receive falls between this and its use.
    pub(crate) fn head_version(&self, id: MessageId) -> HeadVersion {
        HeadVersion::new(id, self.lease.receive_count(), self.lease.epoch.load())
    }

    pub(crate) fn was_received(&self) -> bool {
        self.last_received_at.load() != Time::NEVER
    }

    /// When that receive's lease ran out, if that is the last failure. Its holder may not know,
    /// because an extension by receipt changes neither the receipt nor the delivery.
    pub(crate) fn expiry_of(&self, receive: u32) -> Option<Time> {
        match *self.failure.lock().as_deref()? {
            FailureReason::LeaseExpired { receive_count, deadline } if receive_count == receive => {
                Some(deadline)
            }
            _ => None,
        }
    }

    pub(crate) fn last_error(&self) -> Option<String> {
        self.failure.lock().as_deref().map(|failure| match failure {
            FailureReason::LeaseExpired { .. } => "the lease expired".to_owned(),
            FailureReason::Nacked(reason) => reason.to_string(),
            FailureReason::Interrupted => "the broker stopped while it was in flight".to_owned(),
        })
    }
}

impl<P: Carried> Stored<P> {
    /// Makes this a message that is sent now, or with an `origin`, moved here.
    #[inline]
    pub(crate) fn arrive(
        &mut self,
        rules: &Rules,
        delay: Option<Millis>,
        origin: Option<&DeadLetterOrigin>,
        now: Time,
    ) {
        // On a standard queue the delay is fixed now. On FIFO it follows later changes.
        let fixed_delay = || (rules.kind == QueueKind::Standard).then(|| rules.delay.load());
        let visible_at = match self.payload.options().and_then(|options| options.enqueue_at) {
            Some(time) => {
                Some(Time::from_millis(rules.timeline.to_broker_time(time).millis_rounded_up()))
            }
            None => delay.or_else(fixed_delay).map(|delay| {
                rules.note_delay(delay);
                now.after_delay(delay)
            }),
        };
        self.sent_at = origin.map_or(now, |origin| origin.sent_at);
        self.lease = Lease::new(visible_at, origin.map_or(0, |origin| origin.receive_count));
        if let Some(origin) = origin {
            self.first_received_at.store(origin.first_received_at);
        }
    }

    /// The node that takes the place of this scheduled message as it joins its group. `payload`
    /// has the [joined](Options::joined) options, and the caller gives the sequence number.
    pub(crate) fn joined(&self, payload: P, now: Time) -> NewNode<P> {
        Self::node(now, self.weight, Lease::new(Some(Time::ZERO), 0), payload)
    }

    /// Whether the message is outside its group. Its lease word then says until when.
    #[inline]
    pub(crate) fn is_scheduled(&self) -> bool {
        self.payload.options().is_some_and(|options| options.enqueue_at.is_some())
    }

    /// Whether `next`, which joins the group right behind this message, replaces it.
    pub(crate) fn is_superseded_by(&self, next: &Self) -> bool {
        let supersedes =
            |one: &Self| one.payload.options().is_some_and(|options| options.supersedes);
        supersedes(next) && !next.is_scheduled() && supersedes(self) && !self.was_received()
    }

    /// The message's own `expires_after`, or `UNLIMITED`.
    #[inline]
    pub(crate) fn time_to_live(&self) -> Millis {
        let length = self.payload.options().and_then(|options| options.expires_after);
        length.map_or(Millis::UNLIMITED, Millis::rounded_up)
    }

    /// The end of the message's own `expires_after`, if it is in its group.
    #[inline]
    pub(crate) fn expires_at(&self, rules: &Rules) -> Time {
        match self.time_to_live() {
            Millis::UNLIMITED => Time::NEVER,
            length => rules.timeline.after_open_for(self.sent_at, length),
        }
    }

    /// How the message is to be counted, if its time in the queue is over.
    #[inline(always)]
    pub(crate) fn expiry(&self, word: Snapshot, rules: &Rules, now: Time) -> Option<Counter> {
        if self.expires_at(rules) <= now && !word.is_leased() {
            Some(Counter::Expired)
        } else {
            (self.retained_until(rules) <= now).then_some(Counter::ExpiredByRetention)
        }
    }
}

/// What never changes about a message, beside its payload.
#[derive(Clone, Copy)]
pub(crate) struct MessageHeader<'a> {
    pub(crate) sequence: u64,
    pub(crate) sent_at: Time,
    pub(crate) group: &'a str,
    /// The lane's key, on a standard queue. On a FIFO queue the key follows from the group.
    pub(crate) lane: Option<u128>,
}

impl MessageHeader<'_> {
    pub(crate) fn suits(&self, kind: QueueKind) -> bool {
        self.lane.is_some() == (kind == QueueKind::Standard)
    }
}
