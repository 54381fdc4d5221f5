//! One message: its status, and cancelling it.

use laneq::{DedupScope, MessageState, Status, limits};

use super::group::Lease;
use super::queue::{GroupKey, Queue};
use super::{Answer, Id, Letter, Model, NEVER, QueueNo, Refusal, Seen, Time, check_name};

#[derive(Clone, Debug)]
pub enum Wanted {
    Id(Id),
    DedupId(String),
}

/// Names one message.
#[derive(Clone, Debug)]
pub struct Search {
    pub wanted: Wanted,
    pub group: Option<String>,
}

/// What has become of one message.
#[derive(Clone, Debug, PartialEq)]
pub struct Fate {
    pub status: Status,
    pub id: Option<Id>,
    pub group: Option<String>,
    pub ahead: u64,
    pub until: Option<Time>,
    pub receive_count: u32,
    pub last_error: Option<String>,
}

impl Fate {
    fn new(status: Status, id: Option<Id>) -> Self {
        Self { status, id, group: None, ahead: 0, until: None, receive_count: 0, last_error: None }
    }

    fn of(status: Status, seen: &Seen) -> Self {
        Self {
            group: Some(seen.letter.group.clone().unwrap_or_default()),
            receive_count: seen.receive_count,
            last_error: seen.last_error.clone(),
            ..Self::new(status, Some(seen.id))
        }
    }
}

impl Search {
    fn matches(&self, id: Id, letter: &Letter) -> bool {
        (self.group.is_none() || self.group == letter.group)
            && match &self.wanted {
                Wanted::Id(wanted) => *wanted == id,
                Wanted::DedupId(wanted) => letter.dedup_id.as_ref() == Some(wanted),
            }
    }
}

impl Model {
    /// Every answer that is right. There are several if messages share a deduplication ID.
    pub fn status(&self, queue: QueueNo, search: &Search) -> Answer<Vec<Fate>> {
        let searches = self.searches(queue, search)?;
        for search in &searches {
            let fates = self.locate(queue, search)?;
            if !fates.is_empty() {
                return Ok(fates);
            }
        }
        let id = if let Wanted::Id(id) = searches[0].wanted { Some(id) } else { None };
        Ok(vec![Fate::new(Status::Gone, id)])
    }

    /// Every answer that is right, each with the state that it leaves.
    pub fn cancel(mut self, number: QueueNo, search: &Search) -> Vec<(Answer<bool>, Self)> {
        let found = self.searches(number, search).and_then(|searches| {
            let queue = self.alive(number)?;
            Ok(searches.iter().map(|search| queue.search(search)).find(|found| !found.is_empty()))
        });
        let Ok(Some(found)) = found else { return vec![(found.map(|_| false), self)] };
        let outcomes = found.into_iter().map(|(key, index)| {
            let mut model = self.clone();
            (model.queues[number].cancel(&key, index).map(|()| true), model)
        });
        outcomes.collect()
    }

    /// The send whose key is in the window comes before any other with that deduplication ID.
    fn searches(&self, number: QueueNo, search: &Search) -> Answer<Vec<Search>> {
        let Search { wanted, group } = search;
        let id = if let Wanted::DedupId(id) = wanted { Some(id) } else { None };
        id.iter().try_for_each(|id| check_name(id, limits::DEDUP_ID_BYTES, "dedup_id"))?;
        group.iter().try_for_each(|group| check_name(group, limits::GROUP_BYTES, "group"))?;
        let queue = self.readable(number)?;
        let scope = match queue.config.get_dedup_scope() {
            DedupScope::Group => group.clone().map(Some),
            _ => Some(None),
        };
        let original = scope.zip(id.cloned()).and_then(|key| queue.window.get(&key));
        let original = original.map(|&(sequence, _)| Wanted::Id((number, sequence)));
        let all = original.into_iter().chain([wanted.clone()]);
        Ok(all.map(|wanted| Search { wanted, group: group.clone() }).collect())
    }

    fn locate(&self, number: QueueNo, search: &Search) -> Answer<Vec<Fate>> {
        let queue = &self.queues[number];
        let here = queue.search(search).into_iter();
        let mut fates = Vec::from_iter(here.map(|(key, index)| queue.fate(&key, index, self.now)));
        let target = queue.config.get_dead_letter_queue().filter(|&name| name != queue.name);
        if let Some(target) = target.filter(|_| fates.is_empty()) {
            self.check_open()?;
            let all = self.find(target).into_iter().flat_map(|found| self.queues[found].messages());
            for seen in all.map(|m| &m.seen).filter(|seen| search.matches(seen.id, &seen.letter)) {
                let origin = seen.origin.iter().filter(|origin| origin.source == queue.name);
                fates.extend(origin.map(|origin| Fate {
                    receive_count: origin.receive_count,
                    last_error: origin.reason.clone(),
                    ..Fate::of(Status::DeadLettered, seen)
                }));
            }
        }
        if fates.is_empty() && !queue.config.get_keep_history().is_zero() {
            // A search of the history is a replay, which a closed broker refuses.
            if let Wanted::DedupId(_) = search.wanted {
                self.check_open()?;
            }
            let acked =
                queue.history.messages().filter(|kept| search.matches(kept.id, &kept.letter));
            fates.extend(acked.map(|kept| Fate::new(Status::Acked, Some(kept.id))));
        }
        Ok(fates)
    }
}

impl Queue {
    /// The group of each match, and its index among [all](super::group::Group::all) its messages.
    fn search(&self, search: &Search) -> Vec<(GroupKey, usize)> {
        let found = self.groups.iter().flat_map(|(key, group)| {
            let all = group.all().enumerate();
            let matches = all.filter(|(_, m)| search.matches(m.seen.id, &m.seen.letter));
            matches.map(move |(index, _)| (key.clone(), index))
        });
        found.collect()
    }

    fn fate(&self, key: &GroupKey, index: usize, now: Time) -> Fate {
        let group = &self.groups[key];
        let Some(message) = group.messages.get(index) else {
            let (time, message) = &group.scheduled[index - group.messages.len()];
            return Fate { until: Some(*time), ..Fate::of(Status::Scheduled, &message.seen) };
        };
        let until = Some(message.visible_at(&self.config)).filter(|&until| until != NEVER);
        let (status, until) = match (group.state_of(index, &self.config, now), message.lease) {
            (MessageState::InFlight, _) => (Status::InFlight, until),
            (MessageState::Delayed, Lease::NotYet { .. }) => (Status::Delayed, until),
            (MessageState::Delayed, _) => (Status::BackingOff, until),
            (MessageState::Held(reason), _) => (Status::Held(reason), None),
            _ => (Status::Waiting, None),
        };
        Fate { ahead: index as u64, until, ..Fate::of(status, &message.seen) }
    }

    fn cancel(&mut self, key: &GroupKey, index: usize) -> Answer<()> {
        let group = self.groups.get_mut(key).unwrap();
        let behind = group.messages.len().saturating_sub(index + 1);
        let rule = match group.messages.get(index) {
            Some(message) if message.in_flight() => return Err(Refusal::InFlight),
            Some(_) => {
                group.remove(index);
                if index == 0 { "cancelled head" } else { "cancelled behind the head" }
            }
            None => {
                group.scheduled.remove(index - group.messages.len());
                "cancelled while scheduled"
            }
        };
        self.applied.note(rule, true);
        self.applied.note("cancelled deep in a group", index.min(behind) > 64);
        self.totals.cancelled += 1;
        Ok(())
    }
}
