//! Looking at a queue without changing it. Each lane is owned only while it is read.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::guard::LaneGuard;
use super::scan::end_slice_after;
use super::snapshot::MostStuck;
use super::{CLOSED, Engine, PAUSED, Payload, View};
use crate::error::Result;
use crate::limits::check_range;
use crate::rules::backlog::GroupCounts;
use crate::rules::counters::Counter;
use crate::rules::message::{Node, Stored};
use crate::types::group::{Blocked, GroupCursor, GroupInfo, GroupPage, GroupQuery, MessageState};
use crate::types::stats::{Stats, Totals};

impl<P: Payload> Engine<P> {
    pub(crate) fn totals(&self) -> Totals {
        let joins = self.joins.lock();
        let numbered = self.last_sequence() - (u64::from(self.epoch) << 32);
        let sent = numbered - self.counters.sum(Counter::Joined);
        drop(joins);
        self.counters.totals(self.recovered.load(), sent)
    }

    pub(crate) async fn stats(self: &Arc<Self>) -> Stats {
        let scan = |engine: Arc<Self>| async move { engine.stats_and(|_, _| ()).await };
        self.stats_scan.run(|| scan(self.clone())).await
    }

    /// Shows each lane to `also` on the way.
    pub(super) async fn stats_and(
        &self,
        mut also: impl FnMut(&LaneGuard<'_, P>, GroupCounts),
    ) -> Stats {
        let (mut stats, timeline) = (Stats::default(), self.timeline());
        self.scan(|lane| lane.with_lane(|guard| also(guard, guard.add_to(&mut stats)))).await;
        self.sweep_window(self.now());
        if self.keeps_history() {
            self.trim_history_now();
            let history = self.history.lock();
            (stats.history, stats.history_bytes) = (history.len() as u64, history.weight);
            stats.history_age = history.oldest().map(|oldest| timeline.age(oldest, self.now()));
        }
        Stats {
            window_keys: self.admission.keys.used(),
            backlog: self.admission.backlog.used(),
            paused: self.has_status(PAUSED),
            closed: self.has_status(CLOSED),
            totals: self.totals(),
            ..stats
        }
    }

    pub(crate) fn group(&self, name: &str) -> Result<Option<GroupInfo>> {
        self.check_wall_clock();
        Ok(self.find_lane(name)?.and_then(|lane| lane.with_lane(|guard| self.describe(guard))))
    }

    pub(crate) async fn groups(&self, query: &GroupQuery) -> Result<GroupPage> {
        self.check_has_groups()?;
        query.validate()?;
        self.check_wall_clock();
        if query.stuck_first {
            return Ok(GroupPage { groups: self.most_stuck(query).await, next: None });
        }
        let (mut groups, mut last) = (Vec::new(), None);
        let lanes = self.directory.after(query.after.as_ref().map(|cursor| cursor.0.into()));
        for (number, lane) in lanes.enumerate() {
            end_slice_after(number).await;
            let group = lane.with_lane(|guard| self.describe(guard));
            if let Some(group) =
                group.filter(|group| !query.blocked_only || group.blocked.is_some())
            {
                if groups.len() == query.limit {
                    return Ok(GroupPage { groups, next: last });
                }
                groups.push(group);
                last = Some(GroupCursor(lane.key.into()));
            }
        }
        Ok(GroupPage { groups, next: None })
    }

    async fn most_stuck(&self, query: &GroupQuery) -> Vec<GroupInfo> {
        let mut stuck = MostStuck::new(query.limit);
        self.scan(|lane| {
            lane.with_lane(|guard| {
                let blocked = self.blocked(guard);
                if blocked.is_some() || !query.blocked_only {
                    stuck.offer(guard, blocked);
                }
            });
        })
        .await;
        stuck.into_groups()
    }

    /// Lanes read the timeline of their rules, which does not look at the wall clock by itself.
    pub(super) fn check_wall_clock(&self) {
        self.timeline();
    }

    pub(super) fn blocked(&self, guard: &LaneGuard<'_, P>) -> Option<Blocked> {
        guard.core.backlog.blocked(&self.rules, self.blocked_from_outside(guard), guard.now())
    }

    pub(super) fn describe(&self, guard: &LaneGuard<'_, P>) -> Option<GroupInfo> {
        let id_of = |head: &Stored<P>| self.id_of(head.sequence, &head.payload);
        guard.core.backlog.describe(
            &guard.lane().name,
            &self.rules,
            self.blocked_from_outside(guard),
            id_of,
            guard.now(),
        )
    }

    /// The `limit` messages with the lowest sequence numbers above `after`.
    pub(crate) async fn peek(
        &self,
        group: Option<&str>,
        after: u64,
        limit: usize,
    ) -> Result<impl Iterator<Item = (View<P>, MessageState)>> {
        check_range("peek limit", limit as u64, 1, u64::MAX)?;
        let mut oldest = BTreeMap::new();
        for (number, lane) in self.lanes_of(group)?.enumerate() {
            end_slice_after(number).await;
            if !lane.has_label(group) {
                continue;
            }
            let newest_kept = oldest.keys().next_back().filter(|_| oldest.len() == limit).copied();
            let found = lane.with_lane(|guard| {
                let backlog = &guard.core.backlog;
                let first = |nodes: &mut dyn Iterator<Item = &Node<P>>| -> Vec<_> {
                    nodes
                        .take_while(|node| newest_kept.is_none_or(|newest| node.sequence < newest))
                        .filter_map(|node| {
                            let state = backlog.state_of(node, &self.rules, guard.now())?;
                            Some((node.sequence, (View::of(&lane, node), state)))
                        })
                        .take(limit)
                        .collect()
                };
                [first(&mut backlog.after(after)), first(&mut backlog.scheduled_after(after))]
            });
            oldest.extend(found.into_iter().flatten());
            while oldest.len() > limit {
                oldest.pop_last();
            }
        }
        Ok(oldest.into_values())
    }
}

impl<P: Payload> LaneGuard<'_, P> {
    pub(super) fn add_to(&self, stats: &mut Stats) -> GroupCounts {
        let backlog = &self.core.backlog;
        let counts = backlog.counts(self.rules(), self.now());
        stats.visible += counts.depth - counts.in_flight - counts.delayed;
        stats.in_flight += counts.in_flight;
        stats.delayed += counts.delayed;
        stats.scheduled += counts.scheduled;
        stats.groups += u64::from(counts.depth > 0 || backlog.paused);
        stats.in_flight_groups += u64::from(counts.in_flight > 0);
        stats.held_groups += u64::from(backlog.hold.is_some());
        stats.paused_groups += u64::from(backlog.paused);
        let age = backlog.head().map(|head| self.rules().timeline.age(head.sent_at, self.now()));
        stats.oldest_age = stats.oldest_age.max(age);
        counts
    }
}
