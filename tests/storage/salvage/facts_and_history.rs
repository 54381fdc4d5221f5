//! What the loss of each record of a fact store or a history costs.

use laneq::{FactConfig, QueueConfig, SalvageReport};

use super::records::damaged;
use super::{lost, salvage};
use crate::harness::layout::{
    ACKED, BODY, CLAIM, ERASES, FACT_STORE, HEADER_BYTES, MESSAGE, RESULT,
};
use crate::harness::{Machine, NOTHING, Store, assert_says, large, message, secs};

/// `k` is done, and A1 and A2 are in the history, with the body of A2 in a record of its own.
fn without(record: (u8, usize), at: usize) -> (SalvageReport, Store) {
    let machine = Machine::new().with(|settings| settings.body_cache_bytes(0));
    let store = machine.create(QueueConfig::fifo().keep_history(secs(100)));
    store.create_work(FactConfig::new());
    store.complete("k", "receipt 7");
    store.send_all([message("A1"), large("A2")]);
    store.drain();
    store.close();
    salvage(&damaged(&machine, record, at).0)
}

#[test]
fn a_fact_whose_result_is_lost_is_still_done() {
    let (report, store) = without((RESULT, 0), HEADER_BYTES);
    assert_says(&report, &["facts saved in \"work\": 1"]);
    assert_eq!(store.result("k").unwrap(), "");
}

#[test]
fn a_claim_whose_erasure_is_lost_leaves_no_doubt_beside_its_fact() {
    let (_, store) = without((CLAIM | ERASES, 0), 0);
    let stats = store.ok(store.work().stats());
    assert_eq!((stats.completed, stats.unfinished), (1, 0));
}

#[test]
fn a_fact_store_whose_settings_are_lost_is_not_made_up() {
    let (report, store) = without((FACT_STORE, 0), HEADER_BYTES);
    assert!(report.facts.is_empty() && store.ok(store.broker.list_fact_stores()).is_empty());
    assert_eq!(store.history_of("jobs"), ["A1", "A2"]);
}

#[test]
fn a_lost_part_of_the_history_costs_one_message_and_delivers_none_again() {
    let expected: [(_, _, &[&str]); 4] = [
        ((ACKED, 0), HEADER_BYTES, &["A2"]),
        ((BODY, 0), HEADER_BYTES, &["A1"]),
        ((MESSAGE, 0), HEADER_BYTES, &["A1", "A2"]),
        ((MESSAGE | ERASES, 1), 0, &["A1", "A2"]),
    ];
    for (record, at, history) in expected {
        let (report, store) = without(record, at);
        assert_eq!(store.history_of("jobs"), history, "{record:?}");
        assert_eq!((lost(&report), report.gaps.len()), (vec![], 1), "{record:?}");
        assert_eq!(store.names(), NOTHING, "{record:?}");
    }
}
