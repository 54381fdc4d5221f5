//! Each future is dropped at each of its waits, before and after the writer has done its part.

use std::pin::Pin;

use laneq::{Broker, Delivery, FactConfig, PeekQuery, Queue, QueueConfig};
use laneq::{ReceiveOptions, Redrive, ReplayQuery};

use super::teardown::Bodies;
use crate::harness::{Machine, Pending, Store, name_of, secs, sized};

/// `jobs` has A1 in flight, and A2, B1, B2 and C1 waiting. `dead` has D1.
struct Scene {
    broker: Broker,
    jobs: Queue,
    dead: Queue,
    a1: Delivery,
    bodies: Bodies,
}

type Operation = fn(&Scene) -> Pin<Box<dyn Future<Output = ()> + '_>>;

macro_rules! operations {
    ($scene:ident: $($call:expr;)*) => {
        [$((stringify!($call), (|$scene| Box::pin(async { _ = $call.await.unwrap() })) as Operation)),*]
    };
}

fn scene(machine: &Machine) -> (Store, Scene) {
    let (store, bodies) = (machine.open(), Bodies::default());
    let dead = store.create("dead", QueueConfig::fifo());
    let jobs = store.create("jobs", QueueConfig::fifo().dead_letter_queue("dead"));
    let names = ["A1", "A2", "B1", "B2", "C1", "D1"];
    store.send_all(names.map(|name| bodies.message(name)));
    store.ok(jobs.dead_letter_head("D"));
    let scene = Scene { broker: store.broker.clone(), jobs, dead, a1: store.receive(), bodies };
    (store, scene)
}

fn describe(store: &Store) -> Vec<String> {
    let mut lines = Vec::new();
    for queue in store.ok(store.broker.list_queues()) {
        let stats = store.ok(queue.stats());
        lines.push(format!("{} {} {}", queue.name(), stats.window_keys, stats.paused_groups));
        for one in store.peek(queue.name()) {
            let counts = (one.receive_count(), one.attempts());
            lines.push(format!("{} {:?} {counts:?}", name_of(&one), one.state()));
        }
    }
    lines
}

/// Polls and steps by turns for so many moves, and drops the call. Returns whether it had finished
/// by then, and what it leaves, which must be what a restart finds.
fn cancel_after(moves: usize, machine: &Machine, operation: Operation) -> (bool, Vec<String>) {
    let machine = machine.fork().with(|settings| settings.keep_leases(true));
    let (store, scene) = scene(&machine);
    let mut call = Pending::unpolled(operation(&scene));
    let has_finished = (0..moves).any(|number| match number % 2 {
        0 => call.poll().is_some(),
        _ => (store.step(), false).1,
    });
    drop(call);
    store.settle();
    let state = describe(&store);
    assert_eq!(describe(&machine.fork().open()), state, "after a restart");

    if !has_finished && let Ok(jobs) = store.run(store.broker.queue("jobs")) {
        // Only the test's own lease may stand in the way.
        store.ok(jobs.resume_group("B"));
        let _is_over = store.run(scene.a1.nack());
        machine.clock.advance(secs(1));
        store.drain();
        assert_eq!(store.names(), [""; 0], "a group is stuck");
    }
    let Scene { bodies, .. } = { scene };
    drop(store);
    assert_eq!(bodies.alive(), 0);
    (has_finished, state)
}

/// Calls `check` with the state after each early drop, without the call, and after all of it.
fn cancel_everywhere(operation: Operation, check: impl Fn(&[String], &[String], &[String])) {
    for machine in [Machine::new(), Machine::cramped()] {
        let mut states = Vec::new();
        for moves in 0.. {
            assert!(moves < 20, "the call never finishes");
            let (has_finished, state) = cancel_after(moves, &machine, operation);
            states.push(state);
            if has_finished {
                break;
            }
        }
        let [before, cancelled @ .., after] = &states[..] else { unreachable!() };
        assert!(cancelled.len() >= 2, "the call never waited");
        cancelled.iter().for_each(|state| check(state, before, after));
    }
}

#[test]
fn a_change_that_was_polled_once_happens_wholly() {
    let operations = operations! { it:
        it.jobs.send(it.bodies.message("E1"));
        it.jobs.send_wait(it.bodies.message("E1"));
        it.jobs.send_batch(["E1", "A3", "A1"].map(|name| it.bodies.message(name)));
        it.a1.ack();
        it.a1.nack();
        it.a1.nack_after(secs(1));
        it.jobs.ack(it.a1.receipt());
        it.jobs.ack_batch([&it.a1]);
        it.broker.transaction().ack(&it.jobs, &it.a1).send(&it.dead, it.bodies.message("E1")).commit();
        it.jobs.revoke_lease("A");
        it.jobs.pause_group("B");
        it.jobs.dead_letter_head("B");
        it.dead.redrive(Redrive::all());
        it.jobs.purge_group("B");
        it.jobs.purge_and_forget();
        it.broker.create_queue("more", QueueConfig::fifo());
        it.broker.delete_queue("jobs");
    };
    for (name, operation) in operations {
        cancel_everywhere(operation, |state, before, after| {
            assert_ne!(before, after, "{name}");
            assert_eq!(state, after, "{name}");
        });
    }
}

#[test]
fn a_receive_is_undone_and_charges_no_attempt() {
    let operations = operations! { it:
        it.jobs.receive();
        it.jobs.try_receive();
        it.jobs.receive_timeout(secs(5));
        it.jobs.receive_batch(9);
        it.jobs.receive_batch_with(9, ReceiveOptions::new().leading_run());
        async { it.jobs.stream().next().await.unwrap() };
    };
    for (name, operation) in operations {
        cancel_everywhere(operation, |state, before, after| {
            assert_ne!(before, after, "{name}");
            assert_eq!(state, before, "{name}");
        });
    }
}

#[test]
fn a_claim_is_undone_and_passes_on_only_an_earlier_doubt() {
    for (is_in_doubt, steps) in [(false, 0), (false, 1), (true, 0), (true, 1)] {
        let machine = Machine::new();
        let store = machine.open();
        let work = store.create_work(FactConfig::new());
        if is_in_doubt {
            store.ok(store.claim("k").abandon());
        }
        let claim = Pending::start(work.claim("k", secs(3600)));
        (0..steps).for_each(|_| assert!(store.step()));
        drop(claim);
        store.settle();
        for store in [machine.after_power_cut().open(), store] {
            assert_eq!(store.claim("k").earlier_outcome_unknown(), is_in_doubt);
        }
    }
}

#[test]
fn a_replay_into_a_queue_leaves_the_start_of_its_range() {
    let (machine, names) = (Machine::new(), ["A1", "A2", "A3", "A4", "A5"]);
    let store = machine.create(QueueConfig::fifo().keep_history(secs(100)));
    store.create("copy", QueueConfig::fifo());
    // Two to a page.
    store.send_all(names.map(|name| sized(name, 130 << 10)));
    store.drain();
    let mut lengths = Vec::new();
    for steps in 0.. {
        let machine = machine.fork();
        let store = machine.open();
        let (jobs, copy) = (store.jobs(), store.queue("copy"));
        let mut replay = Pending::start(jobs.replay_into(ReplayQuery::new(), &copy));
        let has_finished = (0..steps).any(|_| (store.step(), replay.poll()).1.is_some());
        drop(replay);
        let sent = store.names_in("copy");
        assert_eq!(sent, names[..sent.len()]);
        assert_eq!(machine.after_power_cut().open().names_in("copy"), sent);
        assert_eq!(store.history_of("jobs"), names);
        lengths.push(sent.len());
        if has_finished {
            break;
        }
    }
    lengths.dedup();
    assert_eq!(lengths, [0, 2, 4, 5]);
}

#[test]
fn a_call_that_only_waits_leaves_nothing_behind() {
    let [(_, sync)] = operations! { it: it.broker.sync(); };
    cancel_everywhere(sync, |state, before, _| assert_eq!(state, before));

    let (store, scene) = scene(&Machine::cramped());
    for steps in 0..2 {
        let peek = Pending::start(scene.jobs.peek(PeekQuery::new()));
        (0..steps).for_each(|_| assert!(store.step()));
        drop(peek);
        assert_eq!(store.names(), ["A1", "A2", "B1", "B2", "C1"]);
    }
}

#[test]
fn a_dropped_receive_passes_its_message_to_another_waiter() {
    for machine in [Machine::new(), Machine::cramped()] {
        // It is dropped when woken, when it has leased the message, or when that is written.
        for moves in 0..3 {
            let (store, bodies) = (machine.fork().create(QueueConfig::fifo()), Bodies::default());
            let jobs = store.jobs();
            let (mut first, mut second) =
                (Pending::start(jobs.receive()), Pending::start(jobs.receive()));
            store.ok(jobs.send(bodies.message("A1")));
            if moves > 0 {
                assert!(first.poll().is_none() && second.poll().is_none());
            }
            if moves > 1 {
                store.settle();
            }
            drop(first);
            let delivery = store.finish(second).unwrap();
            assert_eq!((name_of(&delivery), delivery.receive_count()), ("A1".into(), 1));
        }
    }
}

#[test]
fn a_dropped_send_still_wakes_a_receiver_and_its_own_duplicate() {
    let (store, bodies) = (Machine::new().create(QueueConfig::fifo()), Bodies::default());
    let jobs = store.jobs();
    let receive = Pending::start(jobs.receive());
    let original = Pending::start(jobs.send(bodies.message("A1")));
    let duplicate = Pending::start(jobs.send(bodies.message("A1")));
    drop(original);
    assert!(store.finish(duplicate).unwrap().is_duplicate());
    assert_eq!(name_of(&store.finish(receive).unwrap()), "A1");
}

#[test]
fn a_dropped_close_still_closes() {
    let machine = Machine::new();
    let (store, scene) = scene(&machine);
    drop(Pending::start(scene.broker.close()));
    store.settle();
    assert_eq!(machine.open().names(), ["A1", "A2", "B1", "B2", "C1"]);
}
