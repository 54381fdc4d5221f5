//! The operations of a test case.
//!
//! A queue is named, and means the latest of that name, even if it has been deleted. Deliveries,
//! claims and waiters are counted back from the newest, and wrap. An operation on nothing is skipped.
//! A letter's `enqueue_at` is counted from [`A_WHILE`] before its operation.

use std::time::Duration;

use laneq::{FactConfig, QueueConfig, TenantConfig};

use crate::reference::{Letter, Request, Step, Time, Verdict};

pub type Name = &'static str;

pub const A_WHILE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub enum Op {
    /// Creates the queue, or else applies the config to it.
    Create(Name, QueueConfig),
    Reconfigure(Name, QueueConfig),
    Delete(Name),
    Close(Name),
    CloseBroker,

    Send(Name, Letter),
    SendBatch(Name, Vec<Letter>),
    /// Sends the last refused message again.
    Retry(Name),
    /// Becomes a waiter if there is no room.
    SendWait(Name, Letter),
    /// Becomes a waiter if it must wait.
    Receive(Name, Request),
    /// The next item of a new stream. It becomes a waiter if it must wait.
    StreamNext(Name),
    /// Becomes a waiter if the queue is not drained.
    AwaitDrained(Name),
    Settle {
        delivery: usize,
        via: Via,
        verdict: Verdict,
    },
    /// On the queue of the first delivery.
    SettleBatch {
        deliveries: Vec<usize>,
        by_receipt: bool,
        verdict: Verdict,
    },

    SetTenant(Name, String, Option<TenantConfig>),
    Tenant(Name, String),
    Status(Name, Target),
    CancelMessage(Name, Target),
    RetryNow(Name, String),

    /// Creates the fact store, or else applies the config to it.
    CreateFacts(Name, FactConfig),
    DeleteFacts(Name),
    /// A store, a key, and the length of the lock.
    Claim(Name, String, Duration),
    UseClaim(usize, Step),
    ResumeClaim(usize),
    GetFact(Name, String),
    Commit(Plan),

    Replay(Name, Range),
    /// Leaves it unread.
    BeginReplay(Name, Range),
    /// Reads the latest that is unread.
    FinishReplay,
    ReplayInto(Name, Range, Name),

    /// Polls a waiter, woken or not.
    Poll(usize),
    Cancel(usize),
    /// Polls the woken waiters as an executor would, then checks that no wake-up was lost.
    RunWaiters,

    Advance(Duration),
    /// To this many microseconds past the next timer of a message or a rate.
    AdvanceToTimer(i8),
    /// To this many microseconds past the expiry of the oldest key.
    AdvanceToKeyExpiry(Name, i8),
    /// To this many microseconds past the next end of a lock, a fact or a message in a history.
    AdvanceToExpiry(i8),
    /// Sets the wall clock forward or back by this many days, with no time passing.
    StepClock(i16),

    Pause(Name),
    Resume(Name),
    PauseGroup(Name, String),
    ResumeGroup(Name, String),
    ResumeHeld(Name),
    RevokeLease(Name, String),
    DeadLetterHead(Name, String),
    PurgeHead(Name, String),
    PurgeGroup(Name, String),
    Purge(Name),
    PurgeAndForget(Name),
    Redrive {
        from: Name,
        group: Option<String>,
        to: Option<Name>,
        limit: u64,
    },

    /// Compares all that inspection shows of every queue.
    Inspect,
    Group(Name, String),
    Peek {
        queue: Name,
        group: Option<String>,
        after: u64,
        limit: usize,
    },
}

impl Op {
    /// Turns each `enqueue_at` into a time.
    pub fn at(mut self, now: Time) -> Self {
        let letters = match &mut self {
            Self::Send(_, letter) | Self::SendWait(_, letter) => vec![letter],
            Self::SendBatch(_, letters) => letters.iter_mut().collect(),
            Self::Commit(plan) => plan.sends.iter_mut().map(|(_, letter)| letter).collect(),
            _ => Vec::new(),
        };
        for time in letters.into_iter().flat_map(|letter| &mut letter.enqueue_at) {
            *time += now - A_WHILE;
        }
        self
    }
}

/// How one message is named.
#[derive(Clone, Debug)]
pub enum Target {
    /// A message that is in the queue, counted back from the newest.
    Present {
        back: usize,
        by_dedup_id: bool,
        with_group: bool,
    },
    /// An ID that any queue has given, counted back, and a group to look in.
    Id(usize, Option<String>),
    DedupId(String, Option<String>),
}

/// The parts of a transaction.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// Each delivery may be passed with a queue that is not its own.
    pub acks: Vec<(usize, Option<Name>)>,
    /// Claims and their results.
    pub facts: Vec<(usize, Vec<u8>)>,
    pub sends: Vec<(Name, Letter)>,
}

/// What to replay. Times are counted back from now.
#[derive(Clone, Debug, Default)]
pub struct Range {
    pub group: Option<String>,
    pub since: Option<Duration>,
    pub until: Option<Duration>,
    pub after: u64,
}

/// How a lease is named when it is settled.
#[derive(Clone, Copy, Debug)]
pub enum Via {
    /// A method of the delivery.
    Delivery,
    /// The receipt as it was printed on arrival, which knows of no extension.
    FirstReceipt,
    /// The receipt as the delivery prints it now.
    Receipt,
    /// The delivery, passed to a queue that may not be its own.
    DeliveryOn(Name),
    /// The receipt, passed to a queue that may not be its own.
    ReceiptOn(Name),
}

impl Request {
    /// One message, without waiting.
    pub const ONE: Self = Self {
        max: 1,
        leading_run: false,
        one_group: false,
        visibility: None,
        wait: Some(Duration::ZERO),
    };
}

impl Letter {
    pub fn new(group: &str, body: &str) -> Self {
        Self { group: Some(group.to_owned()), body: body.into(), ..Self::default() }
    }

    pub fn dedup_id(self, id: &str) -> Self {
        Self { dedup_id: Some(id.to_owned()), ..self }
    }
}
