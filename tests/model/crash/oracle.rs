//! Checks each answer against the model, in the order in which the calls began.

use std::fmt::Debug;
use std::rc::Rc;

use laneq::{Delivery, Error, Receipt};

use super::history::{Cause, History};
use crate::driver::facts::Claims;
use crate::driver::settle::printed;
use crate::driver::translate::{Ids, deadline, refusal, without_instant_expiry};
use crate::driver::{Checked, Name, Reached};
use crate::reference::{Answer, Batch, Claim, Model, QueueNo, Refusal, Request, Seen, Time};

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
    /// What follows from the call that is being checked is left to a later commit.
    defers_reaction: bool,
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

impl Oracle {
    pub fn new(now: Time) -> Self {
        Self {
            history: History::new(Model::new(now)),
            ids: Ids::default(),
            held: Vec::new(),
            claims: Claims::default(),
            reached: Reached::default(),
            is_split: false,
            defers_reaction: false,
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
        self.compare_any(cause, real, |mut model, ids| vec![(call(&mut model, ids), model)])
    }

    /// As [`compare`](Self::compare), for a call that may have any of several outcomes.
    pub fn compare_any<T: Debug + PartialEq>(
        &mut self,
        cause: Cause,
        real: Option<&T>,
        call: impl Fn(Model, &Ids) -> Vec<(T, Model)>,
    ) -> Checked {
        let (mut expected, mut part_way) = (None, Vec::new());
        self.history.change(cause, |model| {
            let mut states = Vec::new();
            for (answer, model) in call(model, &self.ids) {
                let answer = expected.insert(answer);
                if real.is_some_and(|real| real != answer) {
                    continue;
                }
                if self.is_split {
                    part_way.extend(model.clone().states_on_the_way()?);
                }
                states.extend(if self.defers_reaction { vec![model] } else { model.react()? });
            }
            Ok(states)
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
            self.history.change(Cause::Receive, |model| model.receive_unseen(queue, request))?;
            return self.history.change(Cause::Other, Model::react);
        };
        let order = Vec::from_iter(real.iter().flatten().map(|delivery| delivery.sequence()));
        let real = real.map(|found| {
            Some(found.into_iter().map(|one| self.hold(name, queue, one)).collect::<Batch>())
        });
        // A lease of no length ends as it is handed out, which is after the commit of its receive.
        self.defers_reaction = real.iter().flatten().flatten().any(|&(_, until)| until <= now);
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
        if std::mem::take(&mut self.defers_reaction) {
            self.history.change(Cause::Other, Model::react)?;
        }
        Ok(())
    }

    fn hold(&mut self, name: Name, queue: QueueNo, delivery: Delivery) -> (Seen, Time) {
        let (sequence, receive_count) = (delivery.sequence(), delivery.receive_count());
        // A message that was scheduled has kept the ID of its send, which may have had no answer.
        let has_own_id = self.history.present().iter().all(|model| {
            let found = model.peek(queue, None, sequence - 1, 1).unwrap_or_default();
            found.iter().all(|(seen, _)| seen.sequence != sequence || seen.id == (queue, sequence))
        });
        if delivery.dead_letter().is_none() && has_own_id {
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
