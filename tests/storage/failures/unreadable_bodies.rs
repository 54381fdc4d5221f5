//! A body that cannot be read costs its own group, and no other.

use std::path::Path;

use laneq::{Blocked, Error, FindingKind, HoldReason, PeekQuery, QueueConfig};

use super::corruption::assert_damage_at;
use crate::harness::{Ledger, Machine, NOTHING, Store, assert_says, large, layout, secs};

/// Damages the first body on disk, under the running store. Returns where its record begins.
fn damage_a_body(machine: &Machine, segment: &Path) -> usize {
    let records = layout::records(&machine.read(segment));
    let body = records.into_iter().find(|record| record.tag == layout::BODY).unwrap().bytes;
    machine.disk.flip(segment, body.end - 1);
    body.start
}

fn with_three_bodies() -> (Machine, Store) {
    let machine = Machine::new().with(|settings| settings.body_cache_bytes(0));
    let store = machine.create(QueueConfig::fifo());
    store.send_all(["A1", "A2", "B1"].map(large));
    (machine, store)
}

fn findings(store: &Store) -> Vec<FindingKind> {
    store.ok(store.broker.report()).findings.iter().map(|finding| finding.kind).collect()
}

#[test]
fn a_damaged_one_holds_its_group_with_the_reason_before_and_after_a_restart() {
    for restarts in [0, 1, 2] {
        let (machine, mut store) = with_three_bodies();
        let segment = machine.head();
        let at = damage_a_body(&machine, &segment);
        assert_damage_at(
            &store.run(store.jobs().peek(PeekQuery::new())).unwrap_err(),
            &segment,
            at,
        );
        if restarts > 0 {
            store.close();
            store = machine.open();
        }
        assert_eq!(store.drain(), ["B1"]);
        if restarts > 1 {
            store.cut_power();
            store = machine.open();
        }

        let group = store.ok(store.jobs().group("A")).unwrap();
        assert_eq!(group.blocked, Some(Blocked::Held(HoldReason::BodyDamaged)));
        let head = group.head.unwrap();
        assert_eq!((head.attempts, findings(&store)), (0, vec![FindingKind::HeldGroup]));
        assert_says(&head.last_error.unwrap(), &[&format!("damaged at byte {at}")]);
        store.ok(store.jobs().purge_head("A"));
        assert_eq!(store.drain(), ["A2"]);
        store.ok_with_thread(store.broker.backup("/data/copy"));
    }
}

#[test]
fn after_a_read_error_the_group_goes_on_by_itself() {
    const EMFILE: i32 = 24;
    let (machine, store) = with_three_bodies();
    store.send("C1");
    machine.disk.fail_reads(Some(EMFILE));
    assert!(matches!(store.run(store.jobs().peek(PeekQuery::new())), Err(Error::Io { .. })));
    assert_eq!(store.drain(), ["C1"]);
    let group = store.ok(store.jobs().group("A")).unwrap();
    assert_eq!(group.blocked, Some(Blocked::Held(HoldReason::ReadFailed)));

    machine.disk.fail_reads(None);
    assert_eq!(store.drain(), NOTHING);
    machine.clock.advance(secs(5));
    let first = store.receive();
    assert_eq!((first.receive_count(), first.attempts()), (1, 1));
    store.ok(first.ack());
    assert_eq!(store.drain().len(), 2);
}

#[test]
fn compaction_neither_copies_nor_deletes_a_damaged_record_and_the_queues_go_on() {
    let (machine, mut ledger) = (Machine::cramped(), Ledger::default());
    let store = machine.open();
    ledger.begin(&store).and_then(|()| ledger.turns(&store, 3)).unwrap();
    let segment = machine.segments().remove(0);
    assert_ne!(segment, machine.head());
    let at = damage_a_body(&machine, &segment);
    ledger.turns(&store, 200).unwrap();
    assert_eq!(findings(&store)[0], FindingKind::StoreDamaged);
    assert_damage_at(&machine.fork().verify().unwrap_err(), &segment, at);

    store.ok(store.jobs().purge_head("Z"));
    store.step_with_sync_due();
    store.settle();
    assert!(!machine.segments().contains(&segment) && findings(&store).is_empty());
}
