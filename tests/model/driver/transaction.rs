//! Transactions, on both sides.

use laneq::{Broker, Queue, Sent, Transaction};

use super::facts::Claims;
use super::op::Plan;
use super::translate::{Ids, message, refusal};
use super::{Checked, Driver, Name, at_once, from_end};
use crate::reference::{Accepted, Commit, QueueNo, Step};

/// All of `plan` but its acks, for the broker and for the model. A part of nothing is left out.
pub fn without_acks(
    broker: &Broker,
    plan: &Plan,
    claims: &Claims,
    find: impl Fn(Name) -> Option<(QueueNo, Queue)>,
) -> (Transaction, Commit) {
    let (mut real, mut commit) = (broker.transaction(), Commit::default());
    for (back, result) in &plan.facts {
        let Some((ticket, Some(claim))) = claims.get(*back) else { continue };
        real = real.complete(&claim, result.clone());
        commit.facts.push((ticket, Step::Complete(result.clone())));
    }
    for (name, letter) in &plan.sends {
        let Some((number, queue)) = find(name) else { continue };
        real = real.send(&queue, message(letter));
        commit.sends.push((number, letter.clone()));
    }
    (real, commit)
}

pub fn accepted(commit: &Commit, replies: Vec<Sent>, ids: &mut Ids) -> Vec<Accepted> {
    assert_eq!(replies.len(), commit.sends.len());
    let pairs = commit.sends.iter().zip(replies);
    pairs.map(|((queue, letter), sent)| ids.sent(*queue, letter, Ok(sent)).unwrap()).collect()
}

impl Driver {
    pub(super) fn commit(&mut self, plan: &Plan) -> Checked {
        let find = |name| self.number(name).map(|number| (number, self.queues[number].clone()));
        let (mut real, mut commit) = without_acks(&self.broker, plan, &self.claims, find);
        for &(back, on) in &plan.acks {
            let Some(index) = from_end(&self.deliveries, back) else { continue };
            let held = &self.deliveries[index];
            let queue = on.and_then(|name| self.number(name)).unwrap_or(held.queue);
            real = real.ack(&self.queues[queue], &held.delivery);
            commit.acks.push((queue, held.claim(true)));
        }
        let real = at_once(real.commit()).map_err(refusal);
        let real = real.map(|replies| accepted(&commit, replies, &mut self.ids));
        self.reached.note_commit(&commit, &real);
        self.check(real, |model| model.commit(&commit))
    }
}
