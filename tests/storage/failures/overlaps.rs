//! One call, or the writer, runs in the middle of another, as a second thread could.

use std::rc::Rc;
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use bytes::Bytes;
use laneq::simulation::after_each_append;
use laneq::{Delivery, FactConfig, Message, QueueConfig, ReceiveOptions};

use crate::harness::{Machine, Pending, Store, large, secs};

const MILLI: Duration = Duration::from_millis(1);

/// Runs an action once: when it is woken, or when a body that it owns is dropped.
#[derive(Clone, Default)]
struct Tripwire(Arc<Mutex<Option<Action>>>);

type Action = Box<dyn FnOnce() + Send>;

impl Tripwire {
    fn arm(&self, action: impl FnOnce() + Send + 'static) {
        *self.0.lock().unwrap() = Some(Box::new(action));
    }

    fn trip(&self) {
        let action = self.0.lock().unwrap().take();
        action.into_iter().for_each(|action| action());
    }
}

impl Wake for Tripwire {
    fn wake(self: Arc<Self>) {
        self.trip();
    }
}

struct Body(Tripwire);

impl AsRef<[u8]> for Body {
    fn as_ref(&self) -> &[u8] {
        b"A"
    }
}

impl Drop for Body {
    fn drop(&mut self) {
        self.0.trip();
    }
}

/// Returns the head of group `A`, which is in flight. A purge trips the wire when it has emptied
/// the group and recorded nothing, because it then frees a message that was acked out of turn.
fn wire_a_purge(store: &Store) -> (Delivery, Tripwire) {
    let (jobs, wire) = (store.jobs(), Tripwire::default());
    store.send("A0");
    store.ok(jobs.send(Message::new(Bytes::from_owner(Body(wire.clone()))).group("A")));
    let mut run = store.ok(jobs.receive_batch_with(2, ReceiveOptions::new().leading_run()));
    store.ok(run.pop().unwrap().ack());
    (run.remove(0), wire)
}

fn backlog() -> impl Iterator<Item = Message> {
    (1..100).map(|number| large(&format!("A{number}")))
}

#[track_caller]
fn assert_space_comes_back(machine: &Machine, store: &Store) {
    assert!(store.run(store.broker.queue("jobs")).is_err(), "the wire was not tripped");
    store.settle();
    assert!(machine.disk.bytes() <= 4 << 10, "{} bytes are left", machine.disk.bytes());
}

#[test]
fn an_ack_that_finds_its_message_purged_waits_for_the_purge() {
    let store = Machine::new().create(QueueConfig::fifo());
    let ((head, wire), (tell, told)) = (wire_a_purge(&store), mpsc::channel());
    let (jobs, receipt) = (store.jobs(), head.receipt());
    wire.arm(move || tell.send(Pending::unpolled(jobs.ack(receipt)).poll()).unwrap());
    store.ok(store.jobs().purge());
    let answer = told.try_recv().unwrap();
    assert!(answer.is_none(), "{answer:?}, while a crash would bring the message back");
}

#[test]
fn a_queue_that_is_deleted_during_a_purge_leaves_no_bodies() {
    let machine = Machine::cramped();
    let store = machine.create(QueueConfig::fifo());
    let ((_head, wire), broker) = (wire_a_purge(&store), store.broker.clone());
    store.send_all(backlog());
    wire.arm(move || drop(Pending::start(broker.delete_queue("jobs"))));
    store.ok(store.jobs().purge());
    assert_space_comes_back(&machine, &store);
}

#[test]
fn a_queue_that_is_deleted_while_its_history_is_turned_off_leaves_none() {
    let machine = Machine::cramped();
    let store = machine.create(QueueConfig::fifo().keep_history(secs(100)));
    store.send_all(backlog());
    store.drain();
    // New settings wake a waiter before they trim the history.
    let (jobs, broker, wire) = (store.jobs(), store.broker.clone(), Tripwire::default());
    let (mut waiter, waker) = (Box::pin(jobs.drained()), Waker::from(Arc::new(wire.clone())));
    assert!(waiter.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    wire.arm(move || drop(Pending::start(broker.delete_queue("jobs"))));
    store.ok(jobs.reconfigure(QueueConfig::fifo()));
    assert_space_comes_back(&machine, &store);
}

/// The key of `A1` and the fact `k` have a millisecond left.
fn about_to_expire(machine: &Machine) {
    let store = machine.create(QueueConfig::fifo().dedup_window(secs(10)));
    store.create_work(FactConfig::new().retention(secs(10)));
    store.send("A1");
    store.drain();
    store.complete("k", "receipt 7");
    store.close();
    machine.clock.advance(secs(10) - MILLI);
}

/// Runs `action` when this thread next records a change.
fn at_next_record(action: impl FnOnce() + 'static) {
    let mut action = Some(action);
    after_each_append(Some(Box::new(move || action.take().into_iter().for_each(|run| run()))));
}

#[test]
fn a_fact_that_would_expire_while_its_retention_is_raised_keeps_its_result() {
    let machine = Machine::new();
    about_to_expire(&machine);
    let (store, clock) = (machine.open(), machine.clock.clone());
    at_next_record(move || clock.advance(MILLI));
    store.create_work(FactConfig::new().retention(secs(100)));
    assert_eq!(machine.after_power_cut().open().result("k").as_deref(), Some("receipt 7"));
    assert_eq!(store.result("k").as_deref(), Some("receipt 7"));
}

/// Makes `change`. Before it can be committed, the old time is up and the writer compacts.
fn compact_during(change: impl FnOnce(&Store)) -> Store {
    let machine = Machine::cramped();
    about_to_expire(&machine);
    let oldest = machine.head();
    // Each open leaves a segment, and only a writer that is stepped compacts them.
    (0..100).for_each(|_| machine.open().kill());
    let store = Rc::new(machine.open());
    let (writer, clock) = (store.clone(), machine.clock.clone());
    at_next_record(move || {
        clock.advance(MILLI);
        writer.settle();
    });
    change(&store);
    assert!(machine.segments()[0] > oldest, "it did not compact");
    machine.after_power_cut().open()
}

#[test]
fn compaction_drops_no_key_that_a_longer_window_has_just_saved() {
    let longer = QueueConfig::fifo().dedup_window(secs(100));
    let reopened = compact_during(|store| store.ok(store.jobs().reconfigure(longer)));
    assert!(reopened.send("A1").is_duplicate());
}

#[test]
fn compaction_drops_no_fact_that_a_longer_retention_has_just_saved() {
    let longer = FactConfig::new().retention(secs(100));
    let reopened = compact_during(|store| _ = store.create_work(longer));
    assert_eq!(reopened.result("k").as_deref(), Some("receipt 7"));
}
