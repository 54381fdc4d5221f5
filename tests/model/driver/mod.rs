//! Applies operations to a real broker and to the model, and panics where they differ.

mod apply;
pub mod facts;
pub mod inspect;
mod op;
mod reached;
pub mod replay;
pub mod settle;
pub mod single;
pub mod transaction;
pub mod translate;
mod waiters;

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, SystemTime};

use laneq::{Broker, ManualClock, Queue};

use self::facts::Claims;
pub use self::op::{A_WHILE, Name, Op, Plan, Range, Target, Via};
pub use self::reached::Reached;
use self::replay::Unread;
use self::settle::Held;
use self::translate::{Ids, ORIGIN, stepped};
use self::waiters::{Flag, Waiter};
use crate::reference::{
    Answer, END_OF_TIME, Id, Letter, MAX_STATES, Model, QueueNo, Time, Undecided, add_new,
};

/// Runs a case on a new broker. With `LANEQ_TRACE` set, prints each operation first.
pub fn run(ops: &[Op]) -> Reached {
    let trace = std::env::var_os("LANEQ_TRACE").is_some();
    let mut driver = Driver::new();
    let ending = [
        Op::RunWaiters,
        Op::FinishReplay,
        Op::Inspect,
        Op::CloseBroker,
        Op::RunWaiters,
        Op::Advance(Duration::from_secs(60)),
        Op::Inspect,
    ];
    let result = ops.iter().chain(&ending).enumerate().try_for_each(|(index, op)| {
        if trace {
            eprintln!("{index}: {op:?}");
        }
        driver.step(op)
    });
    driver.reached.note_applied(&driver.models);
    driver.reached.note("undecided", result.is_err());
    driver.reached
}

/// Nothing went wrong. An error says that the case has too many valid outcomes to go on with.
pub type Checked = Result<(), Undecided>;

struct Driver {
    clock: ManualClock,
    broker: Broker,
    /// A queue's time stops when its broker closes.
    closed_at: Option<Time>,
    queues: Vec<Queue>,
    deliveries: Vec<Held>,
    claims: Claims,
    unread: Vec<Unread>,
    waiters: Vec<Waiter>,
    last_refused: Option<Letter>,
    /// The deduplication IDs that each queue has accepted, and the messages that were acked.
    used_ids: BTreeSet<(QueueNo, String)>,
    acked: BTreeSet<Id>,
    ids: Ids,
    /// Every state of the model that explains what the broker has answered. Usually one.
    models: Vec<Model>,
    reached: Reached,
}

/// Polls until the call is done or waits. A replay also yields, only to give others a turn.
pub fn poll_eagerly<T>(future: impl Future<Output = T>) -> Poll<T> {
    let (mut future, woken) = (pin!(future), Arc::<Flag>::default());
    let waker = Waker::from(woken.clone());
    loop {
        let poll = future.as_mut().poll(&mut Context::from_waker(&waker));
        if poll.is_ready() || !woken.0.swap(false, Relaxed) {
            return poll;
        }
    }
}

/// The result of a call that has no reason to wait.
pub fn at_once<T>(future: impl Future<Output = T>) -> T {
    match poll_eagerly(future) {
        Poll::Ready(result) => result,
        Poll::Pending => panic!("a call waited that should not have"),
    }
}

/// The index that is `back` places before the end, wrapping around.
pub fn from_end<T>(items: &[T], back: usize) -> Option<usize> {
    Some(items.len().checked_sub(1)? - back % items.len())
}

impl Driver {
    fn new() -> Self {
        let clock = ManualClock::new();
        ORIGIN.set(SystemTime::UNIX_EPOCH);
        laneq::simulation::show_broker_time(false);
        Self {
            broker: Broker::builder().clock(&clock).seed(1).memory(),
            closed_at: None,
            queues: Vec::new(),
            deliveries: Vec::new(),
            claims: Claims::default(),
            unread: Vec::new(),
            waiters: Vec::new(),
            last_refused: None,
            used_ids: BTreeSet::new(),
            acked: BTreeSet::new(),
            ids: Ids::default(),
            models: vec![Model::new(translate::time(clock.now()))],
            reached: Reached::default(),
            clock,
        }
    }

    fn step(&mut self, op: &Op) -> Checked {
        self.apply(&op.clone().at(self.now()))?;
        // The engine leaves the rest of a long job to a timer that is due at once.
        self.clock.advance(Duration::ZERO);
        // Not after every step: inspection brings a group up to date, which hides a lost timer.
        if self.models.len() > 1 {
            self.reached.note("tied dead letters", true);
            self.inspect();
        }
        Ok(())
    }

    fn now(&self) -> Time {
        self.closed_at.unwrap_or_else(|| translate::time(self.clock.now()))
    }

    fn number(&self, name: Name) -> Option<QueueNo> {
        self.queues.iter().rposition(|queue| queue.name() == name)
    }

    /// Keeps the states of the model in which `call` gives what the broker gave.
    #[track_caller]
    fn compare<T: Debug + PartialEq>(&mut self, real: &T, mut call: impl FnMut(&mut Model) -> T) {
        let mut expected = None;
        self.models.retain_mut(|model| *expected.insert(call(model)) == *real);
        if let Some(expected) = expected.filter(|_| self.models.is_empty()) {
            panic!("the broker differs from the model\nbroker: {real:?}\n model: {expected:?}");
        }
    }

    /// Compares a call that changes something, and lets the model react to it.
    #[track_caller]
    fn check<T: Debug + PartialEq>(
        &mut self,
        real: Answer<T>,
        call: impl FnMut(&mut Model) -> Answer<T>,
    ) -> Checked {
        self.compare(&real, call);
        if let Err(refusal) = &real {
            self.reached.note_refusal(refusal);
        }
        self.evolve(Model::react)
    }

    fn evolve(&mut self, change: impl Fn(Model) -> Result<Vec<Model>, Undecided>) -> Checked {
        for model in std::mem::take(&mut self.models) {
            change(model)?.into_iter().for_each(|state| add_new(&mut self.models, state));
        }
        if self.models.len() > MAX_STATES { Err(Undecided) } else { Ok(()) }
    }

    fn advance(&mut self, by: Duration) -> Checked {
        if self.closed_at.is_some() {
            self.clock.advance(by);
            return Ok(());
        }
        let whole_micros = by - Duration::from_nanos((by.subsec_nanos() % 1000).into());
        let target = self.now().saturating_add(whole_micros).min(END_OF_TIME);
        self.clock.advance(by);
        assert_eq!(self.now(), target);
        let before = self.models[0].remembered();
        self.evolve(|model| model.advance_to(target))?;
        self.reached.note_expiry(before, self.models[0].remembered());
        Ok(())
    }

    fn step_clock(&mut self, days: i16) {
        // No time can be shown that is beyond the end of the clock.
        let can_be_shown = self.now() < END_OF_TIME / 2 && self.closed_at.is_none();
        // A step would change what the time of a scheduled send that is still waiting means.
        if can_be_shown && !self.waiters.iter().any(Waiter::is_scheduled_send) {
            self.clock.set(stepped(self.clock.now(), days));
            ORIGIN.set(stepped(ORIGIN.get(), days));
            self.reached.note(if days < 0 { "clock set back" } else { "clock set forward" }, true);
        }
    }

    fn advance_near(&mut self, edge: Option<Duration>, micros: i8) -> Checked {
        let Some(edge) = edge else { return Ok(()) };
        let offset = Duration::from_micros(micros.unsigned_abs().into());
        self.advance(if micros < 0 { edge.saturating_sub(offset) } else { edge + offset })
    }
}
