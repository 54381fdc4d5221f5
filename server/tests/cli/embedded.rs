//! The `embedded` example, which is repaired while it runs.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::harness::{Cli, LANEQ};

#[test]
fn a_running_service_is_examined_and_repaired() {
    let name = format!("examples/embedded{}", std::env::consts::EXE_SUFFIX);
    let example = Path::new(LANEQ).with_file_name(name);
    assert!(example.exists(), "run all of `cargo test`, or first `cargo test --examples`");
    let cli = Cli::serving(Command::new(example).arg("127.0.0.1:0"));
    let began = Instant::now();
    let wait_until = |line: &str, expected: &str| {
        while !cli.run(line).out.contains(expected) {
            assert!(began.elapsed() < Duration::from_secs(60), "{line} never said {expected}");
        }
    };

    wait_until("doctor", "orders: held group");
    wait_until("peek orders --group customer-7", "charge 7\n");
    assert!(cli.ok("groups orders --group customer-7").contains("the amount is negative"));
    cli.ok("dead-letter orders --group customer-7 --yes");
    // Its worker goes on with the group.
    while cli.bodies("peek orders --group customer-7 -n 1") == "charge 7" {
        assert!(began.elapsed() < Duration::from_secs(60), "the group stays stuck");
    }
    assert_eq!(cli.bodies("peek orders-dead"), "charge -1");

    let root = cli.variables[0].1.trim_end_matches("/laneq");
    cli.fails(&format!("queues --server {root}"), 1, "the path that the router is mounted at");
}
