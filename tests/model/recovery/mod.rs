//! A short history of crashes, and then damage to the files that it leaves.
//!
//! The crashes are checked against the reference model. After damage, an open must do just what
//! the format's description says. After a forgery it may do anything but panic.

mod expectation;
mod harm;
mod layout;
mod specimen;

use std::collections::BTreeMap;

use arbitrary::{Arbitrary, Unstructured};
use laneq::{Error, MessageState, Queue, SalvageReport};

use self::expectation::{Expectation, expect};
use self::harm::{Forgery, Harm, harm_a_body};
use self::layout::{Files, Manifest};
use self::specimen::{SALVAGED, Specimen};
use crate::crash::view::{self, View};
use crate::crash::{Machine, STORE, Tally};
use crate::driver::Reached;
use crate::driver::translate::Ids;

#[derive(Debug)]
pub struct Case {
    /// Decides the settings, the commits and the crashes.
    seed: u32,
    processes: usize,
    keep_leases: bool,
    bad_body: Option<u8>,
    harms: Vec<Harm>,
    forgeries: Vec<Forgery>,
    /// Decides the operations.
    script: Vec<u8>,
}

impl<'a> Arbitrary<'a> for Case {
    fn arbitrary(u: &mut Unstructured<'a>) -> arbitrary::Result<Self> {
        fn few<'a, T: Arbitrary<'a>>(u: &mut Unstructured<'a>) -> arbitrary::Result<Vec<T>> {
            (0..*u.choose(&[1, 1, 2, 4])?).map(|_| u.arbitrary()).collect()
        }
        Ok(Self {
            seed: u.arbitrary()?,
            processes: u.int_in_range(1..=6)?,
            keep_leases: u.arbitrary()?,
            bad_body: u.ratio(1, 3)?.then_some(u.arbitrary()?),
            harms: few(u)?,
            forgeries: few(u)?,
            script: u.bytes(u.len())?.to_vec(),
        })
    }
}

pub fn run(case: &Case) -> Reached {
    let mut machine = Machine::new(case.seed.into(), &case.script, |_, _| false);
    let (mut tally, mut reached) = (Tally::default(), Reached::default());
    let checked = machine.run(case.processes, &mut tally);
    let (files, now) = (machine.disk.files(), machine.clock.manual.now());
    // One more process, whose open checks the last crash.
    reached.note("undecided", checked.and_then(|()| machine.run(1, &mut tally)).is_err());
    let Some(manifest) = Manifest::of(&files) else { return reached };
    machine.trace(format_args!("{:#?}\n{:#?}", case.harms, case.forgeries));
    let specimen = |files: &Files| Specimen::new(files, now, case.keep_leases);

    if machine.workload.has_tenants {
        check_tenants_and_schedule(|| specimen(&files), &machine.oracle.ids, &mut reached);
    }

    let mut harmed = files.clone();
    case.bad_body.into_iter().for_each(|back| harm_a_body(&mut harmed, &manifest, back));
    case.harms.iter().for_each(|harm| harm.apply(&mut harmed));
    let (damaged, ids) = (specimen(&harmed), &machine.oracle.ids);
    let report = layout::hold_a_store(&harmed).then(|| damaged.salvage().unwrap());
    match expect(&manifest, &files, &harmed) {
        Expectation::Refused(changes) => {
            let error = damaged.open(STORE).err().expect("the open missed the damage");
            let Error::Damaged { file, offset, .. } = &error else { panic!("{error}") };
            let is_placed = changes.get(file).is_some_and(|&first| *offset <= first as u64);
            assert!(is_placed, "the changes begin at {changes:?}, but: {error}");
            let is_manifest = *file == layout::manifest_path();
            reached.note(if is_manifest { "damaged manifest" } else { "damaged segment" }, true);
        }
        Expectation::OpensAs { files: twin, loses_a_commit } => {
            let (real, expected) = (look(&damaged, STORE, ids), look(&specimen(&twin), STORE, ids));
            assert!(real == expected, "damage shows:\n{}", view::difference(&real, &expected));
            reached.note("trimmed commit", loses_a_commit);
            reached.note("harmless damage", !loses_a_commit && harmed != files);
        }
        Expectation::OpensWithBadBodies(twin) => {
            assert_eq!(recovered(&damaged), recovered(&specimen(&twin)));
            reached.note("damaged body", true);
        }
    }
    if let Some(report) = report {
        let view = look(&damaged, SALVAGED, ids);
        check_salvaged(&report, &view);
        reached.note("salvaged fact", view.facts.values().any(|store| store.stats.completed > 0));
        reached.note("salvaged history", view.queues.values().any(|(_, q)| !q.history.is_empty()));
        reached.note("salvaged message", report.saved.values().any(|&saved| saved > 0));
    }

    let mut forged = files.clone();
    case.forgeries.iter().for_each(|forgery| forgery.apply(&mut forged, &manifest, &files));
    check_forged(&specimen(&forged), &mut reached);
    reached
}

fn look(specimen: &Specimen, path: &str, ids: &Ids) -> View {
    let mut opened = specimen.open(path).unwrap_or_else(|error| panic!("{path}: {error}"));
    let broker = opened.broker.clone();
    opened.finish(view::of_broker(&broker, ids)).unwrap()
}

/// How many messages each queue opens with.
fn recovered(specimen: &Specimen) -> BTreeMap<String, u64> {
    let mut opened = specimen.open(STORE).unwrap();
    let broker = opened.broker.clone();
    let queues = opened.finish(broker.list_queues()).unwrap();
    let count = |queue: Queue| {
        (queue.name().to_owned(), opened.finish(queue.stats()).unwrap().totals.recovered)
    };
    queues.into_iter().map(count).collect()
}

fn check_salvaged(report: &SalvageReport, view: &View) {
    let recovered =
        view.queues.iter().map(|(name, (_, queue))| (name.clone(), queue.stats.totals.recovered));
    assert_eq!(BTreeMap::from_iter(recovered), report.saved, "the salvage's report is wrong");
    assert!(report.facts.keys().eq(view.facts.keys()), "the salvage's report lists other stores");
    for (saved, store) in report.facts.values().zip(view.facts.values()) {
        // Some may have expired since.
        assert!(store.stats.completed <= *saved, "the salvage's report leaves out facts");
    }
}

/// A salvage that meets no gap has the same tenants' settings and scheduled messages as an open.
/// Each gets its own specimen, because an open can move the clock on.
fn check_tenants_and_schedule(specimen: impl Fn() -> Specimen, ids: &Ids, reached: &mut Reached) {
    let salvaged = specimen();
    if !salvaged.salvage().unwrap().gaps.is_empty() {
        return;
    }
    let kept = |view: View| {
        let (mut tenants, mut scheduled) = (Vec::new(), Vec::new());
        for (name, (_, queue)) in &view.queues {
            let own = queue.tenants.iter().filter(|tenant| tenant.has_own_config);
            tenants.extend(own.map(|one| (name.clone(), one.name.clone(), one.config.clone())));
            let waiting =
                queue.messages.iter().filter(|(_, state)| *state == MessageState::Scheduled);
            scheduled.extend(waiting.map(|(seen, _)| (name.clone(), seen.clone())));
        }
        (tenants, scheduled)
    };
    let (tenants, scheduled) = kept(look(&salvaged, SALVAGED, ids));
    reached.note("salvaged tenant", !tenants.is_empty());
    reached.note("salvaged schedule", !scheduled.is_empty());
    let opened = kept(look(&specimen(), STORE, ids));
    assert_eq!((tenants, scheduled), opened, "the salvage differs from an open");
}

fn check_forged(forged: &Specimen, reached: &mut Reached) {
    let is_salvaged = forged.salvage().is_ok();
    for path in [STORE].into_iter().chain(is_salvaged.then_some(SALVAGED)) {
        match forged.open(path) {
            Ok(opened) => {
                reached.note("forgery opened", path == STORE);
                forged.exercise(opened);
            }
            Err(Error::Damaged { .. } | Error::NewerFormat { .. }) => {
                reached.note("forgery refused", path == STORE);
            }
            Err(other) => panic!("{path}: {other}"),
        }
    }
}
