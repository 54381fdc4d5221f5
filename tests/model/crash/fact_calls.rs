//! The calls of facts, transactions and replay.

use std::time::Duration;

use laneq::FactConfig;

use super::calls::{Call, Client, call};
use super::history::Cause;
use super::oracle::{Oracle, told};
use crate::driver::transaction::{accepted, without_acks};
use crate::driver::{Name, Plan, facts, from_end, replay};
use crate::reference::{Query, Step, Ticket, Time};

impl Client {
    pub(super) fn create_facts(&self, name: Name, config: FactConfig) -> Call {
        let (broker, copy) = (self.broker.clone(), config.clone());
        let real = async move { broker.create_fact_store(name, copy).await.map(drop) };
        call(real, move |oracle, real| {
            oracle.check(told(real), |model, _| model.create_fact_store(name, &config))
        })
    }

    pub(super) fn delete_facts(&self, name: Name) -> Call {
        let broker = self.broker.clone();
        call(async move { broker.delete_fact_store(name).await }, move |oracle, real| {
            oracle.reached.note("deleted fact store", real.is_ok());
            oracle.check(told(real), |model, _| model.delete_fact_store(name))
        })
    }

    pub(super) fn get_fact(&self, store: Name, key: String) -> Call {
        call(facts::get(self.broker.clone(), store, key.clone()), move |oracle, real| {
            oracle.check(told(real), |model, _| model.fact(store, &key))
        })
    }

    pub(super) fn claim(&self, store: Name, key: String, lock: Duration) -> Call {
        // No claim has this token, so one whose answer is lost has an owner that never calls.
        let mut ticket = Ticket { store, key, token: 0 };
        call(facts::claim(self.broker.clone(), ticket.clone(), lock), move |oracle, real| {
            let real = real.map(|found| oracle.claims.note(&mut ticket, found, &mut oracle.ids));
            real.iter().for_each(|found| oracle.reached.note_claim(found));
            oracle.check(told(real), |model, _| model.claim(&ticket, lock))
        })
    }

    /// With no `step`, or if the value has gone with its process, it resumes the claim.
    pub(super) fn use_claim(
        &self,
        (ticket, claim): (Ticket, Option<laneq::Claim>),
        step: Option<Step>,
        now: Time,
    ) -> Call {
        let is_old = claim.is_none();
        if let Some((claim, step)) = claim.zip(step) {
            let before = facts::lock(&claim);
            return call(facts::take(claim, step.clone()), move |oracle, real| {
                real.iter().for_each(|()| oracle.reached.note_step(&step, before, now));
                oracle.check(told(real), |model, _| model.use_claim(&ticket, &step))
            });
        }
        call(facts::resume(self.broker.clone(), ticket.clone()), move |oracle, real| {
            let outcome = if real.is_ok() { "old claim resumed" } else { "old claim refused" };
            oracle.reached.note(outcome, is_old);
            let real = real.map(|claim| oracle.claims.note_resumed(&ticket, claim));
            oracle.check(told(real), |model, _| model.find_claim(&ticket))
        })
    }

    pub(super) fn commit(&self, plan: &Plan, Oracle { held, claims, .. }: &Oracle) -> Call {
        let find = |name: Name| self.queues.get(name).cloned();
        let (mut real, mut commit) = without_acks(&self.broker, plan, claims, find);
        for &(back, on) in &plan.acks {
            let Some(held) = from_end(held, back).map(|index| &held[index]) else { continue };
            let Some((number, queue)) = find(on.unwrap_or(held.queue)) else { continue };
            real = real.ack(&queue, &held.receipt);
            commit.acks.push((number, held.claim));
        }
        call(async move { real.commit().await }, move |oracle, real| {
            let real = told(real.map(|replies| accepted(&commit, replies, &mut oracle.ids)));
            real.iter().for_each(|real| oracle.reached.note_commit(&commit, real));
            let has_parts = commit.acks.len() + commit.facts.len() + commit.sends.len() > 1;
            oracle.reached.note("unknown outcome of a commit", has_parts && real.is_none());
            let is_cut_off = has_parts && real.is_none() && oracle.is_split;
            oracle.reached.note("death in the middle of a commit", is_cut_off);
            oracle.check_settled(real, |model| model.commit(&commit))
        })
    }

    pub(super) fn replay(&self, name: Name, query: Query) -> Option<Call> {
        let (number, queue) = self.queues.get(name)?.clone();
        Some(call(replay::replay(queue, query.clone()), move |oracle, real| {
            let real = told(real.map(|found| replay::kept(&found, &oracle.ids)));
            if let Some(Ok(found)) = &real {
                let stats = oracle.history.present()[0].stats(number);
                oracle.reached.note_replay(&query, found, stats);
            }
            oracle.compare(Cause::Other, real.as_ref(), |model, ids| {
                let mut found = model.replay(number, &query);
                found.iter_mut().flatten().for_each(|kept| kept.id = ids.as_told(kept.id));
                found
            })
        }))
    }
}
