//! One opening of the store: calls begin, the writer takes a step, and the answers are checked.

use std::cell::RefCell;
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use fastrand::Rng;
use laneq::simulation::{Stepper, after_each_append};
use laneq::{Broker, Error};

use super::calls::{Call, Check, Client, call};
use super::clock::Clock;
use super::history::Cause;
use super::oracle::{Oracle, told};
use super::trap::{Phase, Trap};
use super::view::{self, View};
use crate::driver::{Checked, Op, at_once, poll_eagerly};

/// So that no run reaches the end of the clock.
const LONGEST_ADVANCE: Duration = Duration::from_secs(600);

pub struct Process {
    pub client: Client,
    /// `None` once the process has died.
    writer: Rc<RefCell<Option<Stepper>>>,
    trap: Trap,
    clock: Clock,
    /// In the order in which they began.
    calls: Vec<Progress>,
}

enum Progress {
    Waiting(Call),
    Answered(Check),
}

impl Progress {
    fn poll(&mut self) -> bool {
        if let Self::Waiting(call) = self
            && let Poll::Ready(check) = poll_eagerly(call)
        {
            *self = Self::Answered(check);
        }
        matches!(self, Self::Answered(_))
    }
}

impl Process {
    pub fn new((broker, writer): (Broker, Stepper), trap: Trap, clock: Clock) -> Self {
        let client = Client { broker, queues: Default::default(), queues_created: 0 };
        Self { client, writer: Rc::new(Some(writer).into()), trap, clock, calls: Vec::new() }
    }

    pub fn has_ended(&self) -> bool {
        self.writer.borrow().as_ref().is_none_or(Stepper::has_ended)
    }

    /// Nothing more is written. The calls that wait are told so, which a dead process would not be.
    pub fn die(&mut self) {
        self.writer.take();
    }

    pub fn step(&self, phase: Phase, sync_is_due: bool) -> bool {
        self.trap.enter(phase);
        self.writer.borrow_mut().as_mut().is_some_and(|writer| writer.step(sync_is_due))
    }

    /// Makes the change of a call. Its answer waits for [`commit`](Self::commit).
    pub fn begin(&mut self, op: Op, oracle: &Oracle) {
        let new_name = match op {
            Op::Create(name, _) if !self.client.has_queue(name) => Some(name),
            _ => None,
        };
        if let Some(call) = self.client.call(op, oracle, self.clock.now()) {
            self.start(call);
        }
        new_name.into_iter().for_each(|name| self.client.adopt(name));
    }

    /// As [`begin`](Self::begin), and the writer may commit after each record, as a thread could.
    pub fn begin_split(&mut self, op: Op, oracle: &Oracle, mut rng: Rng) {
        let writer = self.writer.clone();
        self.trap.enter(None);
        after_each_append(Some(Box::new(move || {
            if rng.bool() {
                writer.borrow_mut().as_mut().unwrap().step(false);
            }
        })));
        self.begin(op, oracle);
        after_each_append(None);
    }

    fn start(&mut self, call: Call) {
        let mut progress = Progress::Waiting(call);
        progress.poll();
        self.calls.push(progress);
        // The engine leaves the rest of a long job to a timer that is due at once.
        self.clock.advance(Duration::ZERO);
    }

    /// Lets the writer answer every call that has begun, unless it ends first, and checks them.
    pub fn commit(&mut self, phase: Phase, oracle: &mut Oracle) -> Checked {
        let waiting = self.calls.iter().filter(|call| matches!(call, Progress::Waiting(_)));
        oracle.reached.note("shared commit", waiting.count() > 1);
        while self.calls.iter_mut().map(Progress::poll).filter(|answered| !answered).count() > 0 {
            assert!(self.step(phase, false), "a call waits, and the writer has nothing to do");
        }
        self.calls.drain(..).try_for_each(|call| match call {
            Progress::Answered(check) => check(oracle),
            Progress::Waiting(_) => unreachable!(),
        })
    }

    /// What the timers change shares the next commit. No call may be waiting.
    pub fn advance(&mut self, by: Duration, oracle: &mut Oracle) -> Checked {
        self.clock.advance(by.min(LONGEST_ADVANCE));
        let now = self.clock.now();
        let before = oracle.history.present()[0].remembered();
        oracle.history.change(Cause::Other, |model| model.advance_to(now))?;
        oracle.reached.note_expiry(before, oracle.history.present()[0].remembered());
        Ok(())
    }

    pub fn begin_sync(&mut self) {
        let broker = self.client.broker.clone();
        self.start(call(async move { broker.sync().await }, |oracle, real| {
            if let Some(answer) = told(real) {
                answer.unwrap();
                oracle.history.sync();
            }
            Ok(())
        }));
    }

    pub fn begin_close(&mut self) {
        let broker = self.client.broker.clone();
        self.start(call(async move { broker.close().await }, |oracle, real| {
            oracle.compare(Cause::Other, None, |model, _| model.close_broker())?;
            if let Some(answer) = told(real) {
                answer.unwrap();
                oracle.history.sync();
                oracle.reached.note("clean close", true);
            }
            Ok(())
        }));
    }

    /// `None` if the writer ends meanwhile. Otherwise all that it shows has been committed.
    pub fn look(&self, oracle: &Oracle) -> Option<View> {
        let mut looking = pin!(view::of_broker(&self.client.broker, &oracle.ids));
        loop {
            match poll_eagerly(&mut looking) {
                _ if self.has_ended() => return None,
                Poll::Ready(view) => return Some(view.unwrap()),
                Poll::Pending => assert!(self.step(Phase::Running, false), "a peek waits for ever"),
            }
        }
    }

    pub fn check_refuses_calls(&self) {
        let refusal = at_once(self.client.broker.sync());
        assert!(matches!(refusal, Err(Error::StoreFailed { .. })), "after a failure: {refusal:?}");
    }
}
