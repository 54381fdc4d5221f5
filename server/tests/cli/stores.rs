//! Backing up, verifying and salvaging a directory.

use std::fs;

use crate::harness::Cli;

#[test]
fn a_server_backs_up_only_into_its_own_directory() {
    let cli = Cli::server();
    cli.ok("create jobs");
    cli.put("A1");
    for outside in ["../copy", "/copy", "a/b", ".."] {
        cli.fails(&format!("backup {outside}"), 2, "give a name, and not a path");
    }
    assert!(cli.ok("backup monday").contains("monday"));
    cli.fails("backup monday", 2, "it holds a store");
    cli.put("A2");
    cli.ok("verify data/backups/monday");
    assert_eq!(cli.bodies("peek jobs --data data/backups/monday"), "A1");
    cli.fails("verify data", 5, "open in another process");
    cli.fails("queues --data data", 5, "--server URL");
}

#[test]
fn damage_is_found_and_the_rest_is_salvaged() {
    let cli = Cli::directory();
    cli.ok("create jobs");
    cli.put("A1 B-damaged C1");
    cli.ok("backup copies/whole");
    assert_eq!(cli.ok("verify data --json"), "{\"damage\":null}\n");
    for file in fs::read_dir(cli.path("data")).unwrap().map(|file| file.unwrap().path()) {
        let mut bytes = fs::read(&file).unwrap();
        let body = bytes.windows(9).position(|bytes| bytes == b"B-damaged");
        body.inspect(|&at| bytes[at] = b'X');
        fs::write(file, bytes).unwrap();
    }

    let verified = cli.run("verify data");
    assert!(
        verified.status == 3 && verified.out.contains("is damaged at byte"),
        "{}",
        verified.out
    );
    cli.fails("peek jobs", 3, "`laneq salvage`");
    let salvaged = cli.run("salvage data rescued --json");
    assert!(
        salvaged.status == 3 && salvaged.out.contains(r#""saved":{"jobs":2}"#),
        "{}",
        salvaged.out
    );
    assert_eq!(cli.bodies("peek jobs --data rescued"), "A1 C1");
    assert_eq!(cli.bodies("peek jobs --data copies/whole"), "A1 B-damaged C1");
    cli.ok("salvage copies/whole again");
}
