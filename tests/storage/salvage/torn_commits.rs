//! Salvage keeps the start of a commit that was cut short. That may repeat work, and loses none.

use laneq::{FactConfig, QueueConfig};

use super::{gaps, salvage};
use crate::harness::{Machine, Tail, message};

#[test]
fn a_transaction_has_its_sends_before_its_fact_and_its_fact_before_its_ack() {
    let machine = Machine::new();
    let store = machine.create(QueueConfig::fifo());
    let out = store.create("out", QueueConfig::fifo());
    store.create_work(FactConfig::new());
    store.send("A1");
    let settles = store.broker.transaction().ack(&store.jobs(), store.receive());
    let transaction = settles.complete(&store.claim("k"), "done").send(&out, message("B1"));
    let tail = Tail::written_by(&machine, || _ = store.ok(transaction.commit()));
    for (crashed, _) in tail.cuts() {
        let (_, store) = salvage(&crashed);
        let (is_sent, is_done) = (store.names_in("out") == ["B1"], store.result("k").is_some());
        let is_acked = store.names().is_empty();
        assert!([is_acked, is_done, is_sent].is_sorted(), "{is_acked} {is_done} {is_sent}");
        assert!(is_done || store.claim("k").earlier_outcome_unknown());
    }
}

#[test]
fn padding_is_no_gap() {
    let machine = Machine::new();
    let store = machine.create(QueueConfig::fifo());
    store.send("A1");
    store.kill();
    let (report, store) =
        salvage(&machine.edited(&machine.head(), |bytes| bytes.extend([0xA5; 99])));
    assert_eq!((gaps(&report), store.names()), (vec![], vec!["A1".to_owned()]));
}
