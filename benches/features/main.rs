//! Prints the tables of `docs/performance.md` for tenants and for single messages.

mod fairness;
mod scheduled;
mod status;
mod tenants;

use std::process::ExitCode;

use laneq::blocking::wait;
use laneq::{BrokerBuilder, Queue, QueueConfig};
use laneq_benches::report;

const SECTIONS: [(&str, fn()); 4] = [
    ("tenants", tenants::report),
    ("fairness", fairness::report),
    ("status", status::report),
    ("scheduled", scheduled::report),
];

/// The broker is leaked, so that nothing pays to free it.
fn new_queue(builder: BrokerBuilder, config: QueueConfig) -> Queue {
    wait(Box::leak(Box::new(builder.memory())).create_queue("bench", config)).unwrap()
}

fn measure(section: &str, number: usize) -> String {
    let figure = match section {
        "tenants" => tenants::measure(number),
        "fairness" => fairness::measure(number),
        "status" => status::measure(number),
        _ => scheduled::measure(number),
    };
    figure.to_string()
}

fn main() -> ExitCode {
    report::main(&SECTIONS, measure)
}
