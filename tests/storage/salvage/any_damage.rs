//! Damage anywhere in a store that compaction has been over.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::{gaps, salvage};
use crate::harness::layout::{self, BODY, ERASES, HEADER_BYTES, KEYS, MESSAGE};
use crate::harness::{Ledger, Machine, Store, name_of};

fn compacted_store(turns: usize) -> Machine {
    let (machine, mut ledger) = (Machine::cramped(), Ledger::default());
    let store = machine.open();
    ledger.begin(&store).and_then(|()| ledger.turns(&store, turns)).unwrap();
    store.close();
    assert_ne!(machine.segments()[0], machine.path("0000000001.log"));
    machine
}

/// The names in every queue, by sequence number. Each body is checked.
fn messages(store: &Store) -> BTreeMap<u64, String> {
    let queues = store.ok(store.broker.list_queues());
    let all = queues.iter().flat_map(|queue| store.peek(queue.name()));
    all.map(|message| (message.sequence(), name_of(&message))).collect()
}

#[test]
fn one_bad_record_costs_at_most_its_own_message_and_no_other_is_called_lost() {
    let mut key_records = 0;
    for machine in [40, 51, 62].map(compacted_store) {
        let waiting = messages(&machine.fork().open());
        for path in machine.segments() {
            let records = layout::records(&machine.read(&path));
            key_records += records.iter().filter(|record| record.tag == KEYS).count();
            for (record, at) in records.iter().flat_map(|one| [(one, 0), (one, HEADER_BYTES)]) {
                let Some(offset) = record.bytes.clone().nth(at) else { continue };
                let (report, store) = salvage(&machine.edited(&path, |bytes| bytes[offset] ^= 1));
                let case = format!("byte {at} of {record:?} in {path:?}: {report:?}");
                let bytes = record.bytes.start as u64..record.bytes.end as u64;
                assert_eq!(gaps(&report), [(&*path, bytes)], "{case}");

                let (saved, mut expected) = (messages(&store), waiting.clone());
                let own = [MESSAGE, BODY].contains(&record.tag).then_some(record.item);
                expected.retain(|&sequence, _| Some(sequence) != own);
                assert!(expected.iter().all(|(key, name)| saved.get(key) == Some(name)), "{case}");
                let gone = waiting.keys().filter(|sequence| !saved.contains_key(sequence));
                assert!(report.lost.iter().all(|lost| gone.clone().eq([&lost.sequence])), "{case}");
                let unacked = (record.tag == MESSAGE | ERASES).then_some(record.item);
                let mut extra = saved.keys().filter(|sequence| !waiting.contains_key(sequence));
                assert!(extra.all(|&sequence| Some(sequence) == unacked), "{case}");
            }
        }
    }
    assert!(key_records > 10);
}

#[test]
fn whatever_is_overwritten_the_new_store_opens_and_holds_only_what_was_sent() {
    let (original, mut rng, mut saved) = (compacted_store(51), Rng::with_seed(5), 0);
    let files = Vec::from_iter(original.files().into_keys());
    for _ in 0..300 {
        let mut machine = original.clone();
        for _ in 0..rng.usize(1..5) {
            machine = machine.edited(&files[rng.usize(..files.len())], |bytes| {
                let start = rng.usize(..bytes.len());
                let end = bytes.len().min(start + rng.usize(1..600));
                bytes[start..end].iter_mut().for_each(|byte| *byte ^= rng.u8(1..));
            });
        }
        let (report, store) = salvage(&machine);
        let names = messages(&store).into_values().filter(|name| name != "Z0");
        let numbers = Vec::from_iter(names.map(|name| name[1..].parse::<u32>().unwrap()));
        assert!(numbers.is_sorted_by(|one, next| one < next), "{numbers:?}: {report}");
        saved += numbers.len();
    }
    assert!(saved > 300, "only {saved} were saved");
}
