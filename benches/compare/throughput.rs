//! Messages a second for every subject, side by side.

use laneq_benches::subjects::{ALL, Plain, Subject};
use laneq_benches::{Runners, Workload};

use crate::{chart, median};

const ROUNDS: usize = 5;
const SENDS: u64 = 2_000_000;

const CASES: [(&str, Workload); 4] = [
    ("1 thread", Workload::STANDARD),
    ("2 threads", Workload { runners: Runners::Threads(2), ..Workload::STANDARD }),
    ("1 thread, batches of 10", Workload { batch: 10, ..Workload::STANDARD }),
    // With a backlog, a thread mostly receives what the other sent.
    (
        "2 threads, 1,000 waiting",
        Workload { runners: Runners::Threads(2), waiting: 1000, ..Workload::STANDARD },
    ),
];

/// Millions of messages a second, for each of `ALL`.
pub type Rates = [f64; ALL.len()];

/// The subjects take turns, so that a slow spell of the machine falls on all of them.
fn measure(workload: &Workload) -> Rates {
    let round = |_| ALL.map(|contender| (contender.prepare)(workload).time(SENDS));
    let rounds: [_; ROUNDS] = std::array::from_fn(round);
    let rate = |seconds: f64| SENDS as f64 / seconds / 1e6;
    std::array::from_fn(|i| {
        median(rounds.iter().map(|times| rate(times[i].as_secs_f64())).collect())
    })
}

pub fn report() {
    let results = CASES.map(|(name, workload)| (name, measure(&workload)));
    let baseline = ALL.iter().position(|contender| contender.name == Plain::NAME).unwrap();
    println!("| Million messages/s | {} |", CASES.map(|(name, _)| name).join(" | "));
    println!("|---|--:|--:|--:|--:|");
    for (i, contender) in ALL.iter().enumerate() {
        let cells = results
            .map(|(_, rates)| format!("{:.2} ({:.1}x)", rates[i], rates[i] / rates[baseline]));
        println!("| {} | {} |", contender.name, cells.join(" | "));
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/throughput.svg");
    std::fs::write(path, chart::draw(&results, baseline)).unwrap();
}
