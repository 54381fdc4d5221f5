//! A wall clock that is set while the server runs, or is wrong when it starts.

use std::fs;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::json;

use super::{depth, stop};
use crate::client::Request;
use crate::servers::{Home, Process};

/// `offset` is from the true time, such as `+5d`.
fn set_clock(home: &Home, offset: &str) {
    home.write("time.new", offset);
    fs::rename(home.path("time.new"), home.path("time")).unwrap();
}

fn serve(home: &Home) -> Process {
    let mut command = home.command("");
    command.env("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1");
    command.env("FAKETIME_TIMESTAMP_FILE", home.path("time"));
    command.envs([("FAKETIME_NO_CACHE", "1"), ("FAKETIME_DONT_FAKE_MONOTONIC", "1")]);
    home.launch(&mut command).unwrap()
}

/// By how many whole days the time of a new message is ahead of the true time.
fn days_ahead(server: &Process) -> i64 {
    Request::create_queue("probe").to(server.address).ok();
    Request::send("probe", "now").to(server.address).ok();
    let reply = Request::receive("probe", 0).to(server.address).json();
    let shown = reply["Messages"][0]["Attributes"]["SentTimestamp"].as_str().unwrap();
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64();
    ((shown.parse::<f64>().unwrap() / 1000.0 - now) / 86_400.0).round() as i64
}

#[test]
#[ignore = "needs libfaketime"]
fn a_step_while_it_runs_ends_nothing_then_or_after_a_restart() {
    for (days, is_killed) in [(5, false), (5, true), (-5, false)] {
        let home = Home::new();
        set_clock(&home, "+0d");
        let server = serve(&home);
        Request::create_queue("q").to(server.address).ok();
        Request::send("q", "in flight").to(server.address).ok();
        let receive = json!({ "QueueUrl": "q", "VisibilityTimeout": 3600 });
        let leased = Request::json("ReceiveMessage", receive).to(server.address).json();

        set_clock(&home, &format!("{days:+}d"));
        (0..3).for_each(|_| _ = Request::send("q", "waiting").to(server.address).ok());
        assert_eq!((depth(&server), days_ahead(&server)), (3, days));
        if is_killed {
            drop(server)
        } else {
            stop(server)
        }

        let server = serve(&home);
        assert_eq!((depth(&server), days_ahead(&server)), (3, days));
        let handle = &leased["Messages"][0]["ReceiptHandle"];
        let extend = json!({ "QueueUrl": "q", "ReceiptHandle": handle, "VisibilityTimeout": 60 });
        Request::json("ChangeMessageVisibility", extend).to(server.address).ok();
    }
}

#[test]
#[ignore = "needs libfaketime"]
fn one_start_a_year_ahead_destroys_nothing_and_leaves_no_wrong_time() {
    let home = Home::new();
    for (run, days) in (1..).zip([0, 365, 0]) {
        set_clock(&home, &format!("{days:+}d"));
        let server = serve(&home);
        Request::create_queue("q").to(server.address).ok();
        Request::send("q", "kept").to(server.address).ok();
        assert_eq!((depth(&server), days_ahead(&server)), (run, days));
        stop(server);
    }
}

/// Otherwise an open after a power cut would take the step for downtime.
#[test]
#[ignore = "needs libfaketime"]
fn an_idle_store_saves_a_step_that_it_has_seen() {
    let home = Home::new();
    set_clock(&home, "+0d");
    let server = serve(&home);
    let manifest = || fs::read(home.path("laneq-data/manifest")).unwrap();
    Request::create_queue("q").to(server.address).ok();
    // The last commit is confirmed within a second, which writes the manifest too.
    std::thread::sleep(std::time::Duration::from_millis(1500));
    let before = manifest();
    set_clock(&home, "+5d");
    // A report reads the wall clock, and writes nothing.
    let report = || Request::get("/metrics").to(server.address).ok().contains("laneq_");
    assert!((0..1000).any(|_| report() && manifest() != before));
    stop(server);
}
