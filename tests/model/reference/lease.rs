//! Receiving and settling.

use laneq::LeaseEnd;

use super::group::{Group, Lease, Stored};
use super::queue::{GroupKey, Queue};
use super::{Answer, Claim, Model, QueueNo, Refusal, Request, Seen, Time, Verdict};
use super::{MAX_STATES, Undecided, add_new, check_duration, end_of, require};

/// Messages, each with the end of its lease.
pub type Batch = Vec<(Seen, Time)>;

impl Request {
    fn wants_more(self, taken: usize) -> bool {
        taken < self.max && (taken == 0 || !self.one_group)
    }
}

impl Model {
    /// One poll of a receive that began at `began`, or `None` while it must go on waiting.
    ///
    /// Between groups that became ready together, the sequence numbers in `preferred` decide.
    pub fn receive(
        &mut self,
        queue: QueueNo,
        request: Request,
        began: Time,
        preferred: &[u64],
    ) -> Answer<Option<Batch>> {
        require(request.max > 0, "batch size")?;
        check_duration(request.visibility.flatten(), "visibility_timeout")?;
        let wait = request.wait.filter(|&wait| wait != Time::MAX);
        check_duration(wait, "wait")?;
        let now = self.now;
        let queue = self.alive(queue)?;
        let mut batch = Batch::new();
        while request.wants_more(batch.len())
            && let Some(key) = queue.next_in_line(preferred.get(batch.len()).copied())
        {
            batch.extend(queue.lease_run(&key, request, batch.len(), now));
        }
        if batch.is_empty() {
            if queue.is_drained() && request.wait != Some(Time::ZERO) {
                return Err(Refusal::Drained);
            }
            if now < end_of(began, wait) {
                return Ok(None);
            }
            queue.totals.empty_receives += 1;
        }
        Ok(Some(batch))
    }

    /// Every state that a valid receive can lead to, for one whose answer nobody saw.
    pub fn receive_unseen(self, queue: QueueNo, request: Request) -> Result<Vec<Self>, Undecided> {
        let (mut open, mut finished) = (vec![(self, 0)], Vec::new());
        while !open.is_empty() {
            for (model, taken) in std::mem::take(&mut open) {
                let mut tied = model.queues[queue].first_in_line();
                if tied.is_empty() || !request.wants_more(taken) {
                    add_new(&mut finished, model);
                    continue;
                }
                let groups = &model.queues[queue].groups;
                let depth = |key| if request.leading_run { groups[key].messages.len() } else { 1 };
                // If there is room for them all, their order leaves no trace.
                if !request.one_group
                    && tied.iter().map(depth).sum::<usize>() <= request.max - taken
                {
                    tied.truncate(1);
                }
                for key in tied {
                    let mut next = model.clone();
                    let run = next.queues[queue].lease_run(&key, request, taken, model.now);
                    add_new(&mut open, (next, taken + run.len()));
                }
                if open.len() + finished.len() > MAX_STATES {
                    return Err(Undecided);
                }
            }
        }
        Ok(finished)
    }

    /// What a settling call checks before it looks at any lease.
    pub fn check_verdict(verdict: &Verdict) -> Answer<()> {
        match *verdict {
            Verdict::Ack | Verdict::Reject(_) => Ok(()),
            Verdict::Nack { delay, .. } => check_duration(delay, "nack delay"),
            Verdict::Extend(timeout) => check_duration(timeout, "lease extension"),
        }
    }

    /// What a batch checks before it settles its entries one by one.
    pub fn begin_batch(&mut self, queue: QueueNo, verdict: &Verdict) -> Answer<()> {
        Self::check_verdict(verdict)?;
        self.alive(queue).map(drop)
    }

    pub fn settle(&mut self, number: QueueNo, claim: Claim, verdict: &Verdict) -> Answer<()> {
        Self::check_verdict(verdict)?;
        if claim.by_receipt {
            self.alive(number)?;
        }
        require(claim.queue == number, "receipt")?;
        let now = self.now;
        self.alive(number)?.settle(claim, verdict, now)
    }
}

impl Queue {
    /// The groups that share the first place.
    fn first_in_line(&self) -> Vec<GroupKey> {
        let first = self.groups.values().filter_map(|group| group.place).min();
        let is_first = |group: &Group| group.place.is_some() && group.place == first;
        let tied = self.groups.iter().filter(|(_, group)| is_first(group) && !self.paused);
        tied.map(|(key, _)| key.clone()).collect()
    }

    fn next_in_line(&self, preferred: Option<u64>) -> Option<GroupKey> {
        let head = |key: &GroupKey| self.groups[key].messages[0].seen.sequence;
        self.first_in_line().into_iter().min_by_key(|key| Some(head(key)) != preferred)
    }

    fn lease_run(&mut self, key: &GroupKey, request: Request, taken: usize, now: Time) -> Batch {
        let max = if request.leading_run { request.max - taken } else { 1 };
        let config = &self.config;
        let until = end_of(now, request.visibility.unwrap_or(config.get_visibility_timeout()));
        let group = self.groups.get_mut(key).unwrap();
        group.place = None;
        let run = group.messages.iter_mut().take_while(|m| m.is_deliverable(config, now));
        let mut batch = Batch::new();
        for message in run.take(max) {
            self.totals.received += 1;
            let inherited = message.seen.origin.as_ref().map_or(0, |origin| origin.receive_count);
            self.totals.redelivered += u64::from(message.seen.receive_count > inherited);
            message.lease = Lease::Live { since: now, until };
            message.seen.receive_count += 1;
            message.seen.first_received_at.get_or_insert(now);
            message.charged = false;
            message.charge(batch.is_empty() || config.get_count_every_receive());
            batch.push((message.seen.clone(), until));
        }
        batch
    }

    fn settle(&mut self, claim: Claim, verdict: &Verdict, now: Time) -> Answer<()> {
        let is_fifo = self.is_fifo();
        let found = self.groups.values_mut().find_map(|group| {
            let index = group.messages.iter().position(|m| m.seen.sequence == claim.sequence)?;
            Some((group, index))
        });
        let Some((group, index)) = found else { return self.settle_departed(claim, verdict, now) };
        let message = &mut group.messages[index];

        let receive_count = message.seen.receive_count;
        if let Err(lost) = message.check_lease(claim, now) {
            self.totals.late_acks += u64::from(*verdict == Verdict::Ack);
            // A standard queue has no order to protect, so it goes ahead.
            if is_fifo {
                return Err(lost);
            }
        }

        match verdict {
            Verdict::Ack => {
                self.totals.acked += 1;
                self.acked.insert(claim.sequence, receive_count);
                self.history.add(message, now);
                group.acked.push(claim.sequence);
                match index {
                    0 => group.remove_head(),
                    _ => drop(group.messages.remove(index)),
                }
            }
            Verdict::Nack { delay, counted, reason } => {
                message.lease = Lease::Released { visible_at: end_of(now, *delay) };
                message.charge(message.charged && *counted);
                if *counted || (reason.is_some() && message.seen.attempts == 0) {
                    message.seen.last_error = reason.clone();
                    message.expiry = None;
                }
            }
            Verdict::Reject(reason) => {
                (message.lease, message.expiry) = (Lease::Rejected, None);
                message.seen.last_error = reason.clone();
            }
            Verdict::Extend(timeout) => {
                let since = if let Lease::Live { since, .. } = message.lease { since } else { now };
                message.lease = Lease::Live { since, until: end_of(now, *timeout) };
                if index == 0 {
                    group.place = None;
                }
            }
        }
        Ok(())
    }

    fn settle_departed(&mut self, claim: Claim, verdict: &Verdict, now: Time) -> Answer<()> {
        if *verdict == Verdict::Ack {
            // A receipt cannot tell how its message left, so it is believed until its deadline.
            let is_repeat = match claim.by_receipt {
                true => now < claim.deadline,
                false => self.acked.get(&claim.sequence) == Some(&claim.receive_count),
            };
            if is_repeat || !self.is_fifo() {
                return Ok(());
            }
            self.totals.late_acks += 1;
        }
        Err(departed(claim, now))
    }

    /// A commit takes no ack for a repeat, or its sends would be repeated too.
    pub(super) fn require_message(&mut self, claim: Claim, now: Time) -> Answer<()> {
        if self.messages().any(|message| message.seen.sequence == claim.sequence) {
            return Ok(());
        }
        self.totals.late_acks += u64::from(claim.deadline <= now);
        Err(departed(claim, now))
    }

    /// For a commit, which needs it on either kind of queue.
    pub(super) fn require_live_lease(&mut self, claim: Claim, now: Time) -> Answer<()> {
        let message = self.messages().find(|m| m.seen.sequence == claim.sequence).unwrap();
        message.check_lease(claim, now).inspect_err(|_| self.totals.late_acks += 1)
    }
}

fn departed(claim: Claim, now: Time) -> Refusal {
    let late_by = now.saturating_sub(claim.deadline);
    Refusal::LeaseLost { cause: LeaseEnd::Removed, late_by, receive_count: None }
}

impl Stored {
    fn check_lease(&self, claim: Claim, now: Time) -> Answer<()> {
        let (cause, deadline) = match self.lease {
            _ if self.seen.receive_count != claim.receive_count => {
                let expiry = self.expiry.filter(|&(count, _)| count == claim.receive_count);
                (LeaseEnd::Superseded, expiry.map_or(claim.deadline, |(_, at)| at))
            }
            Lease::Live { .. } => return Ok(()),
            Lease::Expired { at } => (LeaseEnd::Expired, at),
            _ => (LeaseEnd::Released, claim.deadline),
        };
        let (late_by, receive_count) =
            (now.saturating_sub(deadline), Some(self.seen.receive_count));
        Err(Refusal::LeaseLost { cause, late_by, receive_count })
    }
}
