//! All that a report needs to know of a queue, in one pass over its groups.

use std::collections::BTreeMap;
use std::time::Duration;

use super::backlog::Backlog;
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
    /// The longest that a message which could be received now has waited.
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
            Some(Blocked::InFlight | Blocked::BackingOff | Blocked::Delayed) => 2,
            Some(Blocked::QueuePaused) | None => 3,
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
            if blocked.is_none() {
                survey.longest_wait =
                    survey.longest_wait.max(backlog.head_has_waited(&self.rules, turn.now()));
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
    /// For a head that is ready. Its delays and earlier attempts are not waiting.
    pub(crate) fn head_has_waited(&self, rules: &Rules, now: Time) -> Duration {
        self.head().map_or(Duration::ZERO, |head| {
            let word = head.lease.load();
            let ready_at = match word.state() {
                LeaseState::Expired => word.time(),
                _ => head.visible_at(word, rules),
            };
            let last_event = head.last_received_at.load().finite().unwrap_or(head.sent_at);
            now.since(ready_at.max(last_event))
        })
    }
}
