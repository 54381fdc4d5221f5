//! Tenants, times, expiry and superseding, for the rows of a file.

use std::collections::BTreeSet;
use std::time::Duration;

use laneq::{PeekQuery, QueueConfig, TenantConfig};

use super::rig::{Rig, now};

/// The tenant of each message, with spaces between them.
fn tenants(rig: &Rig) -> String {
    let messages = now(rig.queue.peek(PeekQuery::new())).unwrap();
    Vec::from_iter(messages.iter().map(|message| message.tenant().unwrap_or("-"))).join(" ")
}

#[test]
fn tenants_come_from_a_column_or_from_the_flag() {
    let csv = "group,Tenant,owner\na, acme ,x\nb,,y\n";
    let json = r#"{"group": "a", "tenant": 7, "owner": "x"}
        {"group": "b", "tenant": {"id": 8}, "owner": "y"}"#;
    for (name, content, by_default) in [("a.csv", csv, "acme -"), ("a.jsonl", json, "7 -")] {
        for (flags, expected) in [
            ("", by_default),
            ("--tenant-column owner", "x y"),
            ("--tenant all", "all all"),
            ("--tenant=", "- -"),
        ] {
            let rig = Rig::fifo();
            rig.send_file(name, content, flags).ends(0);
            assert_eq!(tenants(&rig), expected, "{name} {flags}");
        }
    }
    Rig::fifo().send_file("a.csv", csv, "").says("Tenants come from \"Tenant\".");
}

#[test]
fn a_row_with_a_bad_tenant_is_found_before_anything_is_sent() {
    let rig = Rig::fifo();
    let rows = format!("group,owner\na,x\na,\na,{}\n", "x".repeat(1025));
    let run = rig.send_file("a.csv", rows, "--tenant-column owner").ends(3);
    run.says("line 3: it has no value for \"owner\"").says("line 4: its tenant is 1025 bytes");
    let run = rig
        .send_file("a.jsonl", r#"{"group": "a", "tenant": {}}"#, "--tenant-column tenant")
        .ends(3);
    run.says("\"tenant\" must be a string or a number");
    assert!(rig.messages().is_empty());
}

#[test]
fn the_check_counts_each_option_as_the_queue_does() {
    for (flags, room) in
        [("--tenant acme", 67), ("--at 1h", 71), ("--expires-after 1h", 71), ("--supersede", 71)]
    {
        let rig = Rig::new(QueueConfig::fifo().max_group_bytes(400));
        let rows = format!("group,text\na,{0}x\na,{0}\n", "x".repeat(room));
        let run =
            rig.send_file("a.csv", rows, &format!("{flags} --body-column text --skip-bad-rows"));
        run.ends(3).says("line 2: it counts as 401 bytes");
        assert_eq!(now(rig.queue.stats()).unwrap().backlog, 400, "{flags}");
    }
}

#[test]
fn rows_are_scheduled_superseded_and_expired_and_the_totals_say_so() {
    let rig = Rig::fifo();
    let rows = "group,text\na,1\nb,2\na,3\n";
    // The clock of the rig begins at the start of 2024.
    let flags = "--body-column text --at 2024-01-01T01:00:00Z --supersede --expires-after 10m";
    rig.send_file("a.csv", rows, flags).ends(0);
    rig.clock.advance(Duration::from_secs(3599));
    assert_eq!(now(rig.queue.counts()).unwrap().scheduled, 3);
    rig.clock.advance(Duration::from_secs(1));
    assert_eq!(BTreeSet::from_iter(rig.messages()), ["a - 3".into(), "b - 2".into()].into());
    rig.clock.advance(Duration::from_secs(600));
    assert!(rig.cli.ok("stats q").contains("  0 cancelled, 1 superseded, 2 expired\n"));
}

#[test]
fn the_doctor_names_the_tenant_that_a_file_puts_behind() {
    let rig = Rig::new(QueueConfig::fifo().visibility_timeout(None));
    now(rig.queue.set_tenant("a b", TenantConfig::new().max_in_flight(1))).unwrap();
    rig.send_file("a.csv", "group,tenant\nA,a b\nB,a b\n", "").ends(0);
    rig.cli.ok("receive q");
    rig.clock.advance(Duration::from_secs(60));
    rig.cli.run("doctor").ends(3).says("q: tenant limited\n").says("  $ laneq tenant q 'a b'\n");
    assert_eq!(rig.cli.run("doctor --json").json()["findings"][0]["tenant"], "a b");
}
