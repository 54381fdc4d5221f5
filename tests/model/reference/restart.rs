//! What a store keeps of a broker, and what an open makes of that.

use std::time::Duration;

use laneq::QueueConfig;

use super::group::{Group, Lease, Place, Stored};
use super::queue::Queue;
use super::{Letter, MAX_STATES, Model, QueueNo, Time, Undecided, add_new, end_of};

#[derive(Clone, Copy)]
pub struct Restart {
    pub now: Time,
    /// How long the store has been closed in all.
    pub downtime: Duration,
    pub epoch: u32,
    pub keep_leases: bool,
    /// How many queues there have been. One that a crash took back does not pass its number on.
    pub queues_created: usize,
}

impl Model {
    /// Every state that opening the store can lead to. No timer ran while it was closed.
    pub fn restart(mut self, restart: Restart) -> Result<Vec<Self>, Undecided> {
        let base = u64::from(restart.epoch) << 32;
        let gone = Queue { deleted: true, ..Queue::new("", QueueConfig::fifo(), 0) };
        self.queues.resize(restart.queues_created, gone.clone());
        let downtime = restart.downtime - std::mem::replace(&mut self.downtime, restart.downtime);
        for queue in &mut self.queues {
            let old = std::mem::replace(queue, gone.clone());
            if !old.deleted {
                *queue = old.reopened(base, downtime, restart);
            }
        }
        for store in self.fact_stores.values_mut() {
            store.reopen(restart.now, restart.keep_leases);
        }
        (self.now, self.sequence_base) = (restart.now, base);
        let mut states = vec![self.clone()];
        for (number, queue) in self.queues.into_iter().enumerate() {
            let histories = queue.history.reopened(restart.now, downtime)?;
            let with_each = |state: Self| {
                histories.iter().map(move |history| {
                    let mut state = state.clone();
                    state.queues[number].history = history.clone();
                    state
                })
            };
            states = states.into_iter().flat_map(with_each).collect();
        }
        let outcomes = states.into_iter().map(|state| state.resume(base));
        Ok(outcomes.collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// Runs the timers that are due, and puts the groups in order.
    fn resume(mut self, base: u64) -> Result<Vec<Self>, Undecided> {
        self.expire();
        let order_is_saved = std::mem::take(&mut self.closed);
        for queue in &mut self.queues {
            let is_fifo = queue.is_fifo();
            for group in queue.groups.values_mut().filter(|group| !group.messages.is_empty()) {
                // Moments and sequence numbers of earlier runs are all below `base`.
                let moment = match (order_is_saved, group.place, group.messages[0].lease) {
                    (false, ..) => group.messages[0].seen.sequence,
                    (true, Some(Place::Ordinary(moment)), _) => moment,
                    (true, Some(Place::Returned(moment)), Lease::Expired { .. }) => moment,
                    (true, Some(Place::Returned(_)), _) => 0,
                    (true, None, _) => base,
                };
                group.take_place(moment, is_fifo);
                group.has_changed_tenant = false;
            }
        }
        self.moment = base + 1;
        self.react()
    }

    /// The order of groups that a clean close saved serves only the next open.
    pub fn without_saved_order(self) -> Self {
        Self { closed: false, ..self }
    }

    /// Whether a store has nothing to record between `earlier` and this state.
    pub fn is_stored_as(&self, earlier: &Self) -> bool {
        let mut stores = self.fact_stores.values().zip(earlier.fact_stores.values());
        self.closed == earlier.closed
            && self.fact_stores.keys().eq(earlier.fact_stores.keys())
            && stores.all(|(store, old)| store.is_stored_as(old, self.now))
            && self.live_queues().count() == earlier.live_queues().count()
            && self.live_queues().all(|(number, queue)| {
                earlier.queues.get(number).is_some_and(|old| queue.is_stored_as(old, self.now))
            })
    }

    /// This state, and all that [`react`](Self::react) can pass through from it.
    pub fn states_on_the_way(mut self) -> Result<Vec<Self>, Undecided> {
        let mut states = vec![self.clone()];
        self.expire();
        add_new(&mut states, self);
        let mut next = states.len() - 1;
        while let Some(model) = states.get(next).cloned() {
            for choice in model.due_steps() {
                add_new(&mut states, model.clone().after(choice));
            }
            if states.len() > MAX_STATES {
                return Err(Undecided);
            }
            next += 1;
        }
        Ok(states)
    }

    /// Whether a message behind a head is in flight or has been tried.
    pub fn has_runs(&self) -> bool {
        let groups = self.live_queues().flat_map(|(_, queue)| queue.groups.values());
        let mut followers = groups.flat_map(|group| group.messages.iter().skip(1));
        followers.any(|message| message.in_flight() || message.seen.attempts > 0)
    }

    /// The queues that exist.
    pub fn listing(&self) -> impl Iterator<Item = (QueueNo, &str, &QueueConfig)> {
        self.live_queues().map(|(number, queue)| (number, &*queue.name, &queue.config))
    }

    /// A duplicate for each live key.
    pub fn duplicates(&self, queue: QueueNo) -> Vec<Letter> {
        let letter = |(group, id): &(Option<String>, String)| Letter {
            group: group.clone().or_else(|| Some("any".to_owned())),
            dedup_id: Some(id.clone()),
            ..Letter::default()
        };
        self.queues[queue].window.keys().map(letter).collect()
    }
}

impl Queue {
    fn reopened(
        self,
        base: u64,
        downtime: Duration,
        Restart { now, keep_leases, .. }: Restart,
    ) -> Self {
        let Self { name, config, mut groups, window, history, paused, tenants, bursts, .. } = self;
        for group in groups.values_mut() {
            group.acked.clear();
            group.refused.clear();
            group.messages.iter_mut().for_each(|message| message.downtime += downtime);
            if !keep_leases {
                group.messages.iter_mut().for_each(|message| message.interrupt(now));
            }
        }
        let new = Self::new(&name, config, base);
        let mut queue = Self { groups, window, history, paused, tenants, bursts, ..new };
        queue.totals.recovered = queue.with_scheduled().count() as u64;
        let joins = queue.groups.values().any(|group| group.can_join(now));
        queue.applied.note("due while the store was closed", joins);
        queue.applied.note("recovered rate", !queue.bursts_at(now).is_empty());
        queue
    }

    fn is_stored_as(&self, earlier: &Self, now: Time) -> bool {
        fn stored<'a, K>((key, group): (K, &'a Group)) -> impl PartialEq + use<'a, K>
        where
            K: PartialEq,
        {
            (key, &group.messages, &group.scheduled, group.paused, group.hold)
        }
        let window = earlier.config.get_dedup_window();
        let live_keys = earlier.window.iter().filter(|(_, key)| now < end_of(key.1, window));
        (&self.config, self.paused, self.deleted)
            == (&earlier.config, earlier.paused, earlier.deleted)
            && self.groups.iter().map(stored).eq(earlier.groups.iter().map(stored))
            && live_keys.eq(&self.window)
            && (&self.tenants, &self.bursts) == (&earlier.tenants, &earlier.bursts_at(now))
            && earlier.history_at(now).eq(self.history.messages())
    }
}

impl Stored {
    /// Ends a lease whose holder has died. The attempt counts.
    fn interrupt(&mut self, now: Time) {
        if let Lease::Live { until, .. } = self.lease {
            self.lease = Lease::Expired { at: until.min(end_of(now, Time::ZERO)) };
            self.seen.last_error = Some("the broker stopped while it was in flight".to_owned());
            self.expiry = None;
        }
    }
}
