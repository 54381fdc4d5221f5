//! The things that differ after a store is opened again.

use laneq::{QueueConfig, Totals};

use crate::harness::{Machine, Store, message, name_of};

#[test]
fn totals_start_from_zero_and_count_what_was_recovered() {
    let machine = Machine::new();
    let store = machine.create(QueueConfig::fifo());
    store.send_all(["A1", "A2", "A3", "A1"].map(message));
    store.ok(store.receive().ack());
    store.close();
    let (store, mut expected) = (machine.open(), Totals::default());
    expected.recovered = 2;
    assert_eq!(store.ok(store.jobs().totals()), expected);
}

#[test]
fn a_closed_queue_takes_sends_again_and_its_sequence_numbers_jump() {
    let machine = Machine::new();
    let store = machine.create(QueueConfig::fifo());
    let first = store.send("A1");
    store.ok(store.jobs().close());
    store.close();
    assert!(machine.open().send("A2").sequence() > first.sequence() + 2_000_000_000);
}

#[test]
fn a_close_keeps_the_order_of_ready_groups_and_after_a_crash_the_oldest_head_goes_first() {
    let close: fn(Store) = Store::close;
    for (end, order) in [(close, ["B1", "C1", "A2"]), (Store::kill, ["A2", "B1", "C1"])] {
        let machine = Machine::new();
        let store = machine.create(QueueConfig::fifo());
        store.send_all(["A1", "A2", "B1", "C1"].map(message));
        store.ok(store.receive().ack());
        end(store);
        let store = machine.open();
        assert_eq!(order.map(|_| name_of(&store.receive())), order);
    }
}
