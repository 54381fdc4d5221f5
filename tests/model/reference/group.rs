//! One group and its messages.

use std::time::Duration;

use laneq::{HoldReason, MessageState, PoisonPolicy, QueueConfig};

use super::{Letter, Origin, Seen, Time, end_of};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lease {
    /// With no delay of its own, it follows the queue's.
    NotYet {
        delay: Option<Duration>,
    },
    Live {
        since: Time,
        until: Time,
    },
    Expired {
        at: Time,
    },
    Released {
        visible_at: Time,
    },
    /// By a permanent nack.
    Rejected,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub seen: Seen,
    pub lease: Lease,
    /// Whether the latest receive is one of `seen.attempts`.
    pub charged: bool,
    /// The receive count and deadline of the lease whose expiry is the last error.
    pub expiry: Option<(u32, Time)>,
    /// How long the store has been closed since the send, which retention does not count.
    pub downtime: Duration,
}

/// What a message counts against the backlog limits.
pub fn weight(letter: &Letter, origin: Option<&Origin>) -> u64 {
    let length = |text: &Option<String>| text.as_ref().map_or(0, String::len);
    let attributes: usize = letter.attributes.iter().map(|(k, v)| 64 + k.len() + v.len()).sum();
    let names = length(&letter.group) + length(&letter.dedup_id);
    let reason = origin.map_or(0, |origin| length(&origin.reason));
    (200 + letter.body.len() + names + attributes + reason) as u64
}

impl Stored {
    pub fn in_flight(&self) -> bool {
        matches!(self.lease, Lease::Live { .. })
    }

    pub fn visible_at(&self, config: &QueueConfig) -> Time {
        match self.lease {
            Lease::NotYet { delay } => {
                end_of(self.seen.sent_at, delay.unwrap_or(config.get_delay()))
            }
            Lease::Live { until: at, .. }
            | Lease::Expired { at }
            | Lease::Released { visible_at: at } => at,
            Lease::Rejected => Time::ZERO,
        }
    }

    pub fn retained_until(&self, config: &QueueConfig) -> Time {
        end_of(self.seen.sent_at + self.downtime, config.get_retention())
    }

    pub fn is_poison(&self, config: &QueueConfig) -> bool {
        match config.get_poison_policy() {
            _ if self.lease == Lease::Rejected => true,
            PoisonPolicy::HoldAfter(max) | PoisonPolicy::DeadLetterAfter(max) => {
                !self.in_flight() && self.seen.attempts >= max
            }
            _ => false,
        }
    }

    /// Whether, as poison, it goes to the dead-letter queue rather than hold its group.
    pub fn would_move(&self, config: &QueueConfig) -> bool {
        matches!(config.get_poison_policy(), PoisonPolicy::DeadLetterAfter(_))
            || (self.lease == Lease::Rejected && config.get_dead_letter_queue().is_some())
    }

    pub fn is_deliverable(&self, config: &QueueConfig, now: Time) -> bool {
        !self.in_flight() && self.visible_at(config) <= now && !self.is_poison(config)
    }

    /// Makes the latest receive count as an attempt, or not.
    pub fn charge(&mut self, charged: bool) {
        self.seen.attempts = self.seen.attempts + u32::from(charged) - u32::from(self.charged);
        self.charged = charged;
    }

    /// Ends a live lease at no cost, and says whether there was one.
    pub fn revoke(&mut self) -> bool {
        let live = self.in_flight();
        if live {
            self.lease = Lease::Released { visible_at: Time::ZERO };
            self.charge(false);
        }
        live
    }
}

/// A ready group's place in line. The lowest is served first, and equals in any order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    /// On a standard queue, a message whose lease expired goes ahead of the others.
    Returned(u64),
    Ordinary(u64),
}

/// What the rules have yet to do to a group's head.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Due {
    Retention,
    Hold,
    DeadLetter,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Group {
    pub messages: Vec<Stored>,
    pub paused: bool,
    pub hold: Option<HoldReason>,
    pub place: Option<Place>,
    /// The sequence numbers of its acked messages.
    pub acked: Vec<u64>,
}

impl Group {
    pub fn weight(&self) -> u64 {
        self.messages.iter().map(|m| weight(&m.seen.letter, m.seen.origin.as_ref())).sum()
    }

    pub fn is_ready(&self, config: &QueueConfig, now: Time) -> bool {
        let open = !self.paused && self.hold.is_none();
        open && self.messages.first().is_some_and(|head| head.is_deliverable(config, now))
    }

    pub fn take_place(&mut self, moment: u64, is_fifo: bool) {
        let returned = !is_fifo && matches!(self.messages[0].lease, Lease::Expired { .. });
        self.place = Some(if returned { Place::Returned(moment) } else { Place::Ordinary(moment) });
    }

    pub fn due(&self, config: &QueueConfig, now: Time) -> Option<Due> {
        let head = self.messages.first()?;
        if head.retained_until(config) <= now {
            Some(Due::Retention)
        } else if self.hold.is_some() || !head.is_poison(config) {
            None
        } else if head.would_move(config) {
            Some(Due::DeadLetter)
        } else {
            Some(Due::Hold)
        }
    }

    pub fn remove_head(&mut self) {
        let gone = self.messages.remove(0).seen.sequence;
        self.hold = None;
        // The holder of a run starts on a message once it has acked the one before.
        if let Some(next) = self.messages.first_mut()
            && next.in_flight()
            && self.acked.iter().any(|acked| (gone..next.seen.sequence).contains(acked))
        {
            next.charge(true);
        }
    }

    /// Ends a hold, and says whether there was one. The head starts afresh, with no backoff.
    pub fn release_hold(&mut self) -> bool {
        let held = self.hold.take().is_some();
        if held {
            let head = &mut self.messages[0];
            if matches!(head.lease, Lease::Live { .. } | Lease::Released { .. } | Lease::Rejected) {
                head.lease = Lease::Released { visible_at: Time::ZERO };
            }
            head.charged = false;
            head.seen.attempts = 0;
        }
        held
    }

    pub fn state_of(&self, index: usize, config: &QueueConfig, now: Time) -> MessageState {
        let message = &self.messages[index];
        match self.hold {
            _ if message.in_flight() => MessageState::InFlight,
            Some(reason) if index == 0 => MessageState::Held(reason),
            _ if message.visible_at(config) > now => MessageState::Delayed,
            _ => MessageState::Visible,
        }
    }
}
