//! Sends, settlements and receives that overlap in this process share a transaction.
//!
//! A transaction takes the calls that arrived while earlier ones ran. If a shared transaction cannot
//! get a lock, each of its calls is retried alone.

use std::collections::VecDeque;
use std::mem::{replace, take};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::handle::Assumed;
use super::lease::Receive;
use super::receive::Leases;
use super::send::Sends;
use super::settle::Settlements;
use super::{PgQueue, Version};
use crate::error::{Error, Result};
use crate::store::postgres::database::TxnResult;
use crate::store::postgres::executor::{Replier, Reply};
use crate::store::postgres::txn::{LockSet, Txn};
use crate::sys::sync::{Mutex, MutexGuard};
use crate::sys::time::{Millis, Time};
use crate::types::id::Sent;

/// The most shared transactions on one queue. With two, one can commit while the other runs, and
/// more would only wait for each other's groups.
const MAX_CONCURRENT_BATCHES: usize = 2;
/// A transaction takes no more calls once it has this many messages, or bytes to send.
const MOST_MESSAGES: usize = 1000;
const MOST_BYTES: usize = 16 << 20;
/// The longest wait for the callers of one transaction to make their next calls.
const LONGEST_LINGER: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct Batcher(Mutex<PendingCalls>);

#[derive(Default)]
struct PendingCalls {
    calls: VecDeque<(Call, Assumed)>,
    running: usize,
    /// One of the running tasks is about to take the calls, so no other does.
    is_lingering: bool,
}

pub(super) enum Call {
    Send(Sends, Replier<Vec<Result<Sent>>>),
    Settle(Settlements, Replier<Vec<Result<()>>>),
    Receive(Receive, Replier<Leases>),
}

/// The results of a batch's calls, by kind and in the order of the calls.
struct Answers {
    /// The settings that the transaction found. A call that assumed others was left out.
    version: Arc<Version>,
    sends: Vec<Vec<Result<Sent>>>,
    /// An extension's result is its new deadline.
    settlements: Vec<Vec<Result<Option<Time>>>>,
    receives: Vec<Vec<super::PgMessage>>,
}

impl Call {
    /// Returns the call's size in messages, and the bytes that it sends.
    fn size(&self) -> (usize, usize) {
        match self {
            Self::Send(sends, _) => {
                let bodies = sends.messages.iter().map(|message| message.body().len());
                (sends.messages.len(), bodies.sum())
            }
            Self::Settle(settlements, _) => (settlements.leases.len(), 0),
            Self::Receive(receive, _) => (receive.request.max, 0),
        }
    }
}

impl PgQueue {
    pub(super) fn submit<T>(
        self: &Arc<Self>,
        assumed: Assumed,
        call: impl FnOnce(Replier<T>) -> Call,
    ) -> Reply<T> {
        let (replier, reply) = Reply::channel();
        let mut pending = self.batcher.0.lock();
        pending.calls.push_back((call(replier), assumed));
        self.start_if_free(pending);
        reply
    }

    fn start_if_free(self: &Arc<Self>, mut pending: MutexGuard<'_, PendingCalls>) {
        if !pending.calls.is_empty()
            && !pending.is_lingering
            && pending.running < MAX_CONCURRENT_BATCHES
        {
            pending.running += 1;
            drop(pending);
            let queue = self.clone();
            self.store.executor.spawn_call(async move || queue.serve().await);
        }
    }

    async fn serve(self: Arc<Self>) {
        while let Some(calls) = self.next_calls() {
            let (began, callers) = (Instant::now(), calls.len());
            let apply = async |txn: &mut Txn<'_>| self.apply(&calls, txn).await;
            match self.store.try_transaction(&[self.number], &apply).await.transpose() {
                Some(Err(outage @ Error::Unavailable { .. })) => {
                    // The calls behind these must not each sit through a timeout in turn.
                    let behind = take(&mut self.batcher.0.lock().calls);
                    self.answer(calls.into_iter().chain(behind).collect(), Err(outage));
                }
                Some(answers) => self.answer(calls, answers),
                None => calls.into_iter().for_each(|call| self.serve_alone(call)),
            }
            self.linger(callers, (began.elapsed() / 4).min(LONGEST_LINGER)).await;
        }
    }

    /// Waits until as many calls are pending as have just been answered. Otherwise the first caller
    /// to come back would get a transaction to itself. A timer is too coarse, so it yields.
    async fn linger(&self, callers: usize, limit: Duration) {
        if callers < 2 || replace(&mut self.batcher.0.lock().is_lingering, true) {
            return;
        }
        let began = Instant::now();
        while self.batcher.0.lock().calls.len() < callers && began.elapsed() < limit {
            std::thread::yield_now();
            tokio::task::yield_now().await;
        }
        self.batcher.0.lock().is_lingering = false;
    }

    fn serve_alone(self: &Arc<Self>, call: (Call, Assumed)) {
        let (queue, calls) = (self.clone(), vec![call]);
        self.store.executor.spawn_call(async move || {
            let apply = async |txn: &mut Txn<'_>| queue.apply(&calls, txn).await;
            let answers = queue.store.retry_transaction(&[queue.number], apply).await;
            queue.answer(calls, answers);
        });
    }

    /// Returns `None` when no calls are pending, which ends the batcher's task.
    fn next_calls(self: &Arc<Self>) -> Option<Vec<(Call, Assumed)>> {
        let mut pending = self.batcher.0.lock();
        let (mut calls, mut messages, mut bytes, mut cancelled) = (Vec::new(), 0_usize, 0, 0);
        while !pending.is_lingering
            && messages < MOST_MESSAGES
            && bytes < MOST_BYTES
            && let Some(call) = pending.calls.pop_front()
        {
            if matches!(&call.0, Call::Receive(_, replier) if replier.is_canceled()) {
                cancelled += 1;
                continue;
            }
            let size = call.0.size();
            (messages, bytes) = (messages.saturating_add(size.0), bytes + size.1);
            calls.push(call);
        }
        pending.running -= usize::from(calls.is_empty());
        self.start_if_free(pending);
        // Each cancelled receive may have used up a wake-up, so pass those on.
        self.notifier.wake_receivers(cancelled);
        (!calls.is_empty()).then_some(calls)
    }

    async fn apply(
        self: &Arc<Self>,
        calls: &[(Call, Assumed)],
        txn: &mut Txn<'_>,
    ) -> TxnResult<Answers> {
        let mut locks = LockSet::default();
        let version = locks.assume(self);
        let (mut sends, mut settlements, mut receives) = (Vec::new(), Vec::new(), Vec::new());
        for (call, _) in calls.iter().filter(|(_, assumed)| assumed.check(&version).is_ok()) {
            match call {
                Call::Send(call, _) => sends.push((call, call.routes(self, &mut locks))),
                Call::Settle(call, _) => {
                    call.add_locks(self, &mut locks);
                    settlements.push(call);
                }
                Call::Receive(call, _) => {
                    call.add_claim(self, &version, &mut locks.claim);
                    receives.push(call);
                }
            }
        }
        locks.keeps_heads = settlements.is_empty();
        locks.adds_no_rows = sends.is_empty();
        locks.skips_usage = sends.is_empty()
            && version.rules.history.load() == Millis::ZERO
            && version.config.get_dead_letter_queue() != Some(&self.name);
        let claim = locks.claim.clone();
        let claimed = self.open(txn, locks).await?;
        let sends = sends.into_iter().map(|(call, routes)| call.apply(self, routes, txn)).collect();
        let settle = |call: &Settlements| call.apply(self, txn);
        let settlements = settlements.into_iter().map(settle).collect::<TxnResult<_>>()?;
        let receives = self.lease(&receives, claim, claimed, txn).await?;
        Ok(Answers { version, sends, settlements, receives })
    }

    fn answer(self: &Arc<Self>, calls: Vec<(Call, Assumed)>, answers: Result<Answers>) {
        let mut answers = answers.map(|Answers { version, sends, settlements, receives }| {
            (version, (sends.into_iter(), settlements.into_iter(), receives.into_iter()))
        });
        for (call, assumed) in calls {
            let answers = answers.as_mut().map_err(|error| error.clone());
            let answers = answers.and_then(|(version, all)| assumed.check(version).map(|()| all));
            // A reply that cannot be sent means only that the caller was cancelled.
            match call {
                Call::Send(_, replier) => {
                    _ = replier.send(answers.and_then(|(sends, ..)| next_answer(sends)));
                }
                Call::Settle(call, replier) => {
                    let outcomes = answers.and_then(|(_, outcomes, _)| next_answer(outcomes));
                    let has_no_effect = matches!(outcomes, Err(Error::Unavailable { .. }));
                    _ = replier.send(outcomes.map(|outcomes| call.finish(outcomes)));
                    if has_no_effect && call.settlement.is_none() {
                        self.retry_undo(call);
                    }
                }
                Call::Receive(_, replier) => {
                    let found = answers.and_then(|(.., receives)| next_answer(receives));
                    _ = replier.send(found.map(|found| Leases::new(self, found)));
                }
            }
        }
    }
}

fn next_answer<T>(answers: &mut impl Iterator<Item = T>) -> Result<T> {
    answers.next().ok_or_else(|| Error::impossible("a call of a batch got no answer"))
}
