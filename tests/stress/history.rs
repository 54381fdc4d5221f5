//! The record of a round: plain data, with no reference to the queue.

use std::collections::HashMap;
use std::fmt;
use std::ops::AddAssign;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use laneq::Totals;

use crate::payload::Token;

/// Stamps order events across threads. The time is only compared with lease deadlines.
#[derive(Clone, Copy)]
pub struct Moment {
    pub stamp: u64,
    pub time: Duration,
}

impl fmt::Debug for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{} at {:?}", self.stamp, self.time)
    }
}

/// A call took effect somewhere between these two.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub invoked: Moment,
    pub returned: Moment,
}

pub struct Stamper {
    counter: AtomicU64,
    started: Instant,
}

impl Stamper {
    pub fn new() -> Self {
        Self { counter: AtomicU64::new(1), started: Instant::now() }
    }

    pub fn now(&self) -> Moment {
        Moment { stamp: self.counter.fetch_add(1, Ordering::SeqCst), time: self.started.elapsed() }
    }

    pub fn call<R>(&self, call: impl FnOnce() -> R) -> (Call, R) {
        let invoked = self.now();
        let result = call();
        (Call { invoked, returned: self.now() }, result)
    }
}

/// One group of one queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lane {
    pub queue: usize,
    pub group: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Send {
    pub call: Call,
    pub lane: Lane,
    pub key: Option<u64>,
    /// Tokens rise within a batch.
    pub token: Token,
    pub outcome: Outcome,
}

/// What a send returned, with the sequence number if there is one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Original(u64),
    Duplicate(u64),
    Full,
    Cancelled,
    /// Cancelled on disk, where it may have been waiting for room or only for the sync.
    Abandoned,
}

/// One delivery, and what its consumer did with it.
#[derive(Clone, Debug)]
pub struct Lease {
    pub call: Call,
    /// Its place in the batch that the call returned.
    pub index: usize,
    pub lane: Lane,
    pub token: Token,
    pub sequence: u64,
    pub receive_count: u32,
    pub length: Duration,
    pub settles: Vec<Settle>,
}

#[derive(Clone, Copy, Debug)]
pub struct Settle {
    pub call: Call,
    pub action: Action,
    pub by_receipt: bool,
    pub succeeded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Ack,
    Nack { delay: Duration, counted: bool },
    Extend(Duration),
}

/// A revocation that ended at least one lease.
#[derive(Clone, Copy, Debug)]
pub struct Revoke {
    pub call: Call,
    pub lane: Lane,
    pub leases: u64,
}

/// From the return of a pause to the invocation of its resume.
#[derive(Clone, Copy, Debug)]
pub struct Pause {
    pub from: u64,
    pub until: u64,
    pub queue: usize,
    /// `None` for the whole queue.
    pub group: Option<u32>,
}

#[derive(Clone, Debug, Default)]
pub struct History {
    pub sends: Vec<Send>,
    pub leases: Vec<Lease>,
    pub revokes: Vec<Revoke>,
    pub pauses: Vec<Pause>,
    /// By queue. Receives that gave nothing are only counted, as there is no limit to them.
    pub empty_receives: [u64; 2],
    pub cancelled_receives: u64,
    /// Then `leases` can lack some, and only the receive counts tell of them.
    pub leases_can_end_unseen: bool,
}

impl History {
    /// An abandoned send that was delivered took effect during its call, like any other original.
    pub fn accept_abandoned_sends_that_arrived(&mut self) {
        let first_leases = self.leases.iter().filter(|lease| self.may_be_first(lease));
        let sequences: HashMap<_, _> = first_leases.map(|it| (it.token, it.sequence)).collect();
        for send in self.sends.iter_mut().filter(|send| send.outcome == Outcome::Abandoned) {
            if let Some(&sequence) = sequences.get(&send.token) {
                send.outcome = Outcome::Original(sequence);
            }
        }
    }

    /// A message whose leases can end unseen never moves, so each has its first sequence number.
    fn may_be_first(&self, lease: &Lease) -> bool {
        lease.receive_count == 1 || self.leases_can_end_unseen
    }
}

impl AddAssign for History {
    fn add_assign(&mut self, other: Self) {
        self.sends.extend(other.sends);
        self.leases.extend(other.leases);
        self.revokes.extend(other.revokes);
        self.pauses.extend(other.pauses);
        self.empty_receives = [0, 1].map(|i| self.empty_receives[i] + other.empty_receives[i]);
        self.cancelled_receives += other.cancelled_receives;
    }
}

/// How much of each kind of trouble a run met.
#[derive(Debug, Default)]
pub struct Tally {
    rounds: u64,
    pub messages: u64,
    duplicates: u64,
    redelivered: u64,
    leases_expired: u64,
    late_acks: u64,
    dead_lettered: u64,
    cancelled: u64,
}

impl Tally {
    pub fn of(history: &History, totals: &[Totals]) -> Self {
        let sum = |field: fn(&Totals) -> u64| totals.iter().map(field).sum();
        let outcomes = history.sends.iter().map(|send| send.outcome);
        let cancelled = outcomes.filter(|it| matches!(it, Outcome::Cancelled | Outcome::Abandoned));
        Self {
            rounds: 1,
            messages: sum(|totals| totals.acked),
            duplicates: sum(|totals| totals.duplicates),
            redelivered: sum(|totals| totals.redelivered),
            leases_expired: sum(|totals| totals.leases_expired),
            late_acks: sum(|totals| totals.late_acks),
            dead_lettered: sum(|totals| totals.dead_lettered),
            cancelled: history.cancelled_receives + cancelled.count() as u64,
        }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.rounds += other.rounds;
        self.messages += other.messages;
        self.duplicates += other.duplicates;
        self.redelivered += other.redelivered;
        self.leases_expired += other.leases_expired;
        self.late_acks += other.late_acks;
        self.dead_lettered += other.dead_lettered;
        self.cancelled += other.cancelled;
    }
}
