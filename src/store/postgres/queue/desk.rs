//! Sends, settlements and receives that overlap in this process share a transaction.
//!
//! Nothing waits for company: a call joins whatever has gathered while the last ones ran. If a
//! shared transaction meets a lock that is kept, each of its calls goes on alone.

use std::collections::VecDeque;
use std::sync::Arc;

use super::SharedQueue;
use super::receive::{Leases, Receive};
use super::send::Sends;
use super::settle::Settlements;
use crate::error::Result;
use crate::store::postgres::database::Attempt;
use crate::store::postgres::executor::{Replier, Reply};
use crate::store::postgres::work::{Needs, Work};
use crate::sys::sync::Mutex;
use crate::sys::time::Time;
use crate::types::id::Sent;

/// Shared transactions under way on one queue. A few, so that one's commit overlaps another's work.
const CLERKS: usize = 3;
/// A transaction takes no more calls once it has this many messages, or bytes to send.
const MOST_MESSAGES: usize = 200;
const MOST_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Desk(Mutex<Line>);

#[derive(Default)]
struct Line {
    calls: VecDeque<Call>,
    clerks: usize,
}

pub(super) enum Call {
    Send(Sends, Replier<Vec<Result<Sent>>>),
    Settle(Settlements, Replier<Vec<Result<()>>>),
    Receive(Receive, Replier<Leases>),
}

/// What the calls of each kind came to, in their order.
struct Answers {
    sends: Vec<Vec<Result<Sent>>>,
    /// With the new deadline, after an extension.
    settlements: Vec<Vec<Result<Option<Time>>>>,
    receives: Vec<Vec<super::Fetched>>,
}

impl Call {
    /// In messages and in bytes.
    fn size(&self) -> (usize, usize) {
        match self {
            Self::Send(sends, _) => {
                let bodies = sends.messages.iter().map(|message| message.body().len());
                (sends.messages.len(), bodies.sum())
            }
            Self::Settle(settlements, _) => (settlements.tickets.len(), 0),
            Self::Receive(receive, _) => (receive.request.max, 0),
        }
    }
}

impl SharedQueue {
    pub(super) fn submit<T>(self: &Arc<Self>, call: impl FnOnce(Replier<T>) -> Call) -> Reply<T> {
        let (replier, reply) = Reply::channel();
        let mut line = self.desk.0.lock();
        line.calls.push_back(call(replier));
        if line.clerks < CLERKS {
            line.clerks += 1;
            drop(line);
            let queue = self.clone();
            self.store.executor.spawn_call(async move || queue.serve().await);
        }
        reply
    }

    async fn serve(self: Arc<Self>) {
        while let Some(calls) = self.next_calls() {
            let apply = async |work: &mut Work<'_>| self.apply(&calls, work).await;
            match self.store.try_transact(&[self.number], &apply).await.transpose() {
                Some(answers) => self.answer(calls, answers),
                None => calls.into_iter().for_each(|call| self.serve_alone(call)),
            }
        }
    }

    fn serve_alone(self: &Arc<Self>, call: Call) {
        let (queue, calls) = (self.clone(), vec![call]);
        self.store.executor.spawn_call(async move || {
            let apply = async |work: &mut Work<'_>| queue.apply(&calls, work).await;
            let answers = queue.store.transact(&[queue.number], apply).await;
            queue.answer(calls, answers);
        });
    }

    /// `None` sends the clerk home.
    fn next_calls(&self) -> Option<Vec<Call>> {
        let mut line = self.desk.0.lock();
        let (mut calls, mut messages, mut bytes, mut cancelled) = (Vec::new(), 0_usize, 0, 0);
        while messages < MOST_MESSAGES
            && bytes < MOST_BYTES
            && let Some(call) = line.calls.pop_front()
        {
            if matches!(&call, Call::Receive(_, replier) if replier.is_canceled()) {
                cancelled += 1;
                continue;
            }
            let size = call.size();
            (messages, bytes) = (messages.saturating_add(size.0), bytes + size.1);
            calls.push(call);
        }
        line.clerks -= usize::from(calls.is_empty());
        drop(line);
        // Each may have used up a wake-up.
        self.bell.ring_for_messages(cancelled);
        (!calls.is_empty()).then_some(calls)
    }

    async fn apply(self: &Arc<Self>, calls: &[Call], work: &mut Work<'_>) -> Attempt<Answers> {
        let (mut needs, mut groups) = (Needs::default(), 0);
        let (mut sends, mut settlements, mut receives) = (Vec::new(), Vec::new(), Vec::new());
        for call in calls {
            match call {
                Call::Send(call, _) => sends.push((call, call.routes(self, &mut needs))),
                Call::Settle(call, _) => {
                    call.add_needs(self, &mut needs);
                    settlements.push(call);
                }
                Call::Receive(call, _) => {
                    groups = call.groups().saturating_add(groups);
                    receives.push(call);
                }
            }
        }
        needs.ready = (groups > 0).then_some((self.number, groups));
        let ready = self.open(work, needs).await?;
        let sends =
            sends.into_iter().map(|(call, routes)| call.apply(self, routes, work)).collect();
        let settle = |call: &Settlements| call.apply(self, work);
        let settlements = settlements.into_iter().map(settle).collect::<Attempt<_>>()?;
        Ok(Answers { sends, settlements, receives: self.lease(&receives, ready, work).await? })
    }

    fn answer(self: &Arc<Self>, calls: Vec<Call>, answers: Result<Answers>) {
        let mut answers = answers.map(|Answers { sends, settlements, receives }| {
            (sends.into_iter(), settlements.into_iter(), receives.into_iter())
        });
        for call in calls {
            let answers = answers.as_mut().map_err(|error| error.clone());
            // Whoever called may have been cancelled.
            match call {
                Call::Send(_, replier) => {
                    _ = replier.send(answers.map(|(sends, ..)| sends.next().unwrap_or_default()));
                }
                Call::Settle(call, replier) => {
                    let outcomes =
                        answers.map(|(_, outcomes, _)| outcomes.next().unwrap_or_default());
                    _ = replier.send(outcomes.map(|outcomes| call.finish(outcomes)));
                }
                Call::Receive(_, replier) => {
                    let found = answers.map(|(.., receives)| receives.next().unwrap_or_default());
                    _ = replier.send(found.map(|found| Leases::new(self, found)));
                }
            }
        }
    }
}
