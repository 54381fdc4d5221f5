//! All that a report needs to know of a queue, in one pass over its groups.

use std::collections::BTreeMap;
use std::time::Duration;

use super::backlog::{Backlog, Census};
use super::counters::Marks;
use super::fingerprint::Fingerprint;
use super::rules::Rules;
use super::turn::Turn;
use super::{Engine, PAUSED, Payload};
use crate::atomic::LeaseState;
use crate::config::QueueKind;
use crate::group::{Blocked, GroupInfo};
use crate::histogram::Histogram;
use crate::stats::Stats;
use crate::time::Time;

/// How many of the most stuck groups a survey lists.
pub(crate) const STUCK_GROUPS: usize = 100;

#[derive(Clone, Debug, Default)]
pub(crate) struct Survey {
    pub(crate) stats: Stats,
    pub(crate) handling_time: Histogram,
    pub(crate) marks: Marks,
    /// On a standard queue, each is one message.
    pub(crate) stuck: Vec<GroupInfo>,
    pub(crate) deepest: Option<Deepest>,
    /// The longest that the head of a group with work to do has waited for a consumer.
    pub(crate) longest_wait: Duration,
    /// Only on a standard queue.
    pub(crate) noise: Option<Noise>,
}

#[derive(Clone, Debug)]
pub(crate) struct Deepest {
    pub(crate) name: String,
    pub(crate) depth: u64,
    pub(crate) weight: u64,
}

/// SQS's view of a standard queue, in which a group that has much of the work in flight is noisy.
#[derive(Clone, Debug)]
pub(crate) struct Noise {
    pub(crate) noisy_groups: u64,
    /// The counts and the oldest age of the other messages.
    pub(crate) quiet: Stats,
}

impl Noise {
    pub(crate) fn least_in_flight(whole_queue: &Stats) -> u64 {
        (whole_queue.in_flight / 10 + 1).max(30)
    }
}

/// Keeps the `limit` groups that are most stuck.
pub(super) struct MostStuck {
    limit: usize,
    groups: BTreeMap<(u8, Time, Fingerprint), GroupInfo>,
}

impl MostStuck {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, groups: BTreeMap::new() }
    }

    /// Describing a group allocates, so that waits until the group is known to make the list.
    pub(super) fn offer<P: Payload>(&mut self, turn: &Turn<'_, P>, blocked: Option<Blocked>) {
        let (lane, backlog) = (turn.lane(), &turn.core.backlog);
        let urgency = match blocked {
            Some(Blocked::Held(_)) => 0,
            Some(Blocked::Paused) => 1,
            _ if backlog.head().is_some_and(|head| head.has_failed()) => 2,
            Some(Blocked::InFlight) => 3,
            Some(Blocked::BackingOff | Blocked::Delayed) => 4,
            Some(Blocked::QueuePaused) | None => 5,
        };
        let rank = (urgency, backlog.head().map_or(Time::NEVER, |head| head.sent_at), lane.key);
        let last = self.groups.keys().next_back().filter(|_| self.groups.len() == self.limit);
        if last.is_none_or(|&last| rank < last) {
            self.groups.extend(lane.engine.describe(turn).map(|group| (rank, group)));
        }
        if self.groups.len() > self.limit {
            self.groups.pop_last();
        }
    }

    pub(super) fn into_groups(self) -> Vec<GroupInfo> {
        self.groups.into_values().collect()
    }
}

impl<P: Payload> Engine<P> {
    pub(crate) fn survey_groups(&self) -> Survey {
        let (mut survey, mut stuck) = (Survey::default(), MostStuck::new(STUCK_GROUPS));
        let mut in_flight_by_label = BTreeMap::<Box<str>, u64>::new();
        let (is_standard, is_paused) =
            (self.kind() == QueueKind::Standard, self.has_status(PAUSED));
        let stats = self.stats_and(|turn, census| {
            let (lane, backlog) = (turn.lane(), &turn.core.backlog);
            let blocked = backlog.blocked(&self.rules, is_paused, turn.now());
            stuck.offer(turn, blocked);
            if matches!(blocked, None | Some(Blocked::InFlight)) {
                let group = (census, backlog.delayed_until());
                let wait = backlog.head_has_waited(&self.rules, group, turn.now());
                survey.longest_wait = survey.longest_wait.max(wait);
            }
            if census.depth > survey.deepest.as_ref().map_or(0, |deepest| deepest.depth) {
                let (name, depth) = (lane.name.to_string(), census.depth);
                survey.deepest = Some(Deepest { name, depth, weight: lane.rough_weight() });
            }
            if is_standard && census.in_flight > 0 && !lane.name.is_empty() {
                *in_flight_by_label.entry(lane.name.clone()).or_default() += census.in_flight;
            }
        });
        Survey {
            noise: is_standard.then(|| self.noise(&stats, in_flight_by_label)),
            stats,
            handling_time: self.counters.handling_time(),
            marks: self.counters.marks(),
            stuck: stuck.into_groups(),
            ..survey
        }
    }

    fn noise(&self, whole: &Stats, mut noisy: BTreeMap<Box<str>, u64>) -> Noise {
        noisy.retain(|_, in_flight| *in_flight >= Noise::least_in_flight(whole));
        if noisy.is_empty() {
            return Noise { noisy_groups: 0, quiet: whole.clone() };
        }
        let mut quiet = Stats::default();
        self.directory.for_each(|lane| {
            if !noisy.contains_key(&lane.name) {
                lane.visit(|turn| turn.add_to(&mut quiet));
            }
        });
        Noise { noisy_groups: noisy.len() as u64, quiet }
    }
}

impl<P> Backlog<P> {
    /// For a head that is ready or in flight. Its delays and earlier attempts are not waiting.
    ///
    /// A lease takes the place of the head's own delay, so the caller gives a time by which that ended.
    pub(crate) fn head_has_waited(
        &self,
        rules: &Rules,
        (group, delayed_until): (Census, Time),
        now: Time,
    ) -> Duration {
        let Some(head) = self.head() else { return Duration::ZERO };
        let (word, received_at) = (head.lease.load(), head.last_received_at.load());
        let last_event = received_at.finite().unwrap_or(head.sent_at);
        match word.state() {
            // Where every group is busy no head is ready, however long the backlog is.
            LeaseState::Leased
                if group.depth > group.in_flight
                    && received_at == head.first_received_at.load() =>
            {
                let visible_at = head.sent_at.after(rules.delay.load()).max(delayed_until);
                received_at.since(visible_at)
            }
            LeaseState::Leased | LeaseState::Acked | LeaseState::Removed => Duration::ZERO,
            LeaseState::Expired => now.since(word.time()),
            _ => now.since(head.visible_at(word, rules).max(last_event)),
        }
    }
}
