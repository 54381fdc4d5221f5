//! A thread that receives in every way there is, and acks, nacks, extends, dawdles and abandons.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fastrand::Rng;
use laneq::blocking::wait;
use laneq::{Error, ReceiveOptions, Result};

use crate::cancel::or_cancel;
use crate::history::{Action, History, Lane, Lease, Settle};
use crate::plan::{SHORTEST_LEASE, Shape, pick};
use crate::round::Round;
use crate::target::{Held, Target, settle_batch, succeeded};

struct Consumer<'a> {
    round: &'a Round,
    target: &'a Target,
    impatient: bool,
    rng: Rng,
}

pub fn consume(round: &Round, queue: usize, number: u64, mut rng: Rng) -> History {
    let plan = round.plan;
    let impatient = plan.impatient && number % 2 == 1;
    // Those that poll may leave early, so that a wake-up that they swallowed is missed.
    let leave_after = if impatient { rng.u64(..2 * plan.messages) } else { u64::MAX };
    let mut consumer = Consumer { round, target: &round.targets[queue], impatient, rng };
    let mut history = History::default();

    while round.acks.load(Relaxed) < leave_after {
        let (call, received) = round.stamper.call(|| consumer.receive());
        let batch = match received {
            Some(Ok(batch)) => batch,
            Some(Err(Error::Drained)) => break,
            Some(Err(error)) => panic!("a receive failed: {error}"),
            None => {
                history.cancelled_receives += 1;
                continue;
            }
        };
        history.empty_receives[queue] += u64::from(batch.is_empty());
        let first = history.leases.len();
        history.leases.extend(batch.iter().enumerate().map(|(index, held)| {
            let (group, token, sequence, receive_count) = held.describe();
            let (lane, length, settles) = (Lane { queue, group }, plan.lease, Vec::new());
            Lease { call, index, lane, token, sequence, receive_count, length, settles }
        }));
        consumer.work(&batch, &mut history.leases[first..]);
    }
    history
}

impl Consumer<'_> {
    /// `None` if it was cancelled.
    fn receive(&mut self) -> Option<Result<Vec<Held>>> {
        let (target, rng) = (self.target, &mut self.rng);
        let (max, leading_run) = (rng.usize(1..=12), rng.bool());
        let batch_from = target.as_queue().filter(|_| rng.bool());
        let receive = async {
            let Some(queue) = batch_from else { return Ok(vec![target.receive().await?]) };
            let options = ReceiveOptions::new();
            let options = if leading_run { options.leading_run() } else { options };
            let batch = queue.receive_batch_with(max, options).await?;
            Ok(batch.into_iter().map(Held::Message).collect())
        };
        if !self.impatient {
            return Some(wait(receive));
        }
        match rng.u8(..4) {
            0 => Some(target.try_receive().map(Vec::from_iter)),
            1 => Some(target.receive_timeout(SHORTEST_LEASE).map(Vec::from_iter)),
            _ => or_cancel(rng, receive),
        }
    }

    fn work(&mut self, batch: &[Held], leases: &mut [Lease]) {
        if batch.len() > 1 && self.rng.bool() {
            return self.settle_together(batch, leases);
        }
        let mut order: Vec<_> = (0..batch.len()).collect();
        // The engine must cope with a leading run that is settled out of turn.
        if self.rng.u8(..4) == 0 {
            self.rng.shuffle(&mut order);
        }
        for index in order {
            self.work_on(&batch[index], &mut leases[index]);
        }
    }

    fn work_on(&mut self, held: &Held, lease: &mut Lease) {
        let plan = self.round.plan;
        let by_receipt = held.delivery().is_some() && self.rng.u8(..4) == 0;
        if self.rng.u8(..16) == 0 {
            // A receipt cannot learn of an earlier deadline, so only a delivery shortens its lease.
            let shortest =
                if by_receipt || !plan.leases_expire() { plan.lease } else { SHORTEST_LEASE };
            let length = pick(&mut self.rng, [shortest, 2 * plan.lease]);
            self.settle(held, lease, Action::Extend(length), by_receipt);
        }
        match self.rng.u16(..400) {
            0 if plan.leases_expire() => return,
            // Wakes at about the deadline, to race the expiry and the next receiver.
            1 if plan.leases_expire() => {
                std::thread::sleep(plan.lease.mul_f64(0.5 + self.rng.f64()))
            }
            2..10 => std::thread::yield_now(),
            _ => {}
        }
        let verdict = self.verdict();
        self.settle(held, lease, verdict, by_receipt);
    }

    fn verdict(&mut self) -> Action {
        let failures = if self.round.plan.shape == Shape::DeadLetterPair { 30 } else { 8 };
        if self.rng.u8(..100) >= failures {
            return Action::Ack;
        }
        let delay = if self.rng.u8(..100) == 0 { SHORTEST_LEASE } else { Duration::ZERO };
        Action::Nack { delay, counted: self.rng.u8(..4) > 0 }
    }

    fn settle(&self, held: &Held, lease: &mut Lease, action: Action, by_receipt: bool) {
        let receipt = by_receipt.then(|| held.receipt()).flatten();
        let (call, result) =
            self.round.stamper.call(|| match self.target.as_queue().zip(receipt) {
                Some((queue, receipt)) => settle_batch(queue, [receipt], action).remove(0),
                None => held.settle(action),
            });
        self.record(lease, Settle { call, action, by_receipt, succeeded: succeeded(result) });
    }

    fn settle_together(&mut self, batch: &[Held], leases: &mut [Lease]) {
        let queue = self.target.as_queue().expect("only a queue gives batches");
        let extend = (self.rng.u8(..8) == 0).then_some(Action::Extend(self.round.plan.lease));
        for action in extend.into_iter().chain([self.verdict()]) {
            let deliveries = batch.iter().filter_map(Held::delivery);
            let (call, results) =
                self.round.stamper.call(|| settle_batch(queue, deliveries, action));
            assert_eq!(results.len(), leases.len());
            for (lease, result) in leases.iter_mut().zip(results) {
                let succeeded = succeeded(result);
                self.record(lease, Settle { call, action, by_receipt: false, succeeded });
            }
        }
    }

    fn record(&self, lease: &mut Lease, settle: Settle) {
        if settle.succeeded && settle.action == Action::Ack {
            self.round.acks.fetch_add(1, Relaxed);
        }
        lease.settles.push(settle);
    }
}
