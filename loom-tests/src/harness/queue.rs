//! The calls that a model makes on a queue, and the checks with which it ends.

use std::sync::Arc;
use std::sync::atomic::AtomicIsize;

use super::clock::Clock;
use super::delivery::{Delivery, Settled, settled};
use super::value::Value;
use crate::clock::{TimerHandle, TimerTarget};
use crate::engine::{
    Arrival, DeadLetters, Engine, Outgoing, Pacer, Parts, Search, Sender, TxnSend, View, complete,
};
use crate::error::{Error, Result, SendError};
use crate::kinds::HoldReason;
use crate::notebook::Notebook;
use crate::rules::message::Carried;
use crate::rules::request::Request;
use crate::rules::settings::Unit;
use crate::spin_lock::use_caches;
use crate::sys::sync::Ordering::Relaxed;
use crate::sys::sync::set_thread_number;
use crate::sys::time::{Millis, Time};
use crate::task::Task;
use crate::types::config::QueueConfig;
use crate::types::id::{MessageId, Sent};
use crate::types::message::Message;
use crate::types::receipt::Receipt;
use crate::types::settlement::Settlement;
use crate::types::stats::{Stats, Totals};
use crate::types::tenant::{TenantConfig, TenantQuery};

/// Where dead letters go. It is set after both queues exist.
type Target = Arc<std::sync::OnceLock<std::sync::Weak<Engine<Value>>>>;

impl DeadLetters<Value> for Target {
    fn accept(
        &self,
        _: &str,
        message: &View<Value>,
        now: Time,
    ) -> Result<Arrival<Value>, HoldReason> {
        let target = self.get().and_then(|target| target.upgrade());
        let target = target.ok_or(HoldReason::DeadLetterQueueGone)?;
        let (group, copy) = (message.group(), message.payload().clone());
        let route = target.route_without_key(Some(group)).unwrap();
        let outgoing = Outgoing { route, group, weight: 1, delay: None, origin: None };
        target.enqueue(&outgoing, copy, now).map_err(|_| HoldReason::DeadLetterQueueFull)
    }
}

#[derive(Clone)]
pub(crate) struct Queue {
    engine: Arc<Engine<Value>>,
    clock: Arc<Clock>,
    target: Target,
    alive: Arc<AtomicIsize>,
}

impl Queue {
    /// The limits of `config` count messages.
    pub(crate) fn new(config: QueueConfig) -> Self {
        Self::with_recorder(config, None)
    }

    pub(crate) fn with_recorder(config: QueueConfig, notebook: Option<Notebook>) -> Self {
        Self::with_seed(config, notebook, 7)
    }

    /// A second queue of the same broker, which a transaction must tell apart from the first.
    pub(crate) fn second(config: QueueConfig) -> Self {
        Self::with_seed(config, None, 8)
    }

    fn with_seed(config: QueueConfig, notebook: Option<Notebook>, seed: u8) -> Self {
        config.validate().unwrap();
        let clock = Arc::new(Clock::new());
        let target = Target::default();
        let parts = Parts {
            name: "model".into(),
            config,
            unit: Unit::Messages,
            seed: [seed; 32],
            dead_letters: Some(Box::new(target.clone())),
            recorder: notebook.map(|notebook| Box::new(notebook) as _),
        };
        let engine = Engine::new(parts, |_| Box::new(clock.clone()));
        use_caches(false);
        Self { engine, clock, target, alive: Arc::default() }
    }

    /// A queue with `numbers` waiting in group "a".
    pub(crate) fn holding(config: QueueConfig, numbers: &[u32]) -> Self {
        let queue = Self::new(config);
        numbers.iter().for_each(|&number| queue.send("a", number));
        queue
    }

    pub(crate) fn dead_letter_into(&self, target: &Self) {
        self.target.set(Arc::downgrade(&target.engine)).unwrap();
    }

    fn offer(&self, group: &str, id: Option<&str>, value: Value) -> Result<Sent, SendError<Value>> {
        let key = self.engine.key_of(group, id).unwrap();
        let Sender { cache, node } = self.engine.sender(key);
        self.engine.send(cache, group, key, node.fill(1, value)).reply(&self.engine)
    }

    pub(crate) fn try_send(&self, group: &str, id: Option<&str>, number: u32) -> Result<Sent> {
        Ok(self.offer(group, id, Value::new(number, &self.alive))?)
    }

    /// Sends a message that no backlog has room for.
    pub(crate) fn send_oversized(&self, group: &str, id: &str) -> Error {
        let key = self.engine.key_of(group, Some(id)).unwrap();
        let Sender { cache, node } = self.engine.sender(key);
        let node = node.fill(u32::MAX, Value::new(0, &self.alive));
        self.engine.send(cache, group, key, node).reply(&self.engine).unwrap_err().into()
    }

    pub(crate) fn send(&self, group: &str, number: u32) {
        self.try_send(group, None, number).unwrap();
    }

    /// Finds the lane in the directory, whatever this thread has cached.
    pub(crate) fn send_generally(&self, group: &str, number: u32) {
        let (message, value) = (Outgoing::plain(group, None, 1), Value::new(number, &self.alive));
        self.engine.send_outgoing(&message, value).map_err(Error::from).unwrap();
    }

    /// Sends with the options of `like`, whose own body and group do not matter.
    pub(crate) fn send_like(&self, group: &str, number: u32, like: Message) -> Result<MessageId> {
        let value = Value::new(number, &self.alive).with(like.content.options().cloned());
        let sent = if value.is_plain() {
            self.offer(group, None, value)
        } else {
            self.engine.send_outgoing(&Outgoing::plain(group, None, 1), value)
        };
        Ok(sent?.id())
    }

    pub(crate) fn send_for_tenant_when_room(
        &self,
        tenant: &str,
        number: u32,
    ) -> Task<Result<Sent>> {
        let options = Message::new("").tenant(tenant).content.options().cloned();
        let (queue, value) = (self.clone(), Value::new(number, &self.alive).with(options));
        Task::new(async move {
            Ok(queue.engine.send_when_room(value, 1, |value| queue.offer("z", None, value)).await?)
        })
    }

    pub(crate) fn set_tenant(&self, name: &str, config: Option<TenantConfig>) {
        self.engine.set_tenant(name, config).unwrap();
    }

    /// Cancels a message of group "a". `None` if it is in flight.
    pub(crate) fn cancel(&self, id: MessageId) -> Option<bool> {
        match complete(self.engine.cancel(Some("a"), &Search::Id(id))) {
            Err(Error::InFlight { .. }) => None,
            other => Some(other.unwrap()),
        }
    }

    /// Each message is a group, an ID and a number.
    pub(crate) fn send_batch(&self, messages: &[(&str, Option<&str>, u32)]) -> Vec<Result<Sent>> {
        let results = self.engine.send_batch(
            0,
            |_, value| value,
            |batch| {
                for &(group, id, number) in messages {
                    let node = batch.node().fill(1, Value::new(number, &self.alive));
                    batch.add(group, self.engine.key_of(group, id).unwrap(), node);
                }
            },
        );
        Vec::from_iter(results.0.into_iter().map(|sent| Ok(sent?)))
    }

    /// Leaves the lanes of `groups` empty, and in the caches of the first two racers, whose sends
    /// then take the short path.
    pub(crate) fn cache_lanes(self, groups: &[&str]) -> Self {
        use_caches(true);
        for thread in [1, 1, 0] {
            set_thread_number(thread);
            for group in groups {
                self.send(group, 0);
                assert_eq!(self.take().ack(), Settled::Done);
            }
        }
        self
    }

    pub(crate) fn send_when_room(
        &self,
        group: &'static str,
        id: Option<&'static str>,
        number: u32,
    ) -> Task<Result<Sent>> {
        let (queue, value) = (self.clone(), Value::new(number, &self.alive));
        Task::new(async move {
            Ok(queue.engine.send_when_room(value, 1, |value| queue.offer(group, id, value)).await?)
        })
    }

    pub(crate) fn try_receive(&self) -> Option<Delivery> {
        self.engine.take_one().or_else(|| self.engine.try_receive_one().unwrap()).map(Delivery::new)
    }

    pub(crate) fn try_receive_batch(&self, max: usize) -> Vec<Delivery> {
        let (mut batch, request) = (Vec::new(), Request { max, ..Request::ONE });
        self.engine.try_receive(request, &mut |grant| batch.push(Delivery::new(grant))).unwrap();
        batch
    }

    pub(crate) fn ack_batch(&self, batch: &[Delivery]) -> Vec<Settled> {
        let (mut results, ack) = (Vec::new(), &Settlement::Ack);
        self.engine.settle_chunk(batch, ack, |one| Some(&one.0), |_| unreachable!(), &mut results);
        Vec::from_iter(results.into_iter().map(settled))
    }

    /// Receives a message that must be ready, and with a store hands it out.
    #[track_caller]
    pub(crate) fn take(&self) -> Delivery {
        let delivery = self.try_receive().expect("no message is ready");
        if self.engine.recorder().is_some() { delivery.hand_out() } else { delivery }
    }

    /// Receives the leading run of a group, which must be `N` long.
    pub(crate) fn take_run<const N: usize>(&self) -> [Delivery; N] {
        let mut run = Vec::new();
        let request = Request { max: N, leading_run: true, ..Request::ONE };
        self.engine.try_receive(request, &mut |grant| run.push(Delivery::new(grant))).unwrap();
        run.try_into().ok().expect("the run is too short")
    }

    pub(crate) fn receive(&self) -> Task<Result<Delivery>> {
        let engine = self.engine.clone();
        Task::new(async move { engine.receive_next().await.map(Delivery::new) })
    }

    pub(crate) fn receive_within(&self, millis: u64) -> Task<Option<Delivery>> {
        let (engine, wait) = (self.engine.clone(), Millis::from_millis(millis));
        Task::new(async move {
            engine.receive_one(Request::ONE, wait).await.unwrap().map(Delivery::new)
        })
    }

    pub(crate) fn drained(&self) -> Task<Result<()>> {
        let engine = self.engine.clone();
        Task::new(async move { engine.drained().await })
    }

    pub(crate) fn ack_receipt(&self, receipt: &Receipt) -> Settled {
        settled(self.engine.settle_receipt(receipt, &Settlement::Ack))
    }

    pub(crate) fn reconfigure(&self, config: QueueConfig) {
        assert!(self.engine.replace_config(&self.engine.config(), config, &mut Pacer::none()));
    }

    /// Those of the group's head.
    pub(crate) fn attempts(&self, group: &str) -> u32 {
        self.engine.group(group).unwrap().unwrap().head.unwrap().attempts
    }

    pub(crate) fn purge(&self) -> u64 {
        self.engine.purge().unwrap().finish(&mut Pacer::none())
    }

    pub(crate) fn close(&self) {
        self.engine.close();
    }

    pub(crate) fn delete(&self) {
        self.engine.delete().finish(&mut Pacer::none());
    }

    pub(crate) fn pause(&self) {
        self.engine.pause();
    }

    pub(crate) fn resume(&self) {
        self.engine.resume();
    }

    pub(crate) fn pause_group(&self, group: &str) {
        self.engine.pause_group(group).unwrap();
    }

    pub(crate) fn resume_group(&self, group: &str) -> bool {
        self.engine.resume_group(group, None).unwrap()
    }

    /// Gives every lane a pass, which would make up for a lost one. So call it last.
    pub(crate) fn stats(&self) -> Stats {
        complete(self.engine.stats())
    }

    pub(crate) fn totals(&self) -> Totals {
        self.engine.totals()
    }

    /// Moves the clock, and fires nothing.
    pub(crate) fn skip(&self, millis: u64) {
        self.clock.millis.fetch_add(millis, Relaxed);
    }

    /// Does what a timer thread does: fires only if the engine has scheduled a time that has come.
    pub(crate) fn fire(&self) {
        let now = self.clock.now();
        loop {
            let mut scheduled = self.clock.scheduled.lock();
            if *scheduled > now {
                return;
            }
            *scheduled = Time::NEVER;
            drop(scheduled);
            self.engine.fire_timers();
            self.clock.fire_at(self.engine.next_timer());
        }
    }

    pub(crate) fn advance(&self, millis: u64) {
        self.skip(millis);
        self.fire();
    }

    /// Receives and acks all that is ready, and returns it. That must leave the queue empty, with
    /// every message accounted for.
    pub(crate) fn finish(self) -> Vec<u32> {
        let mut numbers = Vec::new();
        while let Some(delivery) = self.try_receive() {
            assert_eq!(delivery.ack(), Settled::Done);
            numbers.push(delivery.number());
        }
        let stats = self.stats();
        assert_eq!((stats.messages(), stats.backlog), (0, 0), "stranded, after {numbers:?}");
        assert_eq!(self.engine.counts(), Default::default());
        let Totals { sent, acked, purged, dead_lettered, cancelled, superseded, expired, .. } =
            stats.totals;
        assert_eq!(
            sent,
            acked + purged + dead_lettered + cancelled + superseded + expired,
            "{:?}",
            stats.totals
        );
        let tenants = complete(self.engine.tenants(&TenantQuery::new()));
        assert!(tenants.iter().all(|tenant| tenant.depth == 0), "{tenants:?}");
        self.engine.dismantle(false);
        numbers
    }

    /// Whether dropping this, the last handle, frees the engine and every payload.
    pub(crate) fn drop_frees_everything(self) -> bool {
        let (engine, alive) = (Arc::downgrade(&self.engine), self.alive.clone());
        drop(self);
        engine.strong_count() == 0 && alive.load(Relaxed) == 0
    }
}

/// Each send is a queue, a deduplication ID and a number, for group "a".
pub(crate) fn commit(
    ack: Option<&Delivery>,
    sends: &[(&Queue, Option<&str>, u32)],
) -> Result<Vec<Sent>> {
    let values = Vec::from_iter(sends.iter().map(|(to, _, number)| Value::new(*number, &to.alive)));
    let sends = sends.iter().zip(&values).map(|(&(Queue { engine, .. }, id, _), payload)| {
        let message = Outgoing::plain("a", engine.key_of("a", id).unwrap(), 1);
        TxnSend { engine, message, payload }
    });
    let ack = ack.map(|delivery| &*delivery.0);
    crate::engine::commit(ack, &Vec::from_iter(sends), || (), Engine::count_refusal)
}
