//! Peeking, receiving, settling and replaying, and what a message's text can do to a terminal.

use crate::harness::{Cli, LANEQ};

fn messages_are_peeked_received_and_settled(cli: &Cli) {
    cli.ok("create jobs");
    cli.put("A1 A2 B1 A3");
    assert_eq!(cli.bodies("peek jobs -n 3"), "A1 A2 B1");
    let second = &cli.json("peek jobs")[1]["sequence"];
    assert_eq!(cli.bodies(&format!("peek jobs --group A --after {second}")), "A3");

    let (first, other) = (cli.take("A1"), cli.take("B1"));
    assert_eq!(cli.bodies("receive jobs --wait 10ms"), "");
    cli.ok(&format!("nack jobs {first} --reason 'no such account'"));
    cli.fails(&format!("ack jobs {first} {other}"), 1, "receipt 1 of 2: the lease was nacked");
    cli.fails("ack jobs rubbish", 2, "invalid receipt");
    assert!(cli.ok("peek jobs").contains("  last error   no such account\n"));
    assert_eq!(cli.bodies("receive jobs --ack -n 10"), "A1 A2 A3");
    assert_eq!(cli.bodies("peek jobs"), "");
}

fn acked_messages_are_listed_and_sent_again(cli: &Cli) {
    cli.ok("create jobs --keep-history 1h");
    cli.put("A1 B1 A2");
    cli.ok("receive jobs --ack -n 3");
    assert_eq!(cli.bodies("replay jobs --since 1h"), "A1 B1 A2");
    assert_eq!(cli.bodies("replay jobs --until 2020-01-01T00:00:00Z"), "");
    cli.fails("replay jobs --since 2020-01-01", 2, "a time with its zone");
    assert_eq!(cli.ok("replay jobs --group A --to jobs -y"), "Sent 2 messages to \"jobs\".\n");
    assert_eq!(cli.bodies("peek jobs"), "A1 A2");
}

fn no_text_of_a_user_reaches_the_terminal_raw(cli: &Cli) {
    let text = "x\x1b]0;title\x07\r\nFORGED\u{9b}2J\x7f\u{202e}";
    let (queue, dead) = (format!("'{text}'"), format!("'dead{text}'"));
    let mut shown = cli.ok(&format!("create {dead}"));
    let mut run = |line: String| {
        let ran = cli.run(&line);
        shown += &(ran.out + &ran.err);
    };
    run(format!("create {queue} --hold-after 1 --dead-letter-queue {dead}"));
    run(format!("send {queue} {queue} --group {queue} --dedup-id {queue} --tenant {queue}"));
    run(format!("send {queue} second --group {queue} --tenant {queue}"));
    for repair in [format!("dead-letter {queue} --group {queue} -y"), format!("purge {queue}")] {
        let receipt = cli.json(&format!("receive {queue}"))[0]["receipt"].clone();
        run(format!("nack {queue} {receipt} --reason {queue}"));
        run(repair);
    }
    for format in ["", "--json"] {
        for line in
            ["queues".into(), "doctor".into(), format!("peek {dead}"), format!("peek {queue}2")]
        {
            run(format!("{line} {format}"));
        }
        for verb in ["stats", "groups", "peek", "tenants"] {
            run(format!("{verb} {queue} {format}"));
        }
        for verb in ["tenant", "status", "cancel", "retry --group"] {
            run(format!("{verb} {queue} {queue} {format}"));
        }
    }
    assert!(shown.matches("FORGED").count() > 30, "{shown}");
    assert!(
        !shown.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'),
        "{shown:?}"
    );
    assert!(!shown.lines().any(|line| line.starts_with("FORGED")), "{shown}");
    assert_eq!(cli.bodies(&format!("peek {dead}")), text);
}

cases! {
    messages_are_peeked_received_and_settled,
    acked_messages_are_listed_and_sent_again,
    no_text_of_a_user_reaches_the_terminal_raw,
}

#[test]
fn a_message_that_could_not_be_printed_is_not_acked() {
    let cli = Cli::directory();
    cli.ok("create jobs");
    cli.put("A1");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let ran =
        cli.command(LANEQ).args(["receive", "jobs", "--ack"]).stdout(writer).output().unwrap();
    assert_eq!((ran.status.code(), &ran.stderr[..]), (Some(1), &b""[..]));
    assert_eq!(cli.bodies("peek jobs"), "A1");
}

#[test]
#[cfg(unix)]
fn an_interrupted_replay_says_where_to_go_on() {
    use std::process::{Command, Stdio};
    let cli = Cli::directory();
    cli.ok("create jobs --keep-history 1h");
    cli.ok("create small --max-backlog-bytes 500 --max-group-bytes 500");
    cli.put("A1 A2 A3");
    cli.ok("receive jobs --ack -n 3");
    let stored_copies = || {
        let files = std::fs::read_dir(cli.path("data")).unwrap();
        let files = files.filter_map(|file| std::fs::read(file.ok()?.path()).ok());
        files.map(|bytes| bytes.windows(2).filter(|pair| pair == b"A2").count()).sum::<usize>()
    };
    let before = stored_copies();
    let mut replay = cli.command(LANEQ);
    let replay =
        replay.args(["replay", "jobs", "--to=small", "-y"]).stderr(Stdio::piped()).spawn().unwrap();
    while stored_copies() == before {}
    Command::new("sh").args(["-c", &format!("kill -INT {}", replay.id())]).status().unwrap();
    let said = String::from_utf8(replay.wait_with_output().unwrap().stderr).unwrap();
    assert!(said.contains("replayed 2 messages"), "{said}");
    let after = said.split_once("--after ").unwrap().1.split_once(':').unwrap().0;
    assert_eq!(cli.bodies(&format!("replay jobs --after {after}")), "A3");
}
