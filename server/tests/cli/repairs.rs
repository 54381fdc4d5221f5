//! Finding what is stuck, and putting it right.

use std::time::Duration;

use laneq::{Broker, ManualClock};
use laneq_server::Server;
use serde_json::Value;

use crate::harness::Cli;

const HEAD_CHANGED: &str = "head or its lease has changed since you saw it, so nothing was done";
const REPAIRS_OF_A_HEAD: [&str; 3] = ["revoke jobs", "dead-letter jobs", "purge jobs --head"];

/// Each as `name:state`.
fn groups(cli: &Cli, flags: &str) -> String {
    let list = cli.json(&format!("groups jobs {flags}")).remove(0);
    let show = |group: &Value| format!("{}:{}", group["name"], group["state"]).replace('"', "");
    Vec::from_iter(list["groups"].as_array().unwrap().iter().map(show)).join(" ")
}

fn fail(cli: &Cli, name: &str) {
    cli.ok(&format!("nack jobs {} --reason 'no such account'", cli.take(name)));
}

/// The command that the doctor suggests for `problem`.
fn advice(cli: &Cli, queue: &str, problem: &str) -> String {
    let ran = cli.run(&format!("doctor {queue}"));
    let words = Vec::from_iter(ran.out.split_whitespace()).join(" ");
    assert!(ran.status == 3 && words.contains(problem), "{}{}", ran.out, ran.err);
    ran.out.lines().find_map(|line| line.strip_prefix("  $ laneq ")).unwrap().to_owned()
}

/// Runs that command, and returns what it prints.
pub fn follow_advice(cli: &Cli, queue: &str, problem: &str, flags: &str) -> String {
    cli.ok(&format!("{} {flags}", advice(cli, queue, problem)))
}

fn a_held_group_is_found_and_resumed(cli: &Cli) {
    cli.ok("create jobs --hold-after 1");
    assert!(!cli.run("doctor").out.contains("jobs"));
    cli.put("F1");
    cli.ok("send jobs H1 --group \"it's $HOME\"");
    cli.put("R1 P1");
    cli.take("F1");
    fail(cli, "H1");
    cli.ok("pause jobs --group P");
    assert_eq!(groups(cli, ""), "it's $HOME:held P:paused F:in_flight R:ready");
    assert_eq!(groups(cli, "--blocked -n 9"), "it's $HOME:held P:paused F:in_flight");
    assert_eq!(groups(cli, "--group R"), "R:ready");
    cli.fails("groups jobs --group Z", 4, "has no messages");
    assert!(cli.ok("groups jobs").contains("no such account\n"));

    let resumed = follow_advice(cli, "jobs", r#"Its last error: "no such account"."#, "");
    assert_eq!(resumed, "Resumed group \"it's $HOME\" of \"jobs\".\n");
    follow_advice(cli, "jobs", "Group \"P\" is paused", "");
    assert_eq!(cli.ok("revoke jobs --group F -y"), "Revoked 1 lease.\n");
    assert_eq!(groups(cli, "--blocked"), "");
    assert!(!cli.run("doctor").out.contains("jobs"));
}

fn dead_letters_are_explained_and_redriven(cli: &Cli) {
    cli.ok("create dead");
    cli.ok("create jobs --dead-letter-after 1 --dead-letter-queue dead");
    cli.put("A1 B1 C1");
    fail(cli, "A1");
    fail(cli, "B1");
    cli.ok("dead-letter jobs --group C -y");
    cli.fails("redrive dead --to dead -y", 2, "name another target");
    assert_eq!(cli.json("peek dead")[0]["dead_letter"]["reason"], "no such account");
    assert_eq!(cli.json("redrive dead --group B -y")[0]["count"], 1);
    let moved = follow_advice(cli, "jobs", "Nobody has touched 2 dead letters", "--yes");
    assert_eq!(moved, "Moved 2 messages back to the source.\n");
    assert!(cli.bodies("peek jobs").starts_with("B1 ") && cli.bodies("peek dead").is_empty());
}

fn purges_and_pauses_reach_no_further_than_they_are_told(cli: &Cli) {
    cli.ok("create jobs --content-dedup");
    cli.put("A1 A2 B1 B2 C1");
    for (flags, left) in [("--group A --head", "A2 B1 B2 C1"), ("--group B", "A2 C1"), ("", "")] {
        cli.ok(&format!("purge jobs -y {flags}"));
        cli.put("A1");
        assert_eq!(cli.bodies("peek jobs"), left);
    }
    cli.ok("purge jobs -y --forget-keys");
    cli.put("A1");
    cli.ok("pause jobs");
    assert_eq!(cli.bodies("receive jobs"), "");
    assert_eq!(
        [&cli.json("resume jobs")[0]["count"], &cli.json("resume jobs")[0]["count"]],
        [1, 0]
    );
    cli.take("A1");
}

fn a_repair_that_cannot_be_meant_says_so_before_it_asks(cli: &Cli) {
    cli.ok("create jobs");
    cli.put("A1");
    for repair in ["resume", "revoke", "purge", "dead-letter", "redrive"] {
        cli.fails(&format!("{repair} jobs --group a"), 4, "group \"a\" has no messages");
    }
    cli.fails("dead-letter jobs --group A", 2, "has no dead-letter queue");
    assert!(cli.ok("pause jobs --group a").contains("no messages yet"));
    assert_eq!(cli.ok("resume jobs --group a"), "Resumed group \"a\" of \"jobs\".\n");
}

fn version_of_head(cli: &Cli) -> String {
    cli.ok("groups jobs --group A").split_whitespace().last().unwrap().to_owned()
}

fn a_repair_with_a_head_version_spares_a_later_lease(cli: &Cli) {
    cli.ok("create dead");
    cli.ok("create jobs --dead-letter-queue dead");
    cli.put("A1 A2");
    let receipt = cli.take("A1");
    let seen = version_of_head(cli);
    cli.ok(&format!("nack jobs {receipt}"));
    assert!(cli.ok("revoke jobs --group A").contains("has no lease"));
    cli.take("A1");
    for repair in REPAIRS_OF_A_HEAD {
        cli.fails(&format!("{repair} --group A --if-head {seen} -y"), 1, HEAD_CHANGED);
    }
    cli.fails(&format!("purge jobs --group A --if-head {seen} -y"), 2, "--head");
    assert_eq!(groups(cli, ""), "A:in_flight");
    for repair in REPAIRS_OF_A_HEAD {
        cli.ok(&format!("{repair} --group A --if-head {} -y", version_of_head(cli)));
    }
    assert_eq!([cli.bodies("peek jobs"), cli.bodies("peek dead")], ["", "A1"]);
}

fn the_doctors_resume_spares_a_later_hold(cli: &Cli) {
    cli.ok("create jobs --hold-after 1");
    cli.put("A1");
    fail(cli, "A1");
    let resume = advice(cli, "jobs", "1 group is held");
    cli.ok(&resume);
    fail(cli, "A1");
    cli.fails(&resume, 1, HEAD_CHANGED);
    assert_eq!(groups(cli, ""), "A:held");
}

fn remedies_name_commands_and_not_rust(cli: &Cli) {
    cli.ok("create jobs");
    cli.put("A1");
    for (line, remedy) in [
        ("redrive jobs -y", "`laneq redrive` on the dead-letter queue, or name a target with --to"),
        ("replay jobs", "set it with `laneq configure --keep-history`"),
        ("configure jobs --dead-letter-after 1 -y", "`laneq configure --dead-letter-queue`"),
        ("create mail --standard --content-dedup", "or use a FIFO queue"),
    ] {
        let ran = cli.run(line);
        assert!(ran.status != 0 && ran.err.contains(remedy), "{line}: {}{}", ran.out, ran.err);
    }
    cli.ok("create dead");
    cli.ok("configure jobs --dead-letter-queue dead");
    cli.ok("dead-letter jobs --group A -y");
    cli.ok("delete jobs -y");
    let remedy = r#"moved 0 and left 1: the source "jobs" has gone; name a target with --to"#;
    cli.fails("redrive dead -y", 1, remedy);
}

cases! {
    a_repair_that_cannot_be_meant_says_so_before_it_asks,
    a_repair_with_a_head_version_spares_a_later_lease,
    the_doctors_resume_spares_a_later_hold,
    remedies_name_commands_and_not_rust,
    a_held_group_is_found_and_resumed,
    dead_letters_are_explained_and_redriven,
    purges_and_pauses_reach_no_further_than_they_are_told,
}

#[test]
fn slow_work_gets_a_longer_timeout() {
    let cli = Cli::server();
    cli.ok("create jobs --visibility-timeout 1ms");
    cli.put("A1");
    let receipt = cli.take("A1");
    // It is offered again only once that lease has run out.
    assert_eq!(cli.bodies("receive jobs --wait 20s --visibility-timeout 1m"), "A1");
    cli.fails(&format!("ack jobs {receipt}"), 1, "past the deadline");
    follow_advice(&cli, "jobs", "The visibility timeout is 1ms.", "");
    assert!(
        cli.json("stats jobs")[0]["settings"]["visibility_timeout_seconds"].as_f64() >= Some(1.0)
    );
    assert!(!cli.run("doctor").out.contains("jobs"));
}

#[test]
fn the_doctors_revoke_spares_the_next_lease() {
    let (runtime, clock) = (tokio::runtime::Runtime::new().unwrap(), ManualClock::new());
    let broker = Broker::builder().clock(&clock).memory();
    let server = runtime.block_on(Server::new().start(broker)).unwrap();
    let cli = Cli::with(vec![("LANEQ_SERVER", server.url().to_owned())]);
    cli.ok("create jobs --visibility-timeout none");
    cli.put("A1 A2");
    let slow = cli.take("A1");
    clock.advance(Duration::from_secs(15 * 60));
    let revoke = advice(&cli, "jobs", "has been in flight for");
    cli.ok(&format!("ack jobs {slow}"));
    let healthy = cli.take("A2");
    cli.fails(&format!("{revoke} --yes"), 1, HEAD_CHANGED);
    cli.ok(&format!("ack jobs {healthy}"));
}

/// `script` gives the command a terminal, so that it asks.
#[cfg(target_os = "linux")]
#[test]
fn a_head_that_changes_while_the_question_is_open_is_spared() {
    use std::io::{BufRead, BufReader, Read, Write};
    use std::process::Stdio;

    let cli = Cli::server();
    cli.ok("create dead");
    cli.ok("create jobs --dead-letter-queue dead");
    for repair in REPAIRS_OF_A_HEAD {
        cli.put("A1 A2");
        let slow = cli.take("A1");
        let line = format!("'{}' {repair} --group A", crate::harness::LANEQ);
        let mut script = cli.command("/usr/bin/script");
        script.args(["--quiet", "--return", "--command", &line, "/dev/null"]);
        let mut asking = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut terminal = BufReader::new(asking.stdout.take().unwrap());
        let (mut question, mut outcome) = (Vec::new(), String::new());
        terminal.read_until(b']', &mut question).unwrap();
        assert!(String::from_utf8(question).unwrap().contains("(received 1 time, in flight for "));

        cli.ok(&format!("ack jobs {slow}"));
        let healthy = cli.take("A2");
        asking.stdin.as_mut().unwrap().write_all(b"y\n").unwrap();
        terminal.read_to_string(&mut outcome).unwrap();
        assert_eq!(asking.wait().unwrap().code(), Some(1), "{outcome}");
        assert!(outcome.contains(HEAD_CHANGED), "{outcome}");
        assert_eq!(groups(&cli, ""), "A:in_flight");
        cli.ok(&format!("ack jobs {healthy}"));
    }
}
