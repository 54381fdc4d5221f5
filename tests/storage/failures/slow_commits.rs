//! A receive that waits long for its commit.

use laneq::{Blocked, ManualClock, QueueConfig};

use crate::harness::{Machine, NOTHING, Pending, Store, name_of, secs};

fn one_attempt_of_two_seconds(machine: &Machine) -> Store {
    let store = machine.open();
    store.create("dead", QueueConfig::fifo());
    store.create(
        "jobs",
        QueueConfig::fifo().visibility_timeout(secs(2)).dead_letter_after(1, "dead"),
    );
    store.send("A1");
    store
}

fn stall<T>(clock: &ManualClock, call: &mut Pending<'_, T>) {
    for _ in 0..15 {
        clock.advance(secs(1));
        assert!(call.poll().is_none());
    }
}

#[test]
fn its_holder_gets_the_whole_lease() {
    let machine = Machine::new().with(|settings| settings.keep_leases(true));
    let store = one_attempt_of_two_seconds(&machine);
    let jobs = store.jobs();
    let mut receive = Pending::start(jobs.receive());
    stall(&machine.clock, &mut receive);
    let delivery = store.finish(receive).unwrap();
    assert_eq!((delivery.receive_count(), delivery.attempts()), (1, 1));
    assert_eq!(delivery.deadline(), Some(machine.clock.now() + secs(2)));

    store.settle();
    let restarted = machine.fork().open();
    assert_eq!(restarted.ok(restarted.jobs().group("A")).unwrap().blocked, Some(Blocked::InFlight));
    machine.clock.advance(secs(1));
    store.ok(delivery.ack());
    assert_eq!(store.names_in("dead"), NOTHING);
}

#[test]
fn a_receiver_that_gives_up_or_is_not_polled_costs_the_message_nothing() {
    for is_dropped in [true, false] {
        let machine = Machine::new();
        let store = one_attempt_of_two_seconds(&machine);
        let jobs = store.jobs();
        let mut receive = Pending::start(jobs.receive());
        stall(&machine.clock, &mut receive);
        let _kept = Some(receive).filter(|_| !is_dropped);
        machine.clock.advance(secs(60));
        let delivery = store.receive();
        assert_eq!((name_of(&delivery), delivery.attempts()), ("A1".into(), 1));
    }
}
