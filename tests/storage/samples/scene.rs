//! Fills a store with every kind of record, state, hold, failure and attribute.

use laneq::{
    Bytes, ClaimOutcome, DedupScope, FactConfig, Message, Nack, QueueConfig, Receipt,
    ReceiveOptions, TenantConfig,
};

use super::{list, tenants};
use crate::harness::{Machine, Store, large, message, secs};

/// What `jobs` has ready, in the order of serving, which is not that of sending.
pub const READY: [&str; 5] = ["I1", "E1", "B1", "A1", "A2"];

pub const COMPLETED: [&str; 2] = ["with a result", "without one"];

pub fn fact_config() -> FactConfig {
    FactConfig::new().retention(secs(50_000)).max_bytes(80_000)
}

pub fn configs() -> [(&'static str, QueueConfig); 7] {
    let tuned = QueueConfig::fifo()
        .visibility_timeout(None)
        .delay(secs(600))
        .retention(secs(86_400))
        .dedup_window(secs(7200))
        .dedup_scope(DedupScope::Group)
        .content_dedup(true)
        .count_every_receive(true)
        .max_body_bytes(5000)
        .max_backlog_bytes(60_000)
        .max_group_bytes(30_000)
        .max_window_bytes(70_000_000)
        .label("owner", "Zürich")
        .label("reviewed", "");
    let jobs = QueueConfig::fifo().require_dedup_id(true).dedup_window(secs(3600)).hold_after(2);
    [
        ("dead", QueueConfig::fifo()),
        ("jobs", jobs.dead_letter_queue("dead")),
        ("tuned", tuned),
        ("unordered", QueueConfig::standard()),
        ("tiny", QueueConfig::fifo().max_body_bytes(400).max_backlog_bytes(1024)),
        ("strict", QueueConfig::fifo().dead_letter_after(1, "tiny")),
        ("audited", QueueConfig::fifo().keep_history(secs(40_000)).max_history_bytes(90_000)),
    ]
}

/// Returns the machine of the closed store, and a receipt and a token followed by its listing.
pub fn play() -> (Machine, String) {
    let machine = Machine::new().with(|it| it.segment_bytes(4096).body_cache_bytes(300));
    let store = machine.open();
    configs().into_iter().for_each(|(name, config)| _ = store.create(name, config));
    store.create_work(fact_config());
    store.complete(COMPLETED[0], "receipt 7");
    compact(&machine, &store);
    ["unfinished", "taken over"].into_iter().for_each(|key| _ = store.claim(key));
    store.send("I1");
    drop(store.receive());
    store.ok(store.jobs().pause_group("I"));
    store.kill();

    machine.clock.advance(secs(1));
    let store = machine.open();
    store.complete(COMPLETED[1], "");
    let token = store.claim("taken over").token();
    let gone = store.ok(store.broker.create_fact_store("gone", FactConfig::new()));
    let ClaimOutcome::Claimed(claim) = store.ok(gone.claim("k", secs(1))) else { panic!() };
    store.ok(claim.complete("soon forgotten"));
    fail_and_hold(&machine, &store);
    fill_the_history_and_reject(&machine, &store);
    fill_the_other_queues(&store);
    tenants::fill(&machine, &store);
    let receipt = fill_jobs(&machine, &store);
    erase_one_of_each(&store);
    store.settle();
    let listing = list(&store);
    store.close();
    (machine, format!("{receipt} {token}\n{listing}"))
}

fn compact(machine: &Machine, store: &Store) {
    let first_segment = machine.head();
    for number in (0..100).take_while(|_| machine.segments().contains(&first_segment)) {
        store.send_all([large(&format!("X{number}"))]);
        store.drain();
    }
    assert!(!machine.segments().contains(&first_segment));
}

fn fail_and_hold(machine: &Machine, store: &Store) {
    let (jobs, no_stock) = (store.jobs(), || Nack::new().reason("no stock"));
    store.send("H1");
    (0..2).for_each(|_| store.ok(store.receive().nack_with(no_stock())));
    store.send_all([large("D1"), large("D2")]);
    store.ok(store.receive().nack_with(no_stock()));
    machine.clock.advance(secs(1));
    (0..2).for_each(|_| _ = store.ok(jobs.dead_letter_head("D")));
    store.send("E1");
    drop(store.receive());
    store.ok(jobs.pause_group("E"));
    machine.clock.advance(secs(30));
}

fn fill_the_history_and_reject(machine: &Machine, store: &Store) {
    let audited = store.queue("audited");
    let batch = [message("A1").attribute("integer", 3), large("A2"), large("A3"), message("A4")];
    store.ok(audited.send_batch(batch)).all_ok().unwrap();
    machine.clock.advance(secs(1));
    (0..3).for_each(|_| store.ok(store.ok(audited.receive()).ack()));
    store.ok(store.ok(audited.receive()).nack_with(Nack::new().permanent().reason("no stock")));
}

fn fill_the_other_queues(store: &Store) {
    let (tuned, unordered) = (store.queue("tuned"), store.queue("unordered"));
    store.ok(tuned.send(message("F1")));
    store.ok(tuned.purge_and_forget());
    store.ok(tuned.send(Message::new("A1").group("A")));
    store.ok(tuned.pause());
    store.ok(unordered.send(Message::new("U1")));
    store.ok(unordered.send(Message::new("U2").group("tenant")));

    let (tiny, strict) = (store.queue("tiny"), store.queue("strict"));
    let fail = |name| {
        store.ok(strict.send(large(name)));
        store.ok(store.ok(strict.receive()).nack());
    };
    store.ok(tiny.close());
    fail("G1");
    store.ok(store.broker.delete_queue("tiny"));
    let tiny = store.create("tiny", configs()[4].1.clone());
    let has_room = |name: &String| store.run(tiny.send(large(name))).is_ok();
    assert!(!('K'..'T').map(|group| format!("{group}1")).all(|name| has_room(&name)));
    fail("F1");
}

fn fill_jobs(machine: &Machine, store: &Store) -> Receipt {
    let jobs = store.jobs();
    store.send_all(["L1", "L2", "R1"].map(message));
    let long = ReceiveOptions::new().visibility_timeout(secs(900));
    let receipt = store.ok(jobs.receive_with(long)).unwrap().receipt();
    let retry = store.receive();
    machine.clock.advance(secs(2));
    store.ok(retry.nack_with(Nack::new().after(secs(100)).uncounted()));
    store.send_all([message("W1").delay(secs(200))]);

    ["A", "P"].into_iter().for_each(|group| store.ok(jobs.pause_group(group)));
    ["I", "E"].into_iter().for_each(|group| _ = store.ok(jobs.resume_group(group)));
    let with_attributes = message("A1")
        .attribute("text", "süß")
        .attribute("integer", -7)
        .attribute("float", 2.5)
        .attribute("flag", true)
        .attribute("bytes", Bytes::from_static(&[0, 255]));
    store.send_all([with_attributes, large("A2"), message("B1"), message("P1")]);
    store.ok(jobs.resume_group("A"));
    receipt
}

/// Last, so that compaction has not dropped the erasures.
fn erase_one_of_each(store: &Store) {
    let gone = store.create("gone", QueueConfig::fifo().keep_history(secs(60)));
    store.ok(gone.send(message("A0")));
    store.ok(store.ok(gone.receive()).ack());
    store.ok(gone.send(large("A1")));
    store.ok(gone.set_tenant("acme", TenantConfig::new()));
    store.ok(gone.set_tenant("acme", None));
    store.ok(gone.pause_group("A"));
    store.ok(gone.resume_group("A"));
    store.ok(gone.purge_head("A"));
    store.ok(store.broker.delete_queue("gone"));
    store.ok(store.claim("released").release());
    store.ok(store.broker.create_fact_store("gone", FactConfig::new().retention(secs(1))));
    store.ok(store.broker.delete_fact_store("gone"));
}
