//! Work on all that a queue holds takes many commits, so that other queues' calls get theirs.

use std::rc::Rc;
use std::time::Duration;

use laneq::simulation::after_each_append;
use laneq::{ClaimOutcome, Error, FactConfig, QueueConfig, Redrive};

use crate::harness::{Machine, Store, Tail, large, layout, message, secs};

/// The messages, keys and acked messages of `jobs`, or `None` if it has been deleted.
fn contents(store: &Store) -> Option<(Vec<String>, u64, u64)> {
    let jobs = match store.run(store.broker.queue("jobs")) {
        Err(Error::QueueNotFound { .. }) => return None,
        jobs => jobs.unwrap(),
    };
    let stats = store.ok(jobs.stats());
    Some((store.names(), stats.window_keys, stats.history))
}

/// The writer commits after each record, as a thread could.
#[test]
fn a_purge_or_a_deletion_is_all_or_nothing_wherever_it_is_cut() {
    let changes: [fn(&Store); 4] = [
        |store| _ = store.ok(store.jobs().purge()),
        |store| _ = store.ok(store.jobs().purge_and_forget()),
        |store| _ = store.ok(store.jobs().purge_group("A")),
        |store| store.ok(store.broker.delete_queue("jobs")),
    ];
    for (number, change) in changes.into_iter().enumerate() {
        let machine = Machine::new().with(|settings| settings.body_cache_bytes(0));
        let store = Rc::new(machine.create(QueueConfig::fifo().keep_history(secs(60))));
        store.send_all([large("H1")]);
        store.drain();
        store.send_all([message("A1"), large("A2"), large("B1"), message("C1")]);
        let (before, writer) = (contents(&store), store.clone());
        after_each_append(Some(Box::new(move || _ = writer.step())));
        let tail = Tail::written_by(&machine, || change(&store));
        after_each_append(None);

        let (after, mut is_done) = (contents(&store), false);
        assert_ne!(before, after);
        for (crashed, is_whole) in tail.cuts() {
            let store = crashed.open();
            let found = contents(&store);
            is_done |= is_whole || found != before;
            assert_eq!(&found, if is_done { &after } else { &before }, "change {number}");
            store.cut_power();
            assert_eq!(contents(&crashed.open()), found, "change {number}, opened again");
        }
    }
}

#[test]
fn a_send_during_a_purge_outlasts_the_open_that_finishes_the_purge() {
    let machine = Machine::new();
    let store = machine.create(QueueConfig::fifo());
    store.send_all((0..20_000).map(|number| message(&format!("A{number}"))));
    let jobs = store.jobs();
    let purge = crate::harness::Pending::start(jobs.purge());
    store.send("B1");
    assert_eq!(machine.after_power_cut().open().names(), ["B1"]);
    assert_eq!(store.finish_with_thread(purge), Ok(20_000));
}

#[test]
fn none_of_it_makes_a_commit_of_more_than_a_few_thousand_messages() {
    const MESSAGES: usize = 40_000;
    let changes: [fn(&Store); 6] = [
        |store| _ = store.ok_with_thread(store.jobs().purge()),
        |store| _ = store.ok_with_thread(store.jobs().purge_group("A")),
        |store| store.ok_with_thread(store.broker.delete_queue("jobs")),
        |store| _ = store.ok_with_thread(store.jobs().redrive(Redrive::all().to("other"))),
        |store| store.ok_with_thread(store.jobs().update_config(|it| it.retention(secs(1)))),
        |store| store.ok_with_thread(store.queue("acked").reconfigure(QueueConfig::fifo())),
    ];
    let original = Machine::new();
    let store = original.create(QueueConfig::fifo());
    let acked = store.create("acked", QueueConfig::fifo().keep_history(secs(600)));
    store.create("other", QueueConfig::fifo());
    let messages = || (0..MESSAGES).map(|number| message(&format!("A{number}")));
    store.send_all(messages());
    store.ok(acked.send_batch(messages())).all_ok().unwrap();
    let run =
        store.ok(acked.receive_batch_with(MESSAGES, laneq::ReceiveOptions::new().leading_run()));
    store.ok(acked.ack_batch(run)).all_ok().unwrap();
    store.close();

    for (number, change) in changes.into_iter().enumerate() {
        let machine = original.fork();
        let store = machine.open();
        machine.clock.advance(secs(2));
        change(&store);
        let (records, longest) = records_and_longest_commit(&machine);
        assert!(records >= MESSAGES && longest < MESSAGES / 3, "change {number}: {longest}");
    }
}

#[test]
fn nor_do_the_timers_that_end_messages_history_and_facts_all_at_once() {
    const EACH: usize = 40_000;
    let machine = Machine::new();
    let store = machine.create(QueueConfig::fifo().retention(secs(60)));
    let messages = || (0..EACH).map(|number| message(&format!("A{number}")));
    store.send_all(messages());
    let acked = store.create("acked", QueueConfig::fifo().keep_history(secs(120)));
    store.ok(acked.send_batch(messages())).all_ok().unwrap();
    let run = store.ok(acked.receive_batch_with(EACH, laneq::ReceiveOptions::new().leading_run()));
    store.ok(acked.ack_batch(run)).all_ok().unwrap();
    let facts = store.broker.create_fact_store("facts", FactConfig::new().retention(secs(180)));
    let facts = store.ok(facts);
    for key in 0..EACH {
        let claimed = store.ok(facts.claim(key.to_string(), secs(1)));
        let ClaimOutcome::Claimed(claim) = claimed else { panic!("{claimed:?}") };
        store.ok(claim.complete("result"));
    }
    store.close();

    let (store, clock) = (machine.open(), machine.clock.clone());
    let timers = std::thread::spawn(move || clock.advance(secs(600)));
    while !timers.is_finished() {
        std::thread::sleep(Duration::from_millis(20));
        store.step();
    }
    store.close();
    let (records, longest) = records_and_longest_commit(&machine);
    assert!(records >= 3 * EACH && longest < EACH / 3, "{longest} of {records}");
}

fn records_and_longest_commit(machine: &Machine) -> (usize, usize) {
    let segment = machine.read(&machine.head());
    let records = layout::records(&segment);
    let commits = records.split(|record| record.tag == layout::COMMIT);
    (records.len(), commits.map(<[_]>::len).max().unwrap())
}
