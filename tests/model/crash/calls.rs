//! Each operation as a call to the broker, and a check to make once it has been answered.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::pin::Pin;

use laneq::{Broker, Queue, QueueConfig, QueueKind};

use super::history::Cause;
use super::oracle::{Held, Oracle, is_untold, told};
use crate::driver::settle::{in_batch, on_delivery, on_queue};
use crate::driver::translate::{message, options, redrive};
use crate::driver::{Checked, Name, Op, Via, at_once, from_end};
use crate::reference::{Answer, Claim, Letter, Model, QueueNo, Refusal, Request, Time, Verdict};

pub type Check = Box<dyn FnOnce(&mut Oracle) -> Checked>;
/// Its first poll makes the change.
pub type Call = Pin<Box<dyn Future<Output = Check>>>;

pub fn call<T: 'static>(
    future: impl Future<Output = T> + 'static,
    check: impl FnOnce(&mut Oracle, T) -> Checked + 'static,
) -> Call {
    Box::pin(async move {
        let real = future.await;
        Box::new(move |oracle: &mut Oracle| check(oracle, real)) as Check
    })
}

/// The handles of one process.
pub struct Client {
    pub broker: Broker,
    /// The latest queue of each name, even if this process has deleted it.
    pub queues: BTreeMap<String, (QueueNo, Queue)>,
    pub queues_created: usize,
}

impl Client {
    /// `None` for an operation on nothing.
    pub fn call(&self, op: Op, oracle: &Oracle, now: Time) -> Option<Call> {
        let Oracle { held, claims, .. } = oracle;
        // A method of the queue, and the method of the model that must give the same result.
        macro_rules! both {
            ($name:expr, $real:ident($($arg:ident)?), $model:ident($($model_arg:expr),*)) => {{
                let (number, queue) = self.queues.get($name)?.clone();
                $(let copy = $arg.clone();)?
                call(
                    async move { $(let $arg = copy;)? queue.$real($($arg)?).await },
                    move |oracle, real| {
                        oracle.check(told(real), |model, _| model.$model(number, $($model_arg),*))
                    },
                )
            }};
        }
        macro_rules! on_head {
            ($name:expr, $method:ident($group:ident)) => {{
                let ((number, queue), copy) = (self.queues.get($name)?.clone(), $group.clone());
                call(async move { queue.$method(copy).await }, move |oracle, real| {
                    oracle.check(told(real.map(|id| oracle.ids.get(id))), |model, ids| {
                        model.$method(number, &$group).map(|id| ids.as_told(id))
                    })
                })
            }};
        }
        Some(match op.at(now) {
            Op::Create(name, config) => self.create(name, config),
            Op::Reconfigure(q, config) => both!(q, reconfigure(config), reconfigure(&config)),
            Op::Delete(name) => {
                let broker = self.broker.clone();
                call(async move { broker.delete_queue(name).await }, move |oracle, real| {
                    oracle.check(told(real), |model, _| model.delete_queue(name))
                })
            }
            Op::Close(q) => {
                let (number, queue) = self.queues.get(q)?.clone();
                // A store does not keep it, so its answer promises nothing.
                call(async move { queue.close().await }, move |oracle, real| {
                    let real = told(real);
                    oracle.compare(Cause::Other, real.as_ref(), |m, _| m.close_queue(number))
                })
            }
            Op::Send(q, letter) => self.send(q, letter)?,
            Op::SendBatch(q, letters) => self.send_batch(q, letters)?,
            Op::Receive(q, request) => {
                let (number, queue) = self.queues.get(q)?.clone();
                let (max, options) = (request.max, options(request));
                let real = async move { queue.receive_batch_with(max, options).await };
                call(real, move |oracle, real| {
                    oracle.check_receive((q, number), (request, now), told(real))
                })
            }
            Op::Settle { delivery, via, verdict } => {
                self.settle(held[from_end(held, delivery)?].clone(), via, verdict)?
            }
            Op::SettleBatch { deliveries, verdict, .. } => {
                let chosen = deliveries.iter().filter_map(|&back| from_end(held, back));
                self.settle_batch(chosen.map(|index| held[index].clone()).collect(), verdict)?
            }
            Op::SetTenant(q, name, config) => self.set_tenant(q, name, config)?,
            Op::Tenant(q, name) => self.tenant(q, name)?,
            Op::Status(q, target) => self.status(q, &target, oracle)?,
            Op::CancelMessage(q, target) => self.cancel(q, &target, oracle)?,
            Op::RetryNow(q, group) => both!(q, retry_now(group), retry_now(&group)),
            Op::CreateFacts(name, config) => self.create_facts(name, config),
            Op::DeleteFacts(name) => self.delete_facts(name),
            Op::Claim(store, key, lock) => self.claim(store, key, lock),
            Op::UseClaim(back, step) => self.use_claim(claims.get(back)?, Some(step), now),
            Op::ResumeClaim(back) => self.use_claim(claims.get(back)?, None, now),
            Op::GetFact(store, key) => self.get_fact(store, key),
            Op::Commit(plan) => self.commit(&plan, oracle),
            Op::Replay(q, range) => self.replay(q, range.at(now))?,
            Op::Pause(q) => both!(q, pause(), set_paused(true)),
            Op::Resume(q) => both!(q, resume(), set_paused(false)),
            Op::PauseGroup(q, group) => both!(q, pause_group(group), pause_group(&group)),
            Op::ResumeGroup(q, group) => both!(q, resume_group(group), resume_group(&group)),
            Op::ResumeHeld(q) => both!(q, resume_held(), resume_held()),
            Op::RevokeLease(q, group) => both!(q, revoke_lease(group), revoke_lease(&group)),
            Op::PurgeGroup(q, group) => both!(q, purge_group(group), purge_group(&group)),
            Op::Purge(q) => both!(q, purge(), purge(false)),
            Op::PurgeAndForget(q) => both!(q, purge_and_forget(), purge(true)),
            Op::DeadLetterHead(q, group) => on_head!(q, dead_letter_head(group)),
            Op::PurgeHead(q, group) => on_head!(q, purge_head(group)),
            Op::Redrive { from, group, to, limit } => {
                let which = redrive(group.as_deref(), to, limit);
                both!(from, redrive(which), redrive(group.as_deref(), to, limit))
            }
            other => unreachable!("{other:?} is no call of the workload"),
        })
    }

    fn create(&self, name: Name, config: QueueConfig) -> Call {
        let (broker, copy) = (self.broker.clone(), config.clone());
        call(async move { broker.create_queue(name, copy).await.map(drop) }, move |oracle, real| {
            oracle.check(told(real), |model, _| model.create_queue(name, &config).map(drop))
        })
    }

    pub fn has_only_fifo_queues(&self) -> bool {
        self.queues.values().all(|(_, queue)| queue.kind() == QueueKind::Fifo)
    }

    pub fn leases_for_no_time(&self, name: Name, request: Request) -> bool {
        let config = self.queues.get(name).and_then(|(_, queue)| at_once(queue.config()).ok());
        let of_queue = config.and_then(|config| config.get_visibility_timeout());
        request.visibility.unwrap_or(of_queue).is_some_and(|length| length.is_zero())
    }

    pub fn has_queue(&self, name: Name) -> bool {
        at_once(self.broker.queue(name)).is_ok()
    }

    /// Numbers the queue, if a call has just made it. The next call need not wait for the answer.
    pub fn adopt(&mut self, name: Name) {
        if let Ok(queue) = at_once(self.broker.queue(name)) {
            self.queues.insert(name.to_owned(), (self.queues_created, queue));
            self.queues_created += 1;
        }
    }

    fn send(&self, name: Name, letter: Letter) -> Option<Call> {
        let ((number, queue), message) = (self.queues.get(name)?.clone(), message(&letter));
        Some(call(async move { queue.send(message).await }, move |oracle, real| {
            let is_told = !real.as_ref().is_err_and(|refused| is_untold(refused.error()));
            let real = is_told.then(|| oracle.ids.sent(number, &letter, real));
            oracle.check(real, |model, _| model.send(number, &letter))
        }))
    }

    fn send_batch(&self, name: Name, letters: Vec<Letter>) -> Option<Call> {
        let (number, queue) = self.queues.get(name)?.clone();
        let messages = Vec::from_iter(letters.iter().map(message));
        Some(call(async move { queue.send_batch(messages).await }, move |oracle, real| {
            let real = told(real).map(|results| {
                let pairs = letters.iter().zip(results.unwrap());
                Vec::from_iter(pairs.map(|(letter, sent)| oracle.ids.sent(number, letter, sent)))
            });
            oracle.compare(Cause::Other, real.as_ref(), |m, _| m.send_batch(number, &letters))?;
            if real.iter().flatten().any(Result::is_ok) {
                oracle.history.report();
            }
            Ok(())
        }))
    }

    fn settle(&self, held: Held, via: Via, verdict: Verdict) -> Option<Call> {
        let copy = verdict.clone();
        if let (Via::Delivery | Via::DeliveryOn(_), Some(delivery)) = (via, &held.delivery) {
            let (delivery, claim) = (delivery.clone(), Claim { by_receipt: false, ..held.claim });
            let real = async move { on_delivery(&delivery, &copy).await };
            return Some(call(real, move |oracle, real| {
                oracle.check_settled(told(real), |model| model.settle(claim.queue, claim, &verdict))
            }));
        }
        let ((number, queue), is_old) =
            (self.queues.get(held.queue)?.clone(), held.delivery.is_none());
        let real = async move { on_queue(&queue, held.receipt, &copy).await };
        Some(call(real, move |oracle, real| {
            let outcome = if real.is_ok() { "old receipt accepted" } else { "old receipt refused" };
            oracle.reached.note(outcome, is_old);
            oracle
                .reached
                .note("permanent nack", real.is_ok() && matches!(verdict, Verdict::Reject(_)));
            oracle.check_settled(told(real), |model| model.settle(number, held.claim, &verdict))
        }))
    }

    fn settle_batch(&self, held: Vec<Held>, verdict: Verdict) -> Option<Call> {
        let (number, queue) = self.queues.get(held.first()?.queue)?.clone();
        let (claims, receipts): (Vec<_>, Vec<_>) =
            held.into_iter().map(|held| (held.claim, held.receipt)).unzip();
        let copy = verdict.clone();
        let real = async move { in_batch(&queue, receipts.into_iter(), &copy).await };
        Some(call(real, move |oracle, real| {
            let mut results = match told(real) {
                Some(Err(refusal)) => {
                    return oracle
                        .check(Some(Err(refusal)), |m, _| m.begin_batch(number, &verdict));
                }
                Some(Ok(results)) => Some(results.into_iter()),
                None => None,
            };
            claims.into_iter().try_for_each(|claim| {
                let real = results.as_mut().and_then(|results| told(results.next().unwrap()));
                oracle.check_settled(real, |model| model.settle(number, claim, &verdict))
            })
        }))
    }
}

impl Oracle {
    pub(super) fn check_settled<T: Debug + PartialEq>(
        &mut self,
        real: Option<Answer<T>>,
        call: impl Fn(&mut Model) -> Answer<T>,
    ) -> Checked {
        self.check(real.map(without_lateness), |model, _| without_lateness(call(model)))
    }
}

/// It is counted from a deadline that a crash may have taken back.
fn without_lateness<T>(mut answer: Answer<T>) -> Answer<T> {
    if let Err(Refusal::LeaseLost { late_by, .. }) = &mut answer {
        *late_by = Time::ZERO;
    }
    answer
}
