//! Salvage copies what still passes its checksum to a new store, and says what did not.

mod any_damage;
mod facts_and_history;
mod files;
mod records;
mod tenants;
mod torn_commits;

use std::path::Path;

use laneq::{Result, SalvageReport};

use crate::harness::{DIRECTORY, Machine, Store};

const TARGET: &str = "/data/salvaged";

fn try_salvage(machine: &Machine) -> Result<SalvageReport> {
    laneq::simulation::salvage(machine.builder(), Path::new(DIRECTORY), Path::new(TARGET))
}

/// The source must stay as it is, the new store must be synced, and the report must count it right.
#[track_caller]
fn salvage(machine: &Machine) -> (SalvageReport, Store) {
    let (machine, before) = (machine.fork(), machine.disk.files());
    let report = try_salvage(&machine).unwrap();
    let mut after = machine.disk.files();
    after.retain(|path, _| !path.starts_with(TARGET));
    assert_eq!(after, before);

    let store = machine.after_power_cut().at(TARGET).open();
    let queues = store.ok(store.broker.list_queues());
    let counts = queues.iter().map(|one| (one.name().into(), store.peek(one.name()).len() as u64));
    assert_eq!(report.saved, counts.collect(), "{report}");
    (report, store)
}

fn gaps(report: &SalvageReport) -> Vec<(&Path, std::ops::Range<u64>)> {
    report.gaps.iter().map(|gap| (&*gap.file, gap.bytes.clone())).collect()
}

fn lost(report: &SalvageReport) -> Vec<(&str, u64)> {
    report.lost.iter().map(|lost| (&*lost.queue, lost.sequence)).collect()
}
