//! Checks each answer against the model, in the order in which the calls began.

use std::fmt::Debug;
use std::rc::Rc;

use laneq::{Delivery, Error, Receipt};

use super::history::{Cause, History};
use crate::driver::facts::Claims;
use crate::driver::settle::printed;
use crate::driver::translate::{Ids, deadline, refusal, without_instant_expiry};
use crate::driver::{Checked, Name, Reached};
use crate::reference::{
    Answer, Batch, Claim, Model, QueueNo, Refusal, Request, Seen, Time, Undecided,
};

/// More than the workload ever counts back.
const RECEIPTS_KEPT: usize = 24;

pub struct Oracle {
    pub history: History,
    pub ids: Ids,
    pub held: Vec<Held>,
    pub claims: Claims,
    pub reached: Reached,
    /// The writer has committed in the middle of the call that is being checked.
    pub is_split: bool,
}

/// A lease, perhaps of an earlier run.
#[derive(Clone)]
pub struct Held {
    pub queue: Name,
    pub claim: Claim,
    pub receipt: Receipt,
    /// It goes with its process.
    pub delivery: Option<Rc<Delivery>>,
}

/// `None` if the store stopped before it could answer.
pub fn told<T>(result: Result<T, Error>) -> Option<Answer<T>> {
    match result {
        Err(error) if is_untold(&error) => None,
        result => Some(result.map_err(refusal)),
    }
}

pub fn is_untold(error: &Error) -> bool {
    matches!(error, Error::OutcomeUnknown { .. } | Error::StoreFailed { .. })
}

/// Whether a lease of no length ends a message that the broker left out: it is poisoned, and too
/// old for its dead-letter queue. A body on disk is then erased before it is read, and the model
/// does not know which bodies are there.
fn loses_a_body(
    model: &Model,
    queue: QueueNo,
    (request, now): (Request, Time),
    delivered: &[u64],
) -> bool {
    let mut model = model.clone();
    let mut left_out =
        model.receive(queue, request, now, delivered).ok().flatten().unwrap_or_default();
    left_out.retain(|(seen, deadline)| {
        *deadline <= now && seen.letter.body.len() > 256 && !delivered.contains(&seen.sequence)
    });
    let lacks_one = |model: &Model| {
        let kept =
            model.listing().flat_map(|(number, ..)| model.snapshot(number).unwrap().messages);
        let kept = Vec::from_iter(kept.map(|(seen, _)| seen.id));
        left_out.iter().any(|(seen, _)| !kept.contains(&seen.id))
    };
    !left_out.is_empty() && model.react().unwrap_or_default().iter().any(lacks_one)
}

impl Oracle {
    pub fn new(now: Time) -> Self {
        Self {
            history: History::new(Model::new(now)),
            ids: Ids::default(),
            held: Vec::new(),
            claims: Claims::default(),
            reached: Reached::default(),
            is_split: false,
        }
    }

    /// Applies a call to the model. A successful answer promises that it is stored.
    pub fn check<T: Debug + PartialEq>(
        &mut self,
        real: Option<Answer<T>>,
        call: impl Fn(&mut Model, &Ids) -> Answer<T>,
    ) -> Checked {
        self.compare(Cause::Other, real.as_ref(), call)?;
        match &real {
            Some(
                Ok(_) | Err(Refusal::RedriveIncomplete { .. } | Refusal::DeadLetterRefused(_)),
            ) => {
                self.history.report();
            }
            Some(Err(refusal @ Refusal::ClaimLost { completed: true })) => {
                self.reached.note_refusal(refusal);
                self.history.report();
            }
            Some(Err(refusal)) => self.reached.note_refusal(refusal),
            None => self.reached.note("unknown outcome", true),
        }
        Ok(())
    }

    /// Applies a call to the model, and keeps the states in which it gives what the broker gave.
    pub fn compare<T: Debug + PartialEq>(
        &mut self,
        cause: Cause,
        real: Option<&T>,
        call: impl Fn(&mut Model, &Ids) -> T,
    ) -> Checked {
        let (mut expected, mut part_way) = (None, Vec::new());
        self.history.change(cause, |mut model| {
            let answer = expected.insert(call(&mut model, &self.ids));
            if real.is_some_and(|real| real != answer) {
                return Ok(Vec::new());
            }
            if self.is_split {
                part_way.extend(model.clone().states_on_the_way()?);
            }
            model.react()
        })?;
        assert!(
            !self.history.present().is_empty(),
            "the broker differs from the model\nbroker: {real:?}\n model: {expected:?}"
        );
        if self.is_split {
            self.history.allow_part_way(part_way);
        }
        Ok(())
    }

    pub fn check_receive(
        &mut self,
        (name, queue): (Name, QueueNo),
        (request, now): (Request, Time),
        real: Option<Answer<Vec<Delivery>>>,
    ) -> Checked {
        let Some(real) = real else {
            self.reached.note("unknown outcome of a receive", true);
            return self.history.change(Cause::Receive, |model| {
                let states = model.receive_unseen(queue, request)?.into_iter().map(Model::react);
                Ok(states.collect::<Result<Vec<_>, Undecided>>()?.concat())
            });
        };
        let order = Vec::from_iter(real.iter().flatten().map(|delivery| delivery.sequence()));
        let loses_a_body = |model| loses_a_body(model, queue, (request, now), &order);
        if self.history.present().iter().any(loses_a_body) {
            return Err(Undecided);
        }
        let real = real.map(|found| {
            Some(found.into_iter().map(|one| self.hold(name, queue, one)).collect::<Batch>())
        });
        self.compare(Cause::Receive, Some(&without_instant_expiry(real, now)), |model, ids| {
            let mut answer = model.receive(queue, request, now, &order);
            for (seen, _) in answer.iter_mut().flatten().flatten() {
                seen.id = ids.as_told(seen.id);
            }
            without_instant_expiry(answer, now)
        })?;
        if !order.is_empty() {
            self.history.report();
        }
        Ok(())
    }

    fn hold(&mut self, name: Name, queue: QueueNo, delivery: Delivery) -> (Seen, Time) {
        let (sequence, receive_count) = (delivery.sequence(), delivery.receive_count());
        if delivery.dead_letter().is_none() {
            self.ids.learn(delivery.id(), (queue, sequence));
        }
        let (seen, deadline) = (self.ids.seen(&delivery), deadline(&delivery));
        self.held.drain(..self.held.len().saturating_sub(RECEIPTS_KEPT));
        self.held.push(Held {
            queue: name,
            claim: Claim { queue, sequence, receive_count, deadline, by_receipt: true },
            receipt: printed(&delivery),
            delivery: Some(Rc::new(delivery)),
        });
        (seen, deadline)
    }

    /// A receipt of a receive that a crash took back names no lease, even once its count recurs.
    pub fn void_lost_receipts(&mut self) {
        let model = &self.history.present()[0];
        for Held { claim, .. } in &mut self.held {
            let found = model.peek(claim.queue, None, claim.sequence - 1, 1).unwrap_or_default();
            if found.iter().any(|(seen, _)| {
                seen.sequence == claim.sequence && seen.receive_count < claim.receive_count
            }) {
                claim.receive_count = 0;
                self.reached.note("forgotten receive", true);
            }
        }
    }
}
