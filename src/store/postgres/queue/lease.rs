//! The receives of one transaction: they share out the ready groups that it has locked, in the order
//! of the tenants' turns, and lease what is at their front.

use std::sync::Arc;

use super::{PgMessage, PgQueue, Version};
use crate::kinds::QueueKind;
use crate::rules::backlog::Head;
use crate::rules::counters::Counter;
use crate::rules::events::Event;
use crate::rules::request::Request;
use crate::store::postgres::database::TxnResult;
use crate::store::postgres::txn::{
    Claim, Claimed, Entry, LaneGuard, LaneId, LockSet, Ring, Turn, Txn,
};
use crate::sys::time::Millis;

pub(super) struct Receive {
    pub(super) request: Request,
    /// This is added to each lease, to cover the time until the receiver has the message.
    pub(super) allowance: Millis,
}

impl Receive {
    /// Adds the most groups and messages that this receive can take.
    pub(super) fn add_claim(&self, queue: &PgQueue, version: &Version, claim: &mut Claim) {
        let max = self.request.max as u64;
        let groups = claim.groups.saturating_add(if self.request.one_group { 1 } else { max });
        *claim = Claim {
            queue: queue.number,
            has_limits: version.limits.on_leases,
            places: groups,
            groups,
            has_jumps: queue.kind == QueueKind::Standard,
            run: claim.run.max(self.run(0) as u64),
            messages: claim.messages.saturating_add(max),
            ..Claim::default()
        };
    }

    /// The most messages that this receive takes from the next group, once it has `taken` some.
    fn run(&self, taken: usize) -> usize {
        match self.request {
            Request { one_group: true, .. } if taken > 0 => 0,
            Request { leading_run: true, max, .. } => max - taken,
            Request { max, .. } => (max - taken).min(1),
        }
    }
}

impl PgQueue {
    /// Serves `receives` in order, and returns a list for each.
    pub(super) async fn lease(
        self: &Arc<Self>,
        receives: &[&Receive],
        claim: Claim,
        claimed: Claimed,
        txn: &mut Txn<'_>,
    ) -> TxnResult<Vec<Vec<PgMessage>>> {
        if receives.is_empty() || txn.queue(self.number)?.version.is_paused {
            return Ok(receives.iter().map(|_| Vec::new()).collect());
        }
        let mut ring = Ring::new(claim, claimed, txn)?;
        read_runs(receives, &ring.likely_order(), txn).await?;
        let (mut leased, mut counts) = (Vec::new(), Vec::new());
        for receive in receives {
            let (before, reserve) = (leased.len(), &receive.request.reserve);
            while let run @ 1.. = receive.run(leased.len() - before)
                && !reserve.has_refused()
                && let Some(Turn { group, allowance }) = ring.next_turn(txn).await?
            {
                let max = allowance.min(run as u64);
                txn.read_more(vec![(group, max)]).await?;
                let run = txn.guard_of(group)?.lease_run(ring.tenant(), receive, max as usize);
                // The next receive may have room for a group that this one has refused.
                if !(run.is_empty() && reserve.has_refused()) {
                    ring.end_turn(run.len() as u64, txn)?;
                }
                leased.extend(run.into_iter().map(|entry| (group, entry)));
            }
            counts.push(leased.len() - before);
        }
        ring.finish(txn)?;
        let (contents, mut received) = (txn.contents(&leased).await?, Vec::new());
        for ((id, entry), content) in leased.into_iter().zip(contents) {
            let group = &txn.guard_of(id)?.lane.size.name;
            received.push(PgMessage::new(self, id, group, &entry, content));
        }
        let mut received = received.into_iter();
        Ok(counts.into_iter().map(|count| received.by_ref().take(count).collect()).collect())
    }

    /// Whether a receive would find a group. It locks none.
    pub(super) async fn has_ready_group(&self, txn: &mut Txn<'_>) -> TxnResult<bool> {
        let mut locks = LockSet::default();
        let version = locks.assume(self);
        let has_limits = version.limits.on_leases;
        let claim =
            Claim { queue: self.number, has_limits, places: has_limits.into(), ..Claim::default() };
        locks.claim = claim.clone();
        let claimed = self.open(txn, locks).await?;
        if version.is_paused {
            return Ok(false);
        } else if !has_limits {
            let ready = query!("SELECT laneq.has_ready($1, false)", self.number).routine();
            return txn.row(ready).await?.get(0);
        }
        let mut ring = Ring::new(claim, claimed, txn)?;
        let has_ready_group = ring.seek(txn).await?;
        // The places of tenants that are at a limit must go, or each poll would wake the caller.
        ring.finish(txn)?;
        Ok(has_ready_group)
    }
}

/// Reads in one round trip what the leading runs will take, if all their messages are visible.
async fn read_runs(receives: &[&Receive], ready: &[LaneId], txn: &mut Txn<'_>) -> TxnResult<()> {
    let (mut ready, mut wanted) = (ready.iter(), Vec::new());
    for receive in receives {
        let mut taken = 0;
        while let run @ 1.. = receive.run(taken)
            && let Some(&id) = ready.next()
        {
            let count = txn.guard_of(id)?.lane.size.depth.min(run as u64);
            wanted.push((id, count));
            taken += count as usize;
        }
    }
    txn.read_more(wanted).await
}

impl LaneGuard<'_> {
    /// Leases up to `max` messages, if the group is still ready and still belongs to `tenant`.
    fn lease_run(
        &mut self,
        tenant: &str,
        Receive { request, allowance }: &Receive,
        max: usize,
    ) -> Vec<Entry> {
        let (rules, now, mut run) = (self.rules(), self.now, Vec::new());
        if self.advance() != Head::Ready || self.lane.tenant(rules) != tenant {
            return Vec::new();
        }
        let deadline =
            now.after(match request.visibility.unwrap_or_else(|| rules.visibility.load()) {
                Millis::ZERO => Millis::ZERO,
                visibility => Millis::from_millis(visibility.millis() + allowance.millis()),
            });
        self.lane
            .backlog
            .lease_run(rules, now, deadline, max, &request.reserve, |one| run.push(one));
        for one in &run {
            self.requeue_at_back();
            self.count(Counter::Received);
            if one.redelivered {
                self.count(Counter::Redelivered);
            }
            self.log(&one.node, Event::Received);
        }
        run.into_iter().map(|one| one.node).collect()
    }
}
