//! Bodies beyond the cache stay on disk, and the writer's thread reads them back.

use std::thread;

use laneq::{Broker, ManualClock, PeekQuery, QueueConfig, Redrive};

use crate::harness::{Machine, Pending, Store, large, layout, name_of, sized, wait, watched};

fn bodies_on_disk(machine: &Machine) -> usize {
    let records = |path: &_| layout::records(&machine.read(path));
    let segments = machine.segments();
    segments.iter().flat_map(|path| records(path)).filter(|one| one.tag == layout::BODY).count()
}

#[test]
fn only_those_beyond_the_cache_are_read_and_never_by_the_callers_thread() {
    let directory = tempfile::tempdir().unwrap();
    let (settings, calls) = watched(Broker::builder().clock(ManualClock::new()));
    let broker = wait(settings.body_cache_bytes(600).open(&directory)).unwrap();
    let jobs = wait(broker.create_queue("jobs", QueueConfig::fifo())).unwrap();
    let batch = [large("A1"), large("A2"), large("A3"), sized("A4", 256), sized("A5", 257)];
    wait(jobs.send_batch(batch)).unwrap().all_ok().unwrap();
    let reads = || {
        let calls = Vec::from_iter(calls.try_iter());
        assert!(calls.iter().all(|&(_, by)| by != thread::current().id()), "{calls:?}");
        calls.iter().filter(|&&(call, _)| call == "read").count()
    };
    assert_eq!(reads(), 0);
    assert_eq!(wait(jobs.peek(PeekQuery::new())).unwrap().len(), 5);
    assert_eq!(reads(), 2);
    for expected in [("A1", 0), ("A2", 0), ("A3", 1), ("A4", 0), ("A5", 1)] {
        let delivery = wait(jobs.receive()).unwrap();
        assert_eq!((&*name_of(&delivery), reads()), expected);
        wait(delivery.ack()).unwrap();
    }
    wait(broker.close()).unwrap();
    assert_eq!(reads(), 0);
}

#[test]
fn a_backlog_on_disk_takes_little_memory_while_it_runs_and_when_it_is_opened() {
    const BODY: usize = 64 << 10;
    let directory = tempfile::tempdir().unwrap();
    let open = || {
        let settings = watched(Broker::builder().body_cache_bytes(4 * BODY as u64)).0;
        laneq::simulation::open_stepped(settings, directory.path()).unwrap()
    };
    let filling = allocation_counter::measure(|| {
        let store = Store::new(open(), Default::default());
        store.create("jobs", QueueConfig::fifo());
        (0..200).for_each(|number| _ = store.send_all([sized(&format!("A{number}"), BODY)]));
    });
    let draining = allocation_counter::measure(|| {
        assert_eq!(Store::new(open(), Default::default()).drain().len(), 200);
    });
    for used in [filling.bytes_max, draining.bytes_max] {
        assert!(used < 40 * BODY as u64, "{used} bytes");
    }
}

#[test]
fn room_in_the_cache_comes_back_however_a_message_leaves_and_is_counted_after_a_restart() {
    let machine = Machine::new().with(|settings| settings.body_cache_bytes(300));
    let store = machine.create(QueueConfig::fifo());
    store.send_all([large("A1")]);
    store.drain();
    store.send_all([large("A2")]);
    store.ok(store.jobs().purge());
    store.send_all([large("A3")]);
    store.ok(store.broker.delete_queue("jobs"));
    store.create("jobs", QueueConfig::fifo());
    store.send_all([large("A4")]);
    assert_eq!(bodies_on_disk(&machine), 0);

    store.close();
    machine.open().send_all([large("A5")]);
    assert_eq!(bodies_on_disk(&machine), 1);
}

#[test]
fn a_body_follows_its_message_through_moves_compaction_and_the_end_of_its_first_queue() {
    let machine = Machine::cramped();
    let store = machine.open();
    store.create("dead", QueueConfig::fifo());
    store.create("jobs", QueueConfig::fifo().dead_letter_queue("dead"));
    let segment = machine.head();
    store.send_all([large("Z1")]);
    store.ok(store.jobs().dead_letter_head("Z"));
    store.ok(store.broker.delete_queue("jobs"));
    store.close();

    let store = machine.create(QueueConfig::fifo());
    for number in 0..30 {
        store.send_all([large(&format!("A{number}"))]);
        store.drain();
    }
    assert!(!machine.segments().contains(&segment));
    store.ok(store.queue("dead").redrive(Redrive::all()));
    store.cut_power();
    assert_eq!(machine.open().drain(), ["Z1"]);
}

#[test]
fn a_message_that_is_purged_while_its_body_is_awaited_is_not_handed_out_empty() {
    let store = Machine::cramped().create(QueueConfig::fifo());
    let jobs = store.jobs();
    store.send_all(["A1", "B1"].map(large));
    let receive = Pending::start(jobs.receive());
    let peek = Pending::start(jobs.peek(PeekQuery::new()));
    store.ok(jobs.purge_group("A"));
    assert_eq!(name_of(&store.finish(receive).unwrap()), "B1");
    assert_eq!(Vec::from_iter(store.finish(peek).unwrap().iter().map(|one| name_of(one))), ["B1"]);
}
