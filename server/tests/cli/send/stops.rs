//! A send that cannot finish says how to go on, and that neither repeats nor reorders a row.

use std::sync::{Arc, Mutex};

use laneq::{Queue, QueueConfig};
use serde_json::json;

use super::rig::{Reply, Rig, now};

/// Rows with no IDs. Each has its line as its body, and half are in one group.
fn rows(count: u64) -> String {
    let mut random = fastrand::Rng::with_seed(count);
    let row = |line| format!("{},{line}\n", random.choice(['a', 'a', 'b', 'c']).unwrap());
    String::from_iter(["group,n\n".into()].into_iter().chain((2..count + 2).map(row)))
}

/// Consumes all that is there, as rows again.
fn drain(queue: &Queue) -> Vec<String> {
    let deliveries = std::iter::from_fn(|| now(queue.try_receive()).unwrap());
    Vec::from_iter(deliveries.map(|delivery| {
        let body = str::from_utf8(delivery.body()).unwrap();
        let row = format!("{},{body}", delivery.group());
        now(delivery.ack()).unwrap();
        row
    }))
}

#[track_caller]
fn assert_each_once_in_order(mut received: Vec<String>, content: &str) {
    let mut expected = Vec::from_iter(content.lines().skip(1));
    expected.sort_by_key(|row| row.as_bytes()[0]);
    received.sort_by_key(|row| row.as_bytes()[0]);
    assert_eq!(received, expected);
}

#[test]
fn a_full_group_leaves_the_lines_that_it_refused() {
    let rig = Rig::new(QueueConfig::fifo().max_group_bytes(300));
    let content = "group,n\na,2\na,3\nb,\"4\n5\"\na,6\nb,7\nc,8\n";
    let run = rig.send_file("a.csv", content, "--body-column n --wait 50ms").ends(5);
    let run = run.says("Sent 3 of 6 rows").says("line 3 was refused").says("is full");
    run.says("Lines 3,6-7 were not sent").says("again with --lines 3,6-7\n");
    assert_eq!(rig.messages(), ["a - 2", "b - 4\n5", "c - 8"]);
}

#[test]
fn going_on_with_the_lines_given_sends_each_row_once_and_in_order() {
    let rig = Rig::new(QueueConfig::fifo().max_backlog_bytes(150_000).max_group_bytes(60_000));
    let content = rows(2500);
    rig.write("a.csv", &content);
    let (mut received, mut lines, mut stops) = (Vec::new(), Some("1-".to_owned()), 0);
    while let Some(left) = lines {
        let run =
            rig.send(&format!("--file a.csv --body-column n --wait 0s --json --lines {left}"));
        let (summary, taken) = (run.json(), drain(&rig.queue));
        assert_eq!(summary["sent"], taken.len());
        assert!(!taken.is_empty());
        received.extend(taken);
        lines = summary["stopped"]["remaining_lines"].as_str().map(String::from);
        run.ends(if lines.is_some() { 5 } else { 0 });
        stops += u32::from(lines.is_some());
    }
    assert!(stops >= 4);
    assert_each_once_in_order(received, &content);
}

#[test]
fn it_waits_for_a_consumer_to_make_room() {
    let rig = Rig::new(QueueConfig::fifo().max_group_bytes(30_000));
    let received = Arc::new(Mutex::new(Vec::new()));
    let (queue, consumed) = (rig.queue.clone(), received.clone());
    rig.after_each_send(move |call| {
        if call % 2 == 0 {
            consumed.lock().unwrap().extend(drain(&queue));
        }
        Reply::Arrives
    });
    let content = rows(1500);
    rig.send_file("a.csv", &content, "--body-column n").ends(0).says("Sent 1500 of 1500");
    let received = [received.lock().unwrap().clone(), drain(&rig.queue)].concat();
    assert_each_once_in_order(received, &content);
}

#[test]
fn a_lost_reply_leaves_its_lines_in_doubt_and_they_are_not_sent_again() {
    let (rig, content) = (Rig::fifo(), rows(2500));
    rig.after_each_send(|call| if call == 2 { Reply::IsLost } else { Reply::Arrives });
    let run = rig.send_file("a.csv", &content, "--body-column n").ends(1);
    let run = run.says("Sent 1000 of").says("Lines 1002-2001 may or may not have been sent");
    run.says("again with --lines 1002-2501\n").says("If all, give --lines 2002-2501\n");
    rig.send("--file a.csv --body-column n --lines 2002-2501").ends(0);
    assert_each_once_in_order(drain(&rig.queue), &content);
}

#[test]
fn with_ids_the_lines_in_doubt_are_safe_to_repeat() {
    let (rig, content) = (Rig::fifo(), rows(1200));
    rig.after_each_send(|call| if call == 1 { Reply::IsLost } else { Reply::Arrives });
    let flags = "--format csv --body-column n --dedup-id-column n";
    let run = rig.send_piped(&content, &format!("--file - {flags} --json")).ends(1);
    let stopped = &run.json()["stopped"];
    let found = ["uncertain_lines", "unsent_lines", "remaining_lines", "safe_to_repeat"];
    assert_eq!(
        json!(found.map(|key| &stopped[key])),
        json!(["2-1001", "1002-1201", "2-1201", true])
    );

    let saved = stopped["saved_input"].as_str().unwrap();
    let run = rig.send(&format!("--file {saved} {flags} --lines 2-1201")).ends(0);
    run.says("Sent 200 of 1200 rows: 1000 duplicates");
    assert_each_once_in_order(drain(&rig.queue), &content);
}

#[test]
fn a_row_that_is_overtaken_because_a_limit_changed_is_named() {
    let rig = Rig::fifo();
    let queue = rig.queue.clone();
    rig.after_each_send(move |_| {
        now(queue.reconfigure(QueueConfig::fifo().max_body_bytes(4))).unwrap();
        Reply::Arrives
    });
    let content = rows(1000) + "a,too long\na,fits\n";
    let run = rig.send_file("a.csv", content, "--body-column n").ends(2);
    run.says("Line 1002 was refused, but later rows").says("--lines 1002\n");
}

#[test]
fn a_file_that_is_cut_short_while_it_is_sent_stops_the_send() {
    let rig = Rig::fifo();
    let row = format!("a,{}\n", "x".repeat(200));
    let path = rig.write("a.csv", format!("group,n\n{}", row.repeat(1900)));
    rig.after_each_send(move |_| {
        std::fs::write(&path, "").unwrap();
        Reply::Arrives
    });
    rig.send("--file a.csv").ends(1).says("not as it was checked").says("--lines 1002-1901\n");
    assert_eq!(rig.messages().len(), 1000);
}

#[cfg(unix)]
#[test]
fn an_interrupt_says_what_is_left() {
    use std::process::Command;

    use crate::harness::{LANEQ, Ran};

    let rig = Rig::new(QueueConfig::fifo().max_group_bytes(300));
    let kill = format!("read id < {:?}; kill -INT $id", rig.cli.path("pid"));
    rig.after_each_send(move |call| {
        if call == 1 {
            assert!(Command::new("/bin/sh").args(["-c", &kill]).status().unwrap().success());
        }
        Reply::Arrives
    });
    rig.write("a.csv", "group\na\na\nb\n");
    let script = ["-c", r#"echo $$ > pid; exec "$0" send q --file a.csv"#, LANEQ];
    let run = Ran::of(rig.cli.command("/bin/sh").args(script), b"").ends(1);
    run.says("interrupted").says("again with --lines 3\n");
    assert_eq!(rig.messages().len(), 2);
}
