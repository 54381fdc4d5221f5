//! Facts, claims and acked messages last as messages do, and give their space back.

use std::path::Path;

use laneq::{ClaimOutcome, FactConfig, QueueConfig, ReplayQuery};

use crate::harness::{DIRECTORY, Machine, NOTHING, Pending, Store};
use crate::harness::{large, message, name_in, secs, sized, watched};

const COPY: &str = "/data/copy";

fn keeping(seconds: u64) -> QueueConfig {
    QueueConfig::fifo().keep_history(secs(seconds))
}

/// Returns the token of the claim on `running`, which took it over.
fn fill(machine: &Machine) -> (Store, u64) {
    let store = machine.create(keeping(1000));
    store.create_work(FactConfig::new().retention(secs(1000)));
    store.complete("with a result", "receipt 7");
    store.complete("without one", "");
    store.ok(store.claim("released").release());
    ["abandoned", "running"].into_iter().for_each(|key| store.ok(store.claim(key).abandon()));
    store.send_all([message("A1"), large("A2")]);
    store.drain();
    store.send_all([large("A3")]);
    let token = store.claim("running").token();
    (store, token)
}

#[track_caller]
fn check(machine: &Machine, token: u64) {
    let store = machine.with(|settings| settings.keep_leases(true)).open();
    assert_eq!(store.result("with a result").unwrap(), "receipt 7");
    assert_eq!(store.result("without one").unwrap(), "");
    assert!(store.ok(store.work().find_claim("running", token)).earlier_outcome_unknown());
    assert!(store.claim("abandoned").earlier_outcome_unknown());
    let released = store.claim("released");
    assert!(!released.earlier_outcome_unknown() && released.token() > token);
    assert_eq!(store.history_of("jobs"), ["A1", "A2"]);
    assert_eq!(store.names(), ["A3"]);

    machine.clock.advance(secs(1000));
    assert_eq!(store.result("with a result"), None);
    assert_eq!(store.history_of("jobs"), NOTHING);
}

/// Until every segment that there is now has been compacted.
fn churn(machine: &Machine, store: &Store) {
    let (other, newest) = (store.create("other", QueueConfig::standard()), machine.head());
    let is_done = |_| {
        store.ok(other.send(laneq::Message::new(vec![0; 300])));
        store.ok(other.purge());
        machine.segments()[0] > newest
    };
    assert!((0..1000).any(is_done));
}

#[test]
fn they_survive_a_power_cut_before_and_after_compaction() {
    let machine = Machine::cramped();
    let (store, token) = fill(&machine);
    check(&machine.after_power_cut(), token);
    for _ in 0..2 {
        churn(&machine, &store);
        assert_eq!(store.history_of("jobs"), ["A1", "A2"]);
        check(&machine.after_power_cut(), token);
    }
}

#[test]
fn they_are_in_a_backup() {
    let machine = Machine::cramped();
    let (store, token) = fill(&machine);
    let mut backup = Pending::start(store.broker.backup(COPY));
    store.step();
    backup.poll().unwrap_or_else(|| backup.wait()).unwrap();
    check(&machine.after_power_cut().at(COPY), token);
}

#[test]
fn they_are_salvaged() {
    let machine = Machine::cramped();
    let (store, token) = fill(&machine);
    store.kill();
    let (from, to) = (Path::new(DIRECTORY), Path::new(COPY));
    let report = laneq::simulation::salvage(machine.builder(), from, to).unwrap();
    assert_eq!((report.facts["work"], report.saved["jobs"], &*report.lost), (2, 1, &[][..]));
    check(&machine.after_power_cut().at(COPY), token);
}

#[test]
fn no_answer_is_given_that_a_power_cut_could_take_back() {
    let machine = Machine::new();
    let (store, _) = fill(&machine);
    let (work, jobs, claim, delivery) =
        (store.work(), store.jobs(), store.claim("k"), store.receive());
    let _completion = Pending::start(claim.complete("done"));
    let (get, second) = (Pending::start(work.get("k")), Pending::start(work.claim("k", secs(1))));
    assert!(store.finish(get).unwrap().is_some());
    assert!(matches!(store.finish(second), Ok(ClaimOutcome::Completed(_))));
    assert_eq!(machine.after_power_cut().open().result("k").unwrap(), "done");

    let _ack = Pending::start(delivery.ack());
    assert_eq!(store.history_of(jobs.name()), ["A1", "A2", "A3"]);
    assert_eq!(machine.after_power_cut().open().history_of("jobs"), ["A1", "A2", "A3"]);
}

#[test]
fn their_space_comes_back_with_no_further_calls() {
    const SEGMENT: u64 = 4 << 10;
    type Fill = fn(&Store, usize);
    let fills: [Fill; 5] = [
        |store, n| (0..8).for_each(|part| store.complete(&format!("{n}.{part}"), "")),
        |store, n| store.complete(&n.to_string(), &"result".repeat(50)),
        |store, n| (0..5).for_each(|part| _ = store.claim(&format!("{n}.{part}"))),
        |store, n| _ = (store.send_all([sized(&format!("A{n}"), 200)]), store.drain()),
        |store, n| _ = (store.send_all([large(&format!("A{n}"))]), store.drain()),
    ];
    let ways: [fn(&Machine, Store) -> Store; 4] = [
        |machine, store| (machine.clock.advance(secs(4000)), store).1,
        |machine, store| {
            store.close();
            machine.clock.advance(secs(4000));
            let store = machine.open();
            // The history counts only the time that the store is open.
            machine.clock.advance(secs(101));
            store
        },
        |machine, store| {
            machine.clock.advance(secs(1));
            store.create("jobs", keeping(0).dedup_window(secs(0)));
            store.ok(store.broker.delete_fact_store("work"));
            store
        },
        |_, store| {
            store.ok(store.broker.delete_queue("jobs"));
            store.ok(store.broker.delete_fact_store("work"));
            store
        },
    ];
    for (what, fill) in fills.into_iter().enumerate() {
        for (way, free) in ways.into_iter().enumerate() {
            let machine = Machine::cramped().with(|settings| settings.segment_bytes(SEGMENT));
            let store = machine.create(keeping(100).dedup_window(secs(0)));
            store.create_work(FactConfig::new().retention(secs(100)));
            (0..200).for_each(|number| fill(&store, number));
            store.settle();
            assert!(machine.disk.bytes() > 12 * SEGMENT, "fill {what}");
            free(&machine, store).settle();
            let left = machine.disk.bytes();
            assert!(left <= 4 * SEGMENT, "fill {what}, way {way}: {left}");
        }
    }
}

#[test]
fn a_history_stays_on_disk_while_it_grows_is_opened_and_is_replayed() {
    const BODY: usize = 64 << 10;
    // Whether or not its bodies had been in the cache.
    for cache in [0, 1 << 30] {
        let directory = tempfile::tempdir().unwrap();
        let open = || {
            let settings = watched(laneq::Broker::builder().body_cache_bytes(cache)).0;
            let opened = laneq::simulation::open_stepped(settings, directory.path()).unwrap();
            Store::new(opened, Default::default())
        };
        let filling = allocation_counter::measure(|| {
            let store = open();
            store.create("jobs", keeping(3600));
            for number in 0..200 {
                store.send_all([sized(&format!("A{number}"), BODY)]);
                store.drain();
            }
        });
        // An open hands bodies that were in the cache to another thread to free, which this
        // thread's count would miss.
        let opened = (cache > 0).then(open);
        let replaying = allocation_counter::measure(|| {
            let store = opened.unwrap_or_else(open);
            let mut replay = store.ok(store.jobs().replay(ReplayQuery::new()));
            for number in 0..200 {
                let message = store.run(replay.next()).unwrap().unwrap();
                assert_eq!(name_in(message.body()), format!("A{number}"));
            }
        });
        for used in [filling.bytes_max, replaying.bytes_max] {
            assert!(used < 50 * BODY as u64, "{used} bytes with a cache of {cache}");
        }
    }
}
