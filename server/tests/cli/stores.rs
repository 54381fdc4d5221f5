//! Backing up, verifying and salvaging a directory.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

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
    cli.fails("verify data", 5, "is in use");
    cli.fails("queues --data data", 5, "--server");
}

#[test]
fn damage_is_found_and_the_rest_is_salvaged() {
    let cli = Cli::directory();
    cli.ok("create jobs");
    cli.put("A1 B-damaged C1");
    cli.ok("backup copies/whole");
    assert_eq!(
        cli.ok("verify data --json"),
        "{\"damage\":null,\"torn_tail\":null,\"trimmed\":[]}\n"
    );
    for file in fs::read_dir(cli.path("data")).unwrap().map(|file| file.unwrap().path()) {
        let mut bytes = fs::read(&file).unwrap();
        let body = bytes.windows(9).position(|bytes| bytes == b"B-damaged");
        if let Some(at) = body {
            bytes[at] = b'X';
        }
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

fn files(cli: &Cli) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(cli.path("data")).unwrap().map(|file| file.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

#[test]
fn looking_at_a_directory_changes_no_byte_of_it() {
    let cli = Cli::directory();
    cli.ok("create jobs --keep-history 1h");
    cli.put("A1 B1");
    cli.take("A1");
    let before = files(&cli);
    for line in [
        "peek jobs",
        "stats jobs",
        "groups jobs",
        "queues",
        "doctor",
        "replay jobs",
        "tenants jobs",
        "tenant jobs acme",
        "backup copy",
    ] {
        cli.ok(line);
        assert!(files(&cli) == before, "{line}");
    }
}

#[test]
fn a_torn_tail_is_reported_logged_and_kept() {
    let cli = Cli::directory();
    cli.ok("create jobs");
    let segment = cli.path("data/0000000001.log");
    fs::write(&segment, [fs::read(&segment).unwrap(), b"half a record".to_vec()].concat()).unwrap();
    let verified = cli.run("verify data");
    assert!(verified.status == 3 && verified.out.contains("last 13 bytes"), "{}", verified.out);
    let sent = cli.run("send jobs A1 --group A");
    assert!(sent.status == 0 && sent.err.contains("trimmed"), "{}", sent.err);
    assert!(cli.ok("verify data").contains("an earlier open trimmed"));
}

#[test]
fn no_error_names_a_rust_function() {
    let cli = Cli::directory();
    cli.ok("create jobs --max-body-bytes 5 --require-dedup-id");
    cli.ok("create small --max-group-bytes 300");
    cli.ok("send small A1 --group A --dedup-id 1");
    cli.ok("backup damaged");
    fs::write(cli.path("damaged/manifest"), "damaged").unwrap();
    fs::create_dir(cli.path("empty")).unwrap();
    for line in [
        "serve --listen 127.0.0.1:0 --data damaged",
        "queues --data damaged",
        "salvage empty rescued",
        "send jobs too-long --group A --dedup-id 1",
        "send jobs A1 --group A",
        "send jobs A1 --dedup-id 1",
        "send small A2 --group A",
        "replay jobs",
        "replay jobs --since 1h --until 2h",
        "configure jobs --retention 0s",
        "configure jobs --dead-letter-after 1",
        "configure jobs --dead-letter-queue missing",
        "create plain --standard --content-dedup",
        "stats missing",
    ] {
        let ran = cli.run(line);
        let said = ran.out + &ran.err;
        let mut quoted = said.split('`').skip(1).step_by(2);
        let names_commands = quoted.all(|words| words.starts_with("laneq "));
        assert!(ran.status != 0 && names_commands && !said.contains("Usage"), "{line}: {said}");
    }
}
