//! Receiving: lock ready groups that nobody else has, and lease what is at their front.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use futures_lite::FutureExt;

use super::desk::Call;
use super::settle::{Settlements, Ticket, Verb};
use super::{Fetched, SharedQueue};
use crate::durable::LONG_WAIT;
use crate::engine::Request;
use crate::engine::backlog::Head;
use crate::error::{Error, Result};
use crate::postgres::counters::Counter;
use crate::postgres::database::Attempt;
use crate::postgres::executor::Reply;
use crate::postgres::work::{Entry, Event, LaneId, Work};
use crate::time::{Span, Time};

pub(super) struct Receive(pub(super) Request);

impl Receive {
    /// The most groups that it can take from.
    pub(super) fn groups(&self) -> u64 {
        if self.0.one_group { 1 } else { self.0.max as u64 }
    }

    /// The most that it takes from one group, once it has `taken`.
    fn run(&self, taken: usize) -> usize {
        match self.0 {
            Request { one_group: true, .. } if taken > 0 => 0,
            Request { leading_run: true, max, .. } => max - taken,
            Request { max, .. } => (max - taken).min(1),
        }
    }
}

/// Leased messages that nobody has seen. Dropping it undoes the receives.
pub(super) struct Leases {
    queue: Arc<SharedQueue>,
    messages: Vec<Fetched>,
    /// On this process's clock.
    leased_at: Time,
}

impl Leases {
    pub(super) fn new(queue: &Arc<SharedQueue>, messages: Vec<Fetched>) -> Self {
        Self { queue: queue.clone(), messages, leased_at: queue.store.timers.local_now() }
    }

    /// Whether the receiver has left its future unpolled until a lease ended.
    fn were_neglected(&self) -> bool {
        let timers = &self.queue.store.timers;
        timers.local_now().since(self.leased_at) >= LONG_WAIT
            && self.messages.iter().any(|message| message.deadline.load() <= timers.now())
    }

    fn rescind(&mut self) -> Reply<Vec<Result<()>>> {
        // The oldest group is offered first again.
        self.messages.sort_by_key(|message| message.sequence);
        let tickets = self.messages.drain(..).map(|message| Ticket::from(message.receipt()));
        let undo = Settlements { verb: Verb::Rescind, tickets: tickets.collect() };
        self.queue.submit(|replier| Call::Settle(undo, replier))
    }
}

impl Drop for Leases {
    fn drop(&mut self) {
        if !self.messages.is_empty() {
            drop(self.rescind());
        }
    }
}

impl SharedQueue {
    /// Returns at least one message, unless `wait` passes first. A future `is_dependable`: it is
    /// polled or dropped after each wake-up, as a stream may not be.
    pub(crate) async fn receive(
        self: &Arc<Self>,
        request: Request,
        wait: Span,
        is_dependable: bool,
    ) -> Result<Vec<Fetched>> {
        let timers = &self.store.timers;
        let give_up_at = timers.local_now().after(wait);
        let mut was_woken = false;
        loop {
            let mut bell = std::pin::pin!(self.bell.for_message(is_dependable));
            bell.as_mut().enable();
            self.check_alive()?;
            // A leading run can fill a batch from one group.
            let groups = if request.leading_run { 1 } else { request.max.min(u16::MAX.into()) };
            self.store.outbox.withdraw(self.number, groups as u32);
            let is_last_try = give_up_at <= timers.local_now();
            let mut leases =
                self.submit(|replier| Call::Receive(Receive(request.clone()), replier)).await?;
            if leases.were_neglected() {
                leases.rescind().await?;
                continue;
            }
            if !leases.messages.is_empty() {
                // One wake-up can stand for any number of groups.
                self.bell.ring_for_messages(was_woken.into());
                return Ok(std::mem::take(&mut leases.messages));
            }
            if request.reserve.has_refused() {
                // The message that was left may be one that another receiver has room for.
                self.bell.ring_for_messages(1);
                return Ok(Vec::new());
            }
            // A test clock has no thread, and may not have had its turn.
            if !timers.is_real()
                && let Some(chores) = self.store.start_chores_if_due()
            {
                chores.await?;
                continue;
            }
            if wait != Span::ZERO && self.is_drained().await? {
                return Err(Error::Drained);
            }
            if is_last_try {
                self.empty_receives.fetch_add(1, Relaxed);
                return Ok(Vec::new());
            }
            bell.or(timers.sleep_until(give_up_at)).await;
            was_woken = true;
        }
    }

    pub(crate) fn close(&self) -> Result<()> {
        self.check_alive()?;
        self.is_closed.store(true, SeqCst);
        self.bell.ring_for_all();
        Ok(())
    }

    pub(crate) async fn drained(self: &Arc<Self>) -> Result<()> {
        loop {
            let room = self.bell.for_room();
            if self.is_drained().await? {
                return Ok(());
            }
            self.check_alive()?;
            room.await;
        }
    }

    async fn is_drained(self: &Arc<Self>) -> Result<bool> {
        let is_empty = async |queue: &Arc<Self>, work: &mut Work<'_>| {
            Ok(work.used(queue.number, Counter::Bytes) == 0)
        };
        Ok(self.is_closed.load(SeqCst) && self.read(is_empty).await?)
    }

    /// Shares the `ready` groups out among `receives`, in order.
    pub(super) async fn lease(
        self: &Arc<Self>,
        receives: &[&Receive],
        ready: Vec<LaneId>,
        work: &mut Work<'_>,
    ) -> Attempt<Vec<Vec<Fetched>>> {
        if ready.is_empty() || work.queue(self.number)?.version.is_paused {
            return Ok(Vec::new());
        }
        read_runs(receives, &ready, work).await?;
        let (mut ready, mut leased, mut counts) = (VecDeque::from(ready), Vec::new(), Vec::new());
        for receive in receives {
            let before = leased.len();
            while let run @ 1.. = receive.run(leased.len() - before)
                && !receive.0.reserve.has_refused()
                && let Some(id) = ready.pop_front()
            {
                work.read_more(vec![(id, run as u64)]).await?;
                lease_run(work, id, (&receive.0, run), &mut leased)?;
                if receive.0.reserve.has_refused() {
                    // The next receive may have room for this group.
                    ready.push_front(id);
                }
            }
            counts.push(leased.len() - before);
        }
        let messages = Vec::from_iter(leased.iter().map(|(id, entry)| (*id, entry.sequence)));
        let mut fetched = Vec::with_capacity(leased.len());
        for ((id, entry), content) in leased.into_iter().zip(work.contents(&messages).await?) {
            let group = &work.turn(id)?.lane.size.name;
            fetched.push(Fetched::new(self, (id, group), &entry, content));
        }
        let mut fetched = fetched.into_iter();
        Ok(counts.into_iter().map(|count| fetched.by_ref().take(count).collect()).collect())
    }
}

/// Reads in one round trip what the leading runs will take, if all their messages are visible.
async fn read_runs(receives: &[&Receive], ready: &[LaneId], work: &mut Work<'_>) -> Attempt<()> {
    let (mut ready, mut wanted) = (ready.iter(), Vec::new());
    for receive in receives {
        let mut taken = 0;
        while let run @ 1.. = receive.run(taken)
            && let Some(&id) = ready.next()
        {
            let count = work.turn(id)?.lane.size.depth.min(run as u64);
            wanted.push((id, count));
            taken += count as usize;
        }
    }
    work.read_more(wanted).await
}

fn lease_run(
    work: &mut Work<'_>,
    id: LaneId,
    (request, max): (&Request, usize),
    leased: &mut Vec<(LaneId, Entry)>,
) -> Attempt<()> {
    let mut turn = work.turn(id)?;
    if turn.advance() != Head::Ready {
        return Ok(());
    }
    let (rules, now, mut run) = (turn.rules(), turn.now, Vec::new());
    let deadline = now.after(request.visibility.unwrap_or_else(|| rules.visibility.load()));
    turn.lane
        .backlog
        .lease_run(rules, (now, deadline), (max, &request.reserve), |one| run.push(one));
    if !run.is_empty() {
        turn.lose_turn();
    }
    for one in run {
        turn.count(Counter::Received);
        if one.redelivered {
            turn.count(Counter::Redelivered);
        }
        turn.log(&one.node, Event::Received);
        leased.push((id, one.node));
    }
    Ok(())
}
