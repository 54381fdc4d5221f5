//! Receiving and settling.

use laneq::LeaseEnd;

use super::group::{Lease, Stored};
use super::queue::{GroupKey, Queue};
use super::turns::Turns;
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
    /// Between tenants, and groups that became ready together, the sequence numbers in `preferred`
    /// decide.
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
                let tied = model.queues[queue].next_steps(request, request.max - taken);
                if tied.is_empty() || !request.wants_more(taken) {
                    add_new(&mut finished, model);
                    continue;
                }
                for key in tied {
                    let mut next = model.clone();
                    let run = next.queues[queue].lease_run(&key, request, taken, model.now);
                    // The process is about to end, and the turns would only keep equal states apart.
                    next.queues[queue].turns = Turns::default();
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
    /// The groups of a tenant that share the first place in its line.
    fn first_in_line(&self, tenant: &str) -> Vec<GroupKey> {
        let first = self.line_of(tenant).map(|(_, group)| group.place).min();
        let tied = self.line_of(tenant).filter(|(_, group)| Some(group.place) == first);
        tied.map(|(key, _)| key.clone()).collect()
    }

    fn next_in_line(&self, preferred: Option<u64>) -> Option<GroupKey> {
        let weight = |tenant: &str| self.tenant_config(tenant).get_weight();
        let mut tenants = self.contenders();
        tenants.retain(|tenant| !self.paused && self.turns.is_fair(tenant, weight));
        let head = |key: &GroupKey| self.groups[key].messages[0].seen.sequence;
        let first = tenants.iter().flat_map(|tenant| self.first_in_line(tenant));
        first.min_by_key(|key| Some(head(key)) != preferred)
    }

    /// The groups that a receive with `room` for more can take next. Where it has room for all of
    /// them, their order leaves no trace, so one stands for the rest.
    fn next_steps(&self, request: Request, room: usize) -> Vec<GroupKey> {
        let depth = |key: &GroupKey| match request.leading_run {
            true => self.groups[key].messages.len(),
            false => 1,
        };
        let fits = |wanted: usize, room: usize| !request.one_group && wanted <= room;
        let mut tenants = if self.paused { Vec::new() } else { self.contenders() };
        let ready = tenants.iter().flat_map(|tenant| self.line_of(tenant));
        if fits(ready.map(|(key, _)| depth(key)).sum(), room) {
            tenants.truncate(1);
        }
        let mut steps = Vec::from_iter(tenants.iter().flat_map(|one| self.first_in_line(one)));
        if let [tenant] = &tenants[..]
            && fits(steps.iter().map(depth).sum(), room.min(self.allowance(tenant)))
        {
            steps.truncate(1);
        }
        steps
    }

    fn lease_run(&mut self, key: &GroupKey, request: Request, taken: usize, now: Time) -> Batch {
        let letter = self.groups[key].messages[0].seen.letter.clone();
        let tenant = self.tenant_of(&letter);
        let wanted = if request.leading_run { request.max - taken } else { 1 };
        let max = wanted.min(self.allowance(tenant));
        let config = &self.config;
        let until = end_of(now, request.visibility.unwrap_or(config.get_visibility_timeout()));
        let group = self.groups.get_mut(key).unwrap();
        group.place = None;
        let can_go = |m: &Stored| m.is_deliverable(config, now) && m.ending(config, now).is_none();
        let is_own = |m: &Stored| m.seen.letter.tenant == letter.tenant;
        let length = group.messages.iter().take_while(|m| can_go(m) && is_own(m)).count();
        let meets_another = group.messages.get(length).is_some_and(can_go);
        self.applied.note("run stopped by another tenant", length < max && meets_another);
        self.applied.note("run stopped by a limit", max < wanted.min(length));
        let run = group.messages.iter_mut().take(length);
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
        self.count_turn(tenant, batch.len(), now);
        batch
    }

    fn settle(&mut self, claim: Claim, verdict: &Verdict, now: Time) -> Answer<()> {
        let is_fifo = self.is_fifo();
        let has_no_slot = matches!(verdict, Verdict::Extend(length) if !length.is_zero())
            && self.messages().any(|m| {
                let is_waiting = m.seen.sequence == claim.sequence && !m.in_flight();
                is_waiting && self.slots(self.tenant_of(&m.seen.letter)) == 0
            });
        let found = self.groups.values_mut().find_map(|group| {
            let index = group.messages.iter().position(|m| m.seen.sequence == claim.sequence)?;
            Some((group, index))
        });
        let Some((group, index)) = found else { return self.settle_departed(claim, verdict, now) };
        let message = &mut group.messages[index];

        let receive_count = message.seen.receive_count;
        if let Err(lost) = message.check_lease(claim, now) {
            self.totals.late_acks += u64::from(*verdict == Verdict::Ack);
            // A standard queue has no order to protect, so it goes ahead, within the limits.
            self.applied.note("late extension at max_in_flight", has_no_slot && !is_fifo);
            if is_fifo || has_no_slot {
                return Err(lost);
            }
        }

        match verdict {
            Verdict::Ack => {
                self.totals.acked += 1;
                self.acked.insert(claim.sequence, receive_count);
                self.history.add(message, now);
                group.acked.push(claim.sequence);
                group.remove(index);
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
