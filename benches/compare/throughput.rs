//! Messages a second for every subject, side by side.

use std::array::from_fn;

use laneq_benches::report::{isolated, median};
use laneq_benches::subjects::{ALL, Plain, Subject};
use laneq_benches::{Runners, Workload};

use crate::chart;

const ROUNDS: usize = 5;
const SENDS: u64 = 2_000_000;

const CASES: [(&str, Workload); 5] = [
    ("Thread to thread", Workload { runners: Runners::ProducerAndConsumer, ..Workload::STANDARD }),
    ("Task to task", Workload { runners: Runners::Tasks(1), ..Workload::STANDARD }),
    ("1 thread", Workload::STANDARD),
    ("1 thread, batches of 10", Workload { batch: 10, ..Workload::STANDARD }),
    ("2 threads", Workload { runners: Runners::Threads(2), ..Workload::STANDARD }),
];

/// Millions of messages a second, for each of `ALL`.
pub type Rates = [f64; ALL.len()];

/// The rate of one subject in one case. `number` counts through the subjects of each case in turn.
pub fn measure(number: usize) -> String {
    let (contender, (_, workload)) = (ALL[number % ALL.len()], CASES[number / ALL.len()]);
    // Freeing millions of strings would take longer than the measurement.
    let rig = Box::leak((contender.prepare)(&workload));
    (SENDS as f64 / rig.time(SENDS).as_secs_f64() / 1e6).to_string()
}

/// The subjects take turns, so that a slow spell of the machine falls on all of them.
fn median_rates(case: usize) -> Rates {
    let rate = |subject| isolated("throughput", case * ALL.len() + subject).parse().unwrap();
    let rounds: [Rates; ROUNDS] = from_fn(|_| from_fn(rate));
    from_fn(|subject| median(rounds.iter().map(|rates| rates[subject]).collect()))
}

pub fn report() {
    let results = from_fn::<_, { CASES.len() }, _>(|case| (CASES[case].0, median_rates(case)));
    let baseline = ALL.iter().position(|contender| contender.name == Plain::NAME).unwrap();
    println!("| Million messages/s | {} |", CASES.map(|(name, _)| name).join(" | "));
    println!("|---|{}", "--:|".repeat(CASES.len()));
    for (i, contender) in ALL.iter().enumerate() {
        let cells = results
            .map(|(_, rates)| format!("{:.2} ({:.1}x)", rates[i], rates[i] / rates[baseline]));
        println!("| {} | {} |", contender.name, cells.join(" | "));
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/throughput.svg");
    std::fs::write(path, chart::draw(&results, baseline)).unwrap();
}
