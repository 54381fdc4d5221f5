//! Each operation, on both sides.

use laneq::{PeekQuery, QueueConfig};

use super::translate::{message, redrive, refusal};
use super::{Checked, Driver, Name, Op, at_once, facts, from_end};
use crate::reference::{Accepted, Answer, Letter, Model, NEVER, QueueNo};

impl Driver {
    pub(super) fn apply(&mut self, op: &Op) -> Checked {
        macro_rules! number {
            ($name:expr) => {
                match self.number($name) {
                    Some(number) => number,
                    None => return Ok(()),
                }
            };
        }
        // A method of the queue, and the method of the model that must give the same result.
        macro_rules! both {
            ($name:expr, $real:ident($($arg:expr),*), $model:ident($($model_arg:expr),*)) => {{
                let queue = number!($name);
                let real = at_once(self.queues[queue].$real($($arg),*)).map_err(refusal);
                self.check(real, |model| model.$model(queue, $($model_arg),*))
            }};
        }
        match op {
            Op::Create(name, config) => self.create(name, config),
            Op::Reconfigure(q, config) => {
                both!(q, reconfigure(config.clone()), reconfigure(config))
            }
            Op::Delete(name) => {
                let real = at_once(self.broker.delete_queue(name)).map_err(refusal);
                self.check(real, |model| model.delete_queue(name))
            }
            Op::Close(q) => both!(q, close(), close_queue()),
            Op::CloseBroker => self.close_broker(),

            Op::Send(q, letter) => self.send(number!(q), letter),
            Op::SendBatch(q, letters) => self.send_batch(number!(q), letters),
            Op::Retry(q) => self.retry(number!(q)),
            Op::SendWait(q, letter) => self.start_send(number!(q), letter),
            Op::Receive(q, request) => self.start_receive(number!(q), *request),
            Op::StreamNext(q) => self.start_stream(number!(q)),
            Op::AwaitDrained(q) => self.start_drained(number!(q)),
            Op::Settle { delivery, via, verdict } => self.settle(*delivery, *via, verdict),
            Op::SettleBatch { deliveries, by_receipt, verdict } => {
                self.settle_batch(deliveries, *by_receipt, verdict)
            }

            Op::SetTenant(q, name, config) => {
                both!(q, set_tenant(name, config.clone()), set_tenant(name, config))
            }
            Op::Tenant(q, name) => both!(q, tenant(name), tenant(name)),
            Op::Status(q, target) => self.status(number!(q), target),
            Op::CancelMessage(q, target) => self.cancel_message(number!(q), target),
            Op::RetryNow(q, group) => both!(q, retry_now(group), retry_now(group)),

            Op::CreateFacts(name, config) => {
                let real = at_once(self.broker.create_fact_store(name, config.clone()));
                let real = real.map(drop).map_err(refusal);
                self.check(real, |model| model.create_fact_store(name, config))
            }
            Op::DeleteFacts(name) => {
                let real = at_once(self.broker.delete_fact_store(name)).map_err(refusal);
                self.check(real, |model| model.delete_fact_store(name))
            }
            Op::Claim(store, key, lock) => self.claim(store, key, *lock),
            Op::UseClaim(back, step) => self.use_claim(*back, step),
            Op::ResumeClaim(back) => self.find_claim(*back),
            Op::GetFact(store, key) => {
                let real = at_once(facts::get(self.broker.clone(), store, key.clone()));
                self.check(real.map_err(refusal), |model| model.fact(store, key))
            }
            Op::Commit(plan) => self.commit(plan),

            Op::Replay(q, range) => self.replay(number!(q), range, false),
            Op::BeginReplay(q, range) => self.replay(number!(q), range, true),
            Op::FinishReplay => {
                self.finish_replay();
                Ok(())
            }
            Op::ReplayInto(from, range, to) => self.replay_into(number!(from), range, number!(to)),

            Op::Poll(back) => {
                from_end(&self.waiters, *back).map_or(Ok(()), |index| self.poll(index).map(drop))
            }
            Op::Cancel(back) => {
                let cancelled = from_end(&self.waiters, *back).map(|at| self.waiters.remove(at));
                self.reached.note("cancellation", cancelled.is_some());
                Ok(())
            }
            Op::RunWaiters => self.run_waiters(),

            Op::Advance(by) => self.advance(*by),
            Op::StepClock(days) => {
                self.step_clock(*days);
                Ok(())
            }
            Op::AdvanceToTimer(micros) => {
                let next = Some(self.models[0].next_timer()).filter(|&next| next != NEVER);
                self.advance_near(next.map(|next| next - self.now()), *micros)
            }
            Op::AdvanceToExpiry(micros) => {
                let next = Some(self.models[0].next_expiry()).filter(|&next| next != NEVER);
                self.advance_near(next.map(|next| next - self.now()), *micros)
            }
            Op::AdvanceToKeyExpiry(q, micros) => {
                let edge = self.models[0].next_key_expiry(number!(q));
                self.reached.note("edge of the window", edge.is_some());
                self.advance_near(edge, *micros)
            }

            Op::Pause(q) => both!(q, pause(), set_paused(true)),
            Op::Resume(q) => both!(q, resume(), set_paused(false)),
            Op::PauseGroup(q, group) => both!(q, pause_group(group), pause_group(group)),
            Op::ResumeGroup(q, group) => both!(q, resume_group(group), resume_group(group)),
            Op::ResumeHeld(q) => both!(q, resume_held(), resume_held()),
            Op::RevokeLease(q, group) => both!(q, revoke_lease(group), revoke_lease(group)),
            Op::PurgeGroup(q, group) => both!(q, purge_group(group), purge_group(group)),
            Op::Purge(q) => both!(q, purge(), purge(false)),
            Op::PurgeAndForget(q) => both!(q, purge_and_forget(), purge(true)),
            Op::DeadLetterHead(q, group) => {
                let queue = number!(q);
                let real = at_once(self.queues[queue].dead_letter_head(group));
                let real = real.map(|id| self.ids.get(id)).map_err(refusal);
                self.check(real, |model| model.dead_letter_head(queue, group))
            }
            Op::PurgeHead(q, group) => {
                let queue = number!(q);
                let real = at_once(self.queues[queue].purge_head(group));
                let real = real.map(|id| self.ids.get(id)).map_err(refusal);
                self.check(real, |model| model.purge_head(queue, group))
            }
            Op::Redrive { from, group, to, limit } => {
                self.redrive(number!(from), group.as_deref(), *to, *limit)
            }

            Op::Inspect => {
                self.inspect();
                Ok(())
            }
            Op::Group(q, group) => {
                let queue = number!(q);
                let real = at_once(self.queues[queue].group(group)).map_err(refusal);
                let real = real.map(|info| info.map(|info| self.ids.group(info)));
                self.check(real, |model| model.group_state(queue, group))
            }
            Op::Peek { queue, group, after, limit } => {
                let queue = number!(queue);
                let query = PeekQuery::new().after(*after).limit(*limit);
                let query = group.iter().fold(query, PeekQuery::group);
                let real = at_once(self.queues[queue].peek(query)).map_err(refusal);
                let real = real.map(|found| self.ids.peeked(&found));
                self.check(real, |model| model.peek(queue, group.as_deref(), *after, *limit))
            }
        }
    }

    fn create(&mut self, name: Name, config: &QueueConfig) -> Checked {
        let existed = at_once(self.broker.queue(name)).is_ok();
        let real = at_once(self.broker.create_queue(name, config.clone())).map(|queue| {
            let applied = at_once(queue.config()).unwrap();
            if !existed {
                self.queues.push(queue);
            }
            (self.number(name).unwrap(), applied)
        });
        self.check(real.map_err(refusal), |model| {
            let number = model.create_queue(name, config)?;
            Ok((number, model.listing().find(|queue| queue.0 == number).unwrap().2.clone()))
        })
    }

    fn close_broker(&mut self) -> Checked {
        let report = at_once(self.broker.close()).unwrap();
        self.closed_at = Some(self.now());
        let names: Vec<_> = self.queues.iter().map(|queue| queue.name().to_owned()).collect();
        self.check(Ok(report.queues), |model| {
            model.close_broker();
            let stats =
                |(queue, name): (_, &String)| Some((name.clone(), model.stats(queue).ok()?));
            Ok(names.iter().enumerate().filter_map(stats).collect())
        })
    }

    fn send(&mut self, queue: QueueNo, letter: &Letter) -> Checked {
        let real = self.ids.sent(queue, letter, at_once(self.queues[queue].send(message(letter))));
        self.note_send(queue, letter, &real);
        self.check(real, |model| model.send(queue, letter))
    }

    fn retry(&mut self, queue: QueueNo) -> Checked {
        let Some(letter) = self.last_refused.take() else { return Ok(()) };
        self.send(queue, &letter)?;
        self.reached.note("accepted retry", self.last_refused.is_none());
        Ok(())
    }

    fn send_batch(&mut self, queue: QueueNo, letters: &[Letter]) -> Checked {
        let results = at_once(self.queues[queue].send_batch(letters.iter().map(message))).unwrap();
        assert_eq!(results.len(), letters.len());
        let mut real = Vec::new();
        for (letter, result) in letters.iter().zip(results) {
            let answer = self.ids.sent(queue, letter, result);
            let original = answer.clone().map(|sent| Accepted { duplicate: false, ..sent });
            self.reached.note("duplicate in a batch", original.is_ok() && real.contains(&original));
            self.note_send(queue, letter, &answer);
            real.push(answer);
        }
        self.compare(&real, |model| model.send_batch(queue, letters));
        self.evolve(Model::react)
    }

    fn note_send(&mut self, queue: QueueNo, letter: &Letter, answer: &Answer<Accepted>) {
        match (answer, &letter.dedup_id) {
            (Err(_), _) => self.last_refused = Some(letter.clone()),
            (Ok(Accepted { duplicate: true, id }), dedup_id) => {
                self.reached.note("duplicate", true);
                self.reached.note("duplicate by content", dedup_id.is_none());
                self.reached.note("duplicate after the ack", self.acked.contains(id));
            }
            (Ok(_), Some(id)) => {
                self.reached.note("reused ID", !self.used_ids.insert((queue, id.clone())));
            }
            (Ok(_), None) => {}
        }
    }

    fn redrive(
        &mut self,
        from: QueueNo,
        group: Option<&str>,
        to: Option<Name>,
        limit: u64,
    ) -> Checked {
        let real = at_once(self.queues[from].redrive(redrive(group, to, limit)));
        self.learn_new_ids();
        self.check(real.map_err(refusal), |model| model.redrive(from, group, to, limit))
    }

    /// A redriven or replayed message has a new ID, which only a look at it reveals.
    pub(super) fn learn_new_ids(&mut self) {
        for (number, queue) in self.queues.iter().enumerate() {
            let found = at_once(queue.peek(PeekQuery::new().limit(usize::MAX))).unwrap_or_default();
            for message in &found {
                // An ID that is known stays as it is, so a wrong one shows at the next comparison.
                if message.dead_letter().is_none() && !self.ids.knows(message.id()) {
                    self.ids.learn(message.id(), (number, message.sequence()));
                }
            }
        }
    }
}
