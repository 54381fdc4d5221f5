//! What it costs to count a queue, and to look at every group.

use std::time::Instant;

use laneq::blocking::Broker;
use laneq::{GroupQuery, Message};
use laneq_benches::report::median;
use laneq_benches::subjects::roomy_config;

fn row(groups: u32) -> String {
    let broker = Broker::memory();
    let queue = broker.create_queue("bench", roomy_config()).unwrap();
    for group in 0..groups {
        queue.send(Message::new("body").group(group.to_string())).unwrap();
    }
    let calls: [&dyn Fn(); 4] = [
        &|| (0..1000).for_each(|_| assert_eq!(queue.counts().unwrap().visible, u64::from(groups))),
        &|| assert_eq!(queue.stats().unwrap().groups, u64::from(groups)),
        &|| assert_eq!(queue.groups(GroupQuery::new().stuck_first()).unwrap().groups.len(), 100),
        &|| assert!(!broker.report().unwrap().to_prometheus().is_empty()),
    ];
    let [counts, stats, stuck, report] = calls.map(|call| {
        let millis = |_| {
            let began = Instant::now();
            call();
            began.elapsed().as_secs_f64() * 1000.0
        };
        median((0..9).map(millis).collect())
    });
    format!("| {groups} | {counts:.3} | {stats:.1} | {stuck:.1} | {report:.1} |")
}

pub const ROWS: [fn() -> String; 2] = [|| row(1000), || row(1_000_000)];

pub fn report() {
    println!(
        "| Groups | `counts`, µs | `stats`, ms | The 100 most stuck | A report |\n|--:|--:|--:|--:|--:|"
    );
    laneq_benches::report::print_rows("monitoring", ROWS.len());
}
