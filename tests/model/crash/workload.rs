//! The operations of the fuzz targets, without waits, and with more for a store to do.

use std::collections::VecDeque;
use std::time::Duration;

use arbitrary::Unstructured;
use fastrand::Rng;
use laneq::{FactConfig, QueueKind};

use crate::cases::api::Maker;
use crate::cases::{facts, tenants};
use crate::driver::{Op, Via};
use crate::reference::{Letter, Request, Verdict};

pub struct Workload {
    bytes: Bytes,
    rng: Rng,
    maker: Maker,
    /// Half of the disks have no tenants or options, since those turn the engine's short paths off.
    pub has_tenants: bool,
    planned: VecDeque<Op>,
}

/// A script, and then random bytes without end.
struct Bytes(Vec<u8>, Rng);

impl Bytes {
    /// More than any one operation uses.
    const AT_HAND: usize = 256;

    fn make<T>(&mut self, make: impl FnOnce(&mut Unstructured<'_>) -> arbitrary::Result<T>) -> T {
        let Self(bytes, rng) = self;
        bytes.resize_with(bytes.len().max(Self::AT_HAND), || rng.u8(..));
        let mut rest = Unstructured::new(bytes);
        let made = make(&mut rest).unwrap();
        let used = bytes.len() - rest.len();
        bytes.drain(..used);
        made
    }
}

impl Workload {
    pub fn new(script: &[u8], mut rng: Rng) -> Self {
        let mut bytes = Bytes(script.to_vec(), rng.fork());
        let (mut maker, mut setup) = bytes.make(Maker::new);
        setup.extend(bytes.make(|bytes| facts::setup(bytes, &mut maker)));
        let has_tenants = bytes.make(|bytes| bytes.arbitrary());
        if has_tenants {
            setup.extend(bytes.make(|bytes| tenants::setup(bytes, &mut maker)));
        }
        Self { bytes, rng, maker, has_tenants, planned: setup.into() }
    }

    fn is_fifo(&self) -> bool {
        self.maker.base.kind() == QueueKind::Fifo
    }

    /// Makes again what a crash or a call has removed, or the rest of the run would be idle.
    pub fn replace_missing(&mut self, exists: impl Fn(&'static str) -> bool) {
        for name in ["dead", "other", "main"] {
            if self.planned.is_empty() && !exists(name) && self.rng.bool() {
                self.planned.push_back(Op::Create(name, self.maker.base.clone()));
            }
        }
    }

    pub fn replace_facts(&mut self, exists: bool) {
        if self.planned.is_empty() && !exists {
            let config = FactConfig::new().retention(Duration::from_secs(2));
            self.planned.push_back(Op::CreateFacts("facts", config));
        }
    }

    pub fn next(&mut self) -> Op {
        loop {
            if let Some(op) = self.planned.pop_front() {
                return op;
            }
            let drawn = self.bytes.make(|bytes| match bytes.ratio(1, 4)? {
                true => facts::next(bytes, &mut self.maker),
                false if self.has_tenants && bytes.ratio(1, 3)? => {
                    tenants::next(bytes, &mut self.maker)
                }
                false => Ok(vec![self.maker.op(bytes)?]),
            });
            self.planned = drawn.into_iter().filter_map(|op| self.adapt(op)).collect();
        }
    }

    fn adapt(&mut self, op: Op) -> Option<Op> {
        Some(match op {
            Op::Send(q, letter) | Op::SendWait(q, letter) => Op::Send(q, self.vary(letter)),
            Op::SendBatch(q, letters) => {
                Op::SendBatch(q, letters.into_iter().map(|letter| self.vary(letter)).collect())
            }
            Op::Commit(mut plan) => {
                plan.sends = plan.sends.into_iter().map(|(q, one)| (q, self.vary(one))).collect();
                Op::Commit(plan)
            }
            Op::BeginReplay(q, range) | Op::ReplayInto(q, range, _) => Op::Replay(q, range),
            Op::Receive(q, request) => {
                Op::Receive(q, Request { wait: Some(Duration::ZERO), ..request })
            }
            Op::RunWaiters => Op::Settle {
                delivery: self.rng.usize(..3),
                via: Via::Receipt,
                verdict: Verdict::Ack,
            },
            Op::Poll(0) => Op::Delete(self.rng.choice(["dead", "other", "main"])?),
            Op::Poll(1) => Op::PurgeAndForget("main"),
            Op::Poll(_) => Op::DeadLetterHead("main", self.rng.choice(["a", "b"])?.to_owned()),
            Op::Cancel(_) => Op::Redrive { from: "dead", group: None, to: None, limit: 1 },
            Op::CloseBroker
            | Op::FinishReplay
            | Op::Retry(_)
            | Op::StepClock(_)
            | Op::StreamNext(_)
            | Op::AwaitDrained(_)
            | Op::AdvanceToKeyExpiry(..)
            | Op::Group(..)
            | Op::Peek { .. } => return None,
            op => op,
        })
    }

    /// Bodies over 256 bytes can be left on disk. Each differs, so that a mix-up shows.
    fn vary(&mut self, mut letter: Letter) -> Letter {
        if self.rng.u8(..4) == 0 {
            letter.body = vec![0; self.rng.usize(250..600)];
            self.rng.fill(&mut letter.body);
        }
        if self.is_fifo() && self.rng.u8(..4) == 0 {
            letter.dedup_id = Some(self.rng.u8(..40).to_string());
        }
        letter
    }
}
