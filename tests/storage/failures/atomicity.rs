//! Things that must be saved together: a message and its key, and both ends of a move.

use std::rc::Rc;

use laneq::simulation::after_each_append;
use laneq::{QueueConfig, Redrive};

use crate::harness::{Machine, NOTHING, Store, Tail, large, layout, message, secs};

#[test]
fn a_retry_after_a_crash_before_the_reply_leaves_one_copy() {
    let by_content = laneq::Message::new("A1").group("A");
    for send in [message("A1"), large("A1"), by_content] {
        let machine = Machine::new().with(|settings| settings.body_cache_bytes(0));
        let store = machine.create(QueueConfig::fifo().content_dedup(true));
        let mut first = None;
        let tail =
            Tail::written_by(&machine, || first = Some(store.ok(store.jobs().send(send.clone()))));
        for (crashed, is_whole) in tail.cuts() {
            let store = crashed.open();
            let retry = store.ok(store.jobs().send(send.clone()));
            assert_eq!(retry.is_duplicate(), is_whole);
            assert_eq!(retry.id() == first.unwrap().id(), is_whole, "an ID was used twice");
            assert_eq!(store.drain(), ["A1"]);
        }
    }
}

#[test]
fn a_key_outlives_its_message_compaction_and_restarts_and_then_expires_on_time() {
    let machine = Machine::cramped();
    let mut store = machine.create(QueueConfig::fifo().dedup_window(secs(100)));
    let (first, segment) = (store.send("A1"), machine.head());
    store.drain();
    for round in 0..9 {
        machine.clock.advance(secs(11));
        for number in 0..20 {
            store.ok(store.jobs().send(large(&format!("B{round}-{number}"))));
            store.drain();
        }
        store.cut_power();
        store = machine.open();
        let retry = store.send("A1");
        assert!(retry.is_duplicate(), "round {round}");
        assert_eq!((retry.id(), retry.sequence()), (first.id(), first.sequence()));
    }
    assert!(!machine.segments().contains(&segment));
    machine.clock.advance(secs(1));
    assert!(!store.send("A1").is_duplicate());
}

#[test]
fn sequence_numbers_rise_after_compaction_has_erased_every_trace_of_them() {
    let (machine, mut highest) = (Machine::cramped(), 0);
    for _ in 0..5 {
        let store = machine.create(QueueConfig::fifo().dedup_window(secs(1)));
        let (jobs, segment) = (store.jobs(), machine.head());
        let sent = store.send("A1");
        assert!(sent.sequence() > highest);
        highest = sent.sequence();
        store.drain();
        machine.clock.advance(secs(1));
        let is_gone = |_| {
            store.ok(jobs.pause());
            store.ok(jobs.resume());
            !machine.segments().contains(&segment)
        };
        assert!((0..100).any(is_gone));
        store.cut_power();
    }
}

/// A1 is on disk and A2 in memory. A1 has one attempt.
fn with_dead_letter_queue() -> (Machine, Store) {
    let machine = Machine::new().with(|settings| settings.body_cache_bytes(0));
    let store = machine.open();
    store.create("dead", QueueConfig::fifo());
    store.create("jobs", QueueConfig::fifo().dead_letter_after(1, "dead"));
    store.send_all([large("A1"), message("A2")]);
    (machine, store)
}

fn places(machine: &Machine) -> [Vec<String>; 2] {
    let store = machine.open();
    [store.names(), store.names_in("dead")]
}

#[test]
fn a_dead_letter_is_in_exactly_one_queue_wherever_its_move_is_cut() {
    let (machine, store) = with_dead_letter_queue();
    let tail = Tail::written_by(&machine, || _ = store.ok(store.jobs().dead_letter_head("A")));
    for (crashed, is_whole) in tail.cuts() {
        let expected: [&[&str]; 2] =
            if is_whole { [&["A2"], &["A1"]] } else { [&["A1", "A2"], &[]] };
        assert_eq!(places(&crashed), expected);
    }
}

#[test]
fn a_move_that_the_policy_began_is_finished_once_after_a_crash() {
    let (machine, store) = with_dead_letter_queue();
    let delivery = store.receive();
    let tail = Tail::written_by(&machine, || store.ok(delivery.nack()));
    for (crashed, _) in tail.cuts() {
        assert_eq!(places(&crashed), [["A2"], ["A1"]]);
    }
}

#[test]
fn a_redriven_message_is_in_exactly_one_queue_wherever_its_move_is_cut() {
    let (machine, store) = with_dead_letter_queue();
    (0..2).for_each(|_| _ = store.ok(store.jobs().dead_letter_head("A")));
    let tail =
        Tail::written_by(&machine, || _ = store.ok(store.queue("dead").redrive(Redrive::all())));
    for (crashed, is_whole) in tail.cuts() {
        let [jobs, dead] = places(&crashed);
        let (full, empty) = if is_whole { (jobs, dead) } else { (dead, jobs) };
        assert_eq!(full, ["A1", "A2"]);
        assert_eq!(empty, NOTHING);
    }
}

/// A thread can take a batch at any moment, so here the writer tries after each record.
#[test]
fn a_change_of_many_records_is_one_commit_however_eager_the_writer_is() {
    let changes: [fn(&Store); 3] = [
        |store| _ = store.send_all([large("B1"), message("C1"), message("A3")]),
        |store| _ = store.ok(store.jobs().dead_letter_head("A")),
        |store| _ = store.ok(store.queue("dead").redrive(Redrive::all())),
    ];
    for (number, change) in changes.into_iter().enumerate() {
        let (machine, store) = with_dead_letter_queue();
        store.send_all(["D1", "E1"].map(large));
        store.ok(store.jobs().dead_letter_head("D"));
        let commits = || layout::commits(&machine.read(&machine.head())).len();
        let (before, store) = (commits(), Rc::new(store));
        let writer = store.clone();
        after_each_append(Some(Box::new(move || _ = writer.step())));
        change(&store);
        after_each_append(None);
        assert_eq!(commits() - before, 1, "change {number}");
    }
}
