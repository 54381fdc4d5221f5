//! Making, listing, changing and deleting queues.

use serde_json::json;

use crate::harness::Cli;

fn queues_are_created_listed_and_counted(cli: &Cli) {
    cli.ok("create 死信");
    cli.ok("create mail --standard");
    for _twice in 0..2 {
        cli.ok("create jobs --dead-letter-after 5 --dead-letter-queue 死信");
    }
    cli.fails("create mail.fifo --standard", 2, "promises order");
    cli.fails("create jobs", 1, "exists with other settings");
    cli.put("A1 A2 B1");
    cli.take("A1");

    let stats = cli.json("stats jobs").remove(0);
    assert_eq!([&stats["stats"]["visible"], &stats["stats"]["in_flight"]], [2, 1]);
    assert_eq!(stats["settings"]["dead_letter_after"], 5);
    assert!(cli.ok("stats jobs").contains("2 visible, 1 in flight, 0 delayed\n"));
    assert_eq!(cli.json("queues")[0]["queues"][2]["name"], "死信");
    let table = "QUEUE  KIND      VISIBLE  IN FLIGHT  DELAYED  DEAD LETTERS TO\n\
                 jobs   fifo            2          1        0  死信\n\
                 mail   standard        0          0        0\n\
                 死信   fifo            0          0        0\n";
    assert_eq!(cli.ok("queues"), table);

    cli.ok("purge jobs --yes");
    let table = "QUEUE  KIND      VISIBLE  IN FLIGHT  DELAYED  HELD  DEAD LETTERS TO\n\
                 jobs   fifo            0          0        0     0  死信\n\
                 mail   standard        0          0        0     0\n\
                 死信   fifo            0          0        0     0\n";
    assert!(cli.ok("stats").contains(table), "{}", cli.ok("stats"));
}

fn configure_changes_only_what_it_is_given(cli: &Cli) {
    let mut expected =
        cli.json("create jobs --hold-after 3 --content-dedup --retention 4d").remove(0);
    assert_eq!(expected["retention_seconds"], 345_600.0);
    let changed = cli.json("configure jobs --visibility-timeout 1m30s --retention none").remove(0);
    (expected["visibility_timeout_seconds"], expected["retention_seconds"]) =
        (json!(90.0), json!(null));
    assert_eq!(changed, expected);
    let changed = cli.json("configure jobs --hold-after none --content-dedup=false").remove(0);
    (expected["hold_after"], expected["content_dedup"]) = (json!(null), json!(false));
    assert_eq!(changed, expected);
    cli.ok("configure jobs --delay 1s --keep-history 1h");
    let line = "configure jobs --delay none --keep-history none --max-body-bytes 2KiB --yes";
    expected["max_body_bytes"] = json!(2048);
    assert_eq!(cli.json(line), [expected.clone()]);
    assert_eq!(cli.json("configure jobs --max-group-bytes 1MiB")[0]["max_group_bytes"], 1 << 20);
    cli.ok("configure jobs --max-group-bytes half");
    (expected["max_backlog_bytes"], expected["max_group_bytes"]) = (json!(8000), json!(4000));
    assert_eq!(cli.json("configure jobs --max-backlog-bytes 8000"), [expected.clone()]);

    cli.fails("configure jobs --visibility-timeout 90", 2, "a number with a unit");
    cli.fails("configure jobs --hold-after 1 --dead-letter-after 1 -y", 2, "choose one");
    cli.fails("configure jobs --dead-letter-queue none2", 2, "no such queue");
    assert_eq!(cli.json("stats jobs")[0]["settings"], expected);
}

fn nothing_is_destroyed_without_confirmation(cli: &Cli) {
    cli.ok("create dead");
    cli.ok("create jobs --dead-letter-queue dead --keep-history 1h");
    cli.put("A1 A2 B1");
    cli.take("A1");
    cli.ok("create mail --dead-letter-queue dead");
    let figures = || {
        let mut stats = cli.json("stats jobs").remove(0);
        (
            stats["settings"].take(),
            stats["stats"]["visible"].take(),
            stats["stats"]["in_flight"].take(),
        )
    };
    let before = figures();
    for (line, question) in [
        ("purge jobs", r#"Remove 3 messages from "jobs" for good?"#),
        ("purge jobs --group A", r#"Remove 2 messages from group "A" of "jobs" for good?"#),
        ("purge jobs --group A --head", "Remove the head"),
        ("delete jobs", r#"Delete "jobs" with 3 messages?"#),
        ("delete dead", r#"It takes the dead letters of "jobs", "mail"."#),
        ("purge jobs --forget-keys", "and its deduplication IDs"),
        ("configure jobs --dead-letter-after 1", "has already failed"),
        ("dead-letter jobs --group A", "goes on without it"),
        ("revoke jobs --group A", "runs twice"),
        ("redrive jobs --to dead", "Move up to 3 messages"),
        ("replay jobs --to jobs", "worked on again"),
        ("configure jobs --retention 1ms", "older messages"),
        ("configure jobs --dedup-window 1s --keep-history none", "deduplication IDs and history"),
    ] {
        cli.fails(line, 7, question);
    }
    assert_eq!(figures(), before);
    assert_eq!(cli.json("delete jobs --yes"), [json!({ "count": 3 })]);
    cli.fails("stats jobs", 4, "no queue named \"jobs\"");
}

cases! {
    queues_are_created_listed_and_counted,
    configure_changes_only_what_it_is_given,
    nothing_is_destroyed_without_confirmation,
}

#[test]
#[cfg(target_os = "linux")]
fn at_a_terminal_only_yes_confirms() {
    let cli = Cli::directory();
    cli.ok("create jobs");
    cli.put("A1");
    let line = format!("{} purge jobs", shlex::try_quote(crate::harness::LANEQ).unwrap());
    for (answer, status, left) in [("\n", 7, "A1"), ("no\n", 7, "A1"), ("Y\n", 0, "")] {
        let mut terminal = cli.command("/usr/bin/script");
        let ran =
            crate::harness::Ran::of(terminal.args(["-qec", &line, "/dev/null"]), answer.as_bytes());
        assert!(ran.out.contains("Remove 1 message from \"jobs\" for good? [y/N]"), "{}", ran.out);
        assert_eq!((ran.status, cli.bodies("peek jobs").as_str()), (status, left));
    }
}
