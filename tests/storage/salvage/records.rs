//! What the loss of each kind of record costs.

use std::ops::Range;

use laneq::{Blocked, Broker, Error, Message, QueueConfig, Sent};

use super::{gaps, lost, salvage};
use crate::harness::layout::{self, BODY, ERASES, HEADER_BYTES, MESSAGE, QUEUE};
use crate::harness::{Machine, NOTHING, Tail, assert_says, files_in, large, message, secs, wait};

fn config() -> QueueConfig {
    QueueConfig::fifo().hold_after(1).visibility_timeout(secs(77))
}

/// A0 was acked. H1 is held, and A1, A2 and A3 wait, with the body of A2 on disk.
fn closed_store() -> (Machine, Vec<Sent>) {
    let machine = Machine::new().with(|settings| settings.body_cache_bytes(0));
    let store = machine.create(config());
    store.send("A0");
    store.drain();
    store.send("H1");
    store.ok(store.receive().nack());
    let sent = store.send_all([message("A1"), large("A2"), message("A3")]);
    store.close();
    (machine, sent)
}

/// Flips byte `at` of the `nth` record with `tag`. Returns where that record is.
pub fn damaged(machine: &Machine, (tag, nth): (u8, usize), at: usize) -> (Machine, Range<u64>) {
    let records = layout::records(&machine.read(&machine.head()));
    let record = records.into_iter().filter(|record| record.tag == tag).nth(nth).unwrap().bytes;
    let damaged = machine.edited(&machine.head(), |bytes| bytes[record.start + at] ^= 1);
    assert!(matches!(damaged.verify(), Err(Error::Damaged { .. })));
    (damaged, record.start as u64..record.end as u64)
}

#[test]
fn a_sound_store_is_saved_whole() {
    let (machine, sent) = closed_store();
    let (report, store) = salvage(&machine);
    assert_eq!(report.to_string(), "messages saved: 4; queues: 1");
    assert_eq!(store.ok(store.jobs().config()), config());
    assert!(matches!(store.ok(store.jobs().group("H")).unwrap().blocked, Some(Blocked::Held(_))));
    assert_eq!(store.peek("jobs")[1].id(), sent[0].id());
    assert!(store.send("A0").is_duplicate());
    assert!(store.send("A4").sequence() > sent[2].sequence());
    assert_eq!(store.drain(), ["A1", "A2", "A3", "A4"]);
}

#[test]
fn a_lost_message_or_body_is_named_and_can_be_sent_again() {
    let (machine, sent) = closed_store();
    for record in [(MESSAGE, 3), (BODY, 0)] {
        for at in [0, HEADER_BYTES] {
            let (machine, Range { start, end }) = damaged(&machine, record, at);
            let (report, store) = salvage(&machine);
            assert_eq!(lost(&report), [("jobs", sent[1].sequence())]);
            assert_eq!(gaps(&report), [(&*machine.head(), start..end)]);
            let place = format!("0000000001.log\" from byte {start} to {end}");
            assert_says(&report, &["saved: 3", "can be named: 1", &place]);

            let retries = store.send_all(["A1", "A2", "A3"].map(message));
            assert_eq!(Vec::from_iter(retries.iter().map(Sent::is_duplicate)), [true, false, true]);
            assert_eq!(store.drain(), ["A1", "A3", "A2"]);
        }
    }
}

#[test]
fn what_a_missing_segment_held_is_estimated() {
    let machine = Machine::new().with(|settings| settings.segment_bytes(100_000));
    let store = machine.create(QueueConfig::fifo());
    for batch in 0..50 {
        store.send_all((0..100).map(|number| message(&format!("A{batch}.{number}"))));
    }
    store.close();
    let segment = &machine.segments()[2];
    let (report, _) = salvage(&machine.without(segment));
    let (gone, estimate) = (5000 - report.saved["jobs"], report.unaccounted_messages.unwrap());
    assert_eq!(report.unaccounted_bytes, machine.read(segment).len() as u64);
    assert!(gone > 500 && estimate.abs_diff(gone) < gone / 10, "{estimate} of {gone}");
    assert_says(&report, &["unaccounted for", &format!("by estimate: {estimate}")]);
}

#[test]
fn a_damaged_message_that_had_been_acked_is_no_loss_and_keeps_its_key() {
    for at in [0, HEADER_BYTES] {
        let (report, store) = salvage(&damaged(&closed_store().0, (MESSAGE, 0), at).0);
        assert_eq!((lost(&report), report.gaps.len()), (vec![], 1));
        assert!(store.send("A0").is_duplicate());
    }
}

#[test]
fn a_damaged_message_of_a_deleted_queue_is_no_loss() {
    let machine = Machine::new();
    let store = machine.create(config());
    store.send("A1");
    store.ok(store.broker.delete_queue("jobs"));
    store.close();
    let (report, _) = salvage(&damaged(&machine, (MESSAGE, 0), HEADER_BYTES).0);
    assert_eq!((lost(&report), report.saved.len()), (vec![], 0));
}

#[test]
fn a_lost_ack_brings_its_message_back() {
    let (report, store) = salvage(&damaged(&closed_store().0, (MESSAGE | ERASES, 0), 0).0);
    assert_eq!(lost(&report), []);
    assert_eq!(store.names(), ["A0", "H1", "A1", "A2", "A3"]);
}

#[test]
fn a_queue_whose_settings_are_lost_gets_a_new_name_and_the_defaults_of_its_kind() {
    for defaults in [QueueConfig::fifo(), QueueConfig::standard()] {
        let machine = Machine::new();
        let store = machine.create(defaults.clone().retention(secs(999)));
        store.send_all(["A1", "A2"].map(|name| Message::new(name).group("A")));
        store.close();
        let (report, store) = salvage(&damaged(&machine, (QUEUE, 0), HEADER_BYTES).0);
        assert_eq!(report.renamed, ["salvaged-1"]);
        assert_says(&report, &["has a new name: \"salvaged-1\""]);
        assert_eq!(store.ok(store.queue("salvaged-1").config()), defaults);
        assert_eq!(store.names_in("salvaged-1"), ["A1", "A2"]);
    }
}

#[test]
fn a_queue_whose_deletion_is_lost_leaves_the_name_to_its_successor() {
    let machine = Machine::new();
    let store = machine.create(config());
    store.ok(store.broker.delete_queue("jobs"));
    store.create("jobs", config());
    store.send("A1");
    store.close();
    let (report, store) = salvage(&damaged(&machine, (QUEUE | ERASES, 0), 0).0);
    assert_eq!(report.renamed, ["salvaged-1"]);
    assert_eq!(store.names_in("salvaged-1"), NOTHING);
    assert_eq!(store.names(), ["A1"]);
}

#[test]
fn a_move_that_a_crash_cut_short_never_leaves_its_message_in_neither_queue() {
    let machine = Machine::new().with(|settings| settings.body_cache_bytes(0));
    let store = machine.open();
    store.create("dead", QueueConfig::fifo());
    let jobs = store.create("jobs", QueueConfig::fifo().dead_letter_queue("dead"));
    store.send_all([large("A1")]);
    let tail = Tail::written_by(&machine, || _ = store.ok(jobs.dead_letter_head("A")));
    for (crashed, _) in tail.cuts() {
        let (report, store) = salvage(&crashed);
        let copies = [store.names(), store.names_in("dead")].concat();
        assert!(!copies.is_empty() && report.lost.is_empty(), "{report}");
        assert!(copies == ["A1"] || !report.gaps.is_empty(), "two copies, and no gap says why");
    }
}

#[test]
fn it_works_on_real_directories_as_the_docs_show() {
    let (machine, _) = damaged(&closed_store().0, (BODY, 0), HEADER_BYTES);
    let (source, parent) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    machine.export_to(source.path());
    assert!(matches!(wait(Broker::verify(&source)), Err(Error::Damaged { .. })));
    let (before, target) = (files_in(source.path()), parent.path().join("salvaged"));
    assert_eq!(wait(Broker::salvage(&source, &target)).unwrap().lost.len(), 1);
    assert_eq!(files_in(source.path()), before);
    let jobs = wait(wait(Broker::open(&target)).unwrap().queue("jobs")).unwrap();
    assert_eq!(wait(jobs.stats()).unwrap().messages(), 3);
}
