//! Writes that a power cut caught half way.

use fastrand::Rng;
use laneq::QueueConfig;

use crate::harness::{Machine, Pending, Tail, large, layout, message, secs, sized};

const SECTOR: usize = 64;

/// Unsynced commits, and what the queue holds after none of them, the first, and so on.
struct Case {
    tail: Tail,
    ends: Vec<usize>,
    states: Vec<&'static [&'static str]>,
}

impl Case {
    fn new(tail: Tail, states: &[&'static [&'static str]]) -> Self {
        let as_segment = [&[0; layout::PREAMBLE_BYTES], &tail.bytes[..]].concat();
        let commits = layout::commits(&as_segment);
        let ends = Vec::from_iter(commits.iter().map(|commit| commit.end - layout::PREAMBLE_BYTES));
        assert_eq!(ends.len() + 1, states.len());
        Self { tail, ends, states: states.to_vec() }
    }

    /// An ack and a batch, with a body in a record of its own.
    fn one_commit() -> Self {
        let machine = Machine::new().with(|settings| settings.body_cache_bytes(0));
        let store = machine.create(QueueConfig::fifo());
        store.send("A1");
        let delivery = store.receive();
        store.send("A2");
        let tail = Tail::written_by(&machine, || {
            let _ack = Pending::start(delivery.ack());
            store.send_all([large("A3"), message("A4")]);
        });
        Self::new(tail, &[&["A1", "A2"], &["A2", "A3", "A4"]])
    }

    /// A later one can land whole although an earlier one did not.
    fn three_commits() -> Self {
        let machine = Machine::new().with(|settings| settings.sync_every(secs(1)));
        let store = machine.create(QueueConfig::fifo());
        store.send("A1");
        store.ok(store.broker.sync());
        let tail =
            Tail::written_by(&machine, || _ = ["A2", "A3", "A4"].map(|name| store.send(name)));
        Self::new(tail, &[&["A1"], &["A1", "A2"], &["A1", "A2", "A3"], &["A1", "A2", "A3", "A4"]])
    }

    fn all() -> [Self; 2] {
        [Self::one_commit(), Self::three_commits()]
    }

    /// The commits before the first wrong byte count, and the store goes on from there.
    fn check(&self, landed: &[u8]) {
        let whole = self.ends.iter().filter(|&&end| landed.starts_with(&self.tail.bytes[..end]));
        let expected = self.states[whole.count()];
        let machine = self.tail.replaced_by(landed);
        let store = machine.try_open().unwrap_or_else(|error| panic!("{error}: {landed:?}"));
        assert_eq!(store.names(), expected, "{landed:?}");
        store.send("A9");
        store.ok(store.broker.sync());
        store.cut_power();
        assert_eq!(machine.open().drain(), [expected, &["A9"]].concat(), "{landed:?}");
    }
}

#[test]
fn a_write_cut_at_any_byte_leaves_whole_commits() {
    for case in Case::all() {
        (0..=case.tail.bytes.len()).for_each(|length| case.check(&case.tail.bytes[..length]));
    }
}

#[test]
fn zeros_from_any_byte_on_leave_whole_commits() {
    for case in Case::all() {
        for length in 0..=case.tail.bytes.len() {
            let mut landed = case.tail.bytes[..length].to_vec();
            landed.resize(case.tail.bytes.len() + 100, 0);
            case.check(&landed);
        }
    }
}

#[test]
fn garbage_from_any_byte_on_leaves_whole_commits() {
    let mut rng = Rng::with_seed(3);
    for case in Case::all() {
        for length in 0..=case.tail.bytes.len() {
            let mut landed = case.tail.bytes.clone();
            landed.resize(landed.len() + rng.usize(..100), 0);
            rng.fill(&mut landed[length..]);
            case.check(&landed);
        }
    }
}

#[test]
fn any_subset_of_sectors_leaves_whole_commits() {
    for case in Case::all() {
        for missing in 0..1u32 << case.tail.bytes.len().div_ceil(SECTOR) {
            let mut landed = case.tail.bytes.clone();
            let sectors = landed.chunks_mut(SECTOR).enumerate();
            sectors
                .filter(|(index, _)| missing >> index & 1 == 1)
                .for_each(|(_, lost)| lost.fill(0));
            case.check(&landed);
        }
    }
}

#[test]
fn sectors_in_each_others_places_leave_whole_commits() {
    for case in Case::all() {
        let sectors = Vec::from_iter(case.tail.bytes.chunks(SECTOR));
        for (one, other) in (0..sectors.len()).flat_map(|one| (0..one).map(move |two| (one, two))) {
            let mut landed = sectors.clone();
            landed.swap(one, other);
            case.check(&landed.concat());
        }
    }
}

#[test]
fn a_torn_tail_is_trimmed_from_the_file() {
    let Case { tail, .. } = Case::one_commit();
    let (whole, torn) = (tail.replaced_by(&[]), tail.replaced_by(&tail.bytes[..200]));
    let segment = torn.head();
    torn.open().cut_power();
    assert_eq!(torn.read(&segment), whole.read(&segment));
}

/// Recovery looks past a tear for commits, which could say that the tear had been synced.
#[test]
fn records_inside_a_torn_body_are_not_believed() {
    let other = Machine::new();
    let store = other.create(QueueConfig::fifo());
    (0..5).for_each(|number| _ = store.ok(store.jobs().send(sized(&format!("B{number}"), 50))));

    let machine = Machine::new();
    let store = machine.create(QueueConfig::fifo());
    let nested = laneq::Message::new(other.read(&other.head())).group("A");
    let tail = Tail::written_by(&machine, || _ = store.ok(store.jobs().send(nested)));
    let mut landed = tail.bytes.clone();
    landed[..layout::HEADER_BYTES].fill(0);
    assert!(tail.replaced_by(&landed).open().peek("jobs").is_empty());
}
