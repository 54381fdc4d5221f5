//! Health, signals and draining.

use std::time::{Duration, Instant};

use laneq_server::Server;
use serde_json::json;

use crate::client::{Connection, Request};
use crate::servers::{Embedded, Home, Process};

/// A send that the server has begun to read, and the rest of it.
fn half_a_send(server: &Process) -> (Connection, Vec<u8>) {
    let request = Request::send("q", "in progress").header("expect", "100-continue");
    let head = request.bytes().strip_suffix(&request.body[..]).unwrap().to_vec();
    let mut connection = Connection::begin(server.address, &head);
    assert_eq!(connection.reply().unwrap().status, 100);
    (connection, request.body)
}

#[test]
fn a_signal_ends_long_polls_and_lets_requests_finish() {
    for signal in ["TERM", "INT"] {
        let home = Home::new();
        let server = home.serve("--log-level debug");
        Request::create_queue("q").to(server.address).ok();
        let poll = Request::receive("q", 20).bytes();
        let polls = [(); 3].map(|()| Connection::begin(server.address, &poll));
        let silent = Connection::begin(server.address, b"");
        let mut idle = Connection::begin(server.address, &Request::get("/health").bytes());
        idle.reply().unwrap().ok();
        let (mut send, rest) = half_a_send(&server);
        home.wait_for_polls(polls.len());

        server.signal(signal);
        for mut poll in polls {
            assert_eq!(poll.reply().unwrap().json(), json!({}));
            assert_eq!(poll.rest(), b"");
        }
        assert_eq!([silent.rest(), idle.rest()], [b""; 2]);
        send.write(&rest).unwrap();
        send.reply().unwrap().ok();
        server.exits_cleanly();
        assert!(!home.log().contains("did not finish"), "{}", home.log());

        let server = home.serve("");
        let received = Request::receive("q", 0).to(server.address).json();
        assert_eq!(received["Messages"][0]["Body"], "in progress");
    }
}

#[test]
fn a_stalled_client_holds_up_a_shutdown_for_five_seconds() {
    let home = Home::new();
    let server = home.serve("--request-timeout 3600");
    let (_stalled, began) = (half_a_send(&server), Instant::now());
    server.signal("TERM");
    server.exits_cleanly();
    assert!((Duration::from_secs(5)..Duration::from_secs(10)).contains(&began.elapsed()));
    assert!(home.log().contains("did not finish"));
}

#[test]
fn it_stops_cleanly_when_nobody_reads_its_log() {
    let (home, (reader, writer)) = (Home::new(), std::io::pipe().unwrap());
    drop(reader);
    let server = home.launch(home.command("--log-level debug").stderr(writer)).unwrap();
    Request::list_queues().to(server.address).ok();
    server.signal("TERM");
    server.exits_cleanly();
}

#[test]
fn health_fails_once_the_broker_has_stopped() {
    let server = Embedded::start(Server::new());
    let head = Request { method: "HEAD", ..Request::get("/health") }.header("connection", "close");
    let reply = Connection::begin(server.address, &head.bytes()).rest();
    assert!(reply.starts_with(b"HTTP/1.1 200") && reply.ends_with(b"\r\n\r\n"));

    server.runtime.block_on(server.broker.close()).unwrap();
    assert_eq!(Request::get("/health").to(server.address).status, 503);
    assert_eq!(Request::send("q", "x").to(server.address).refusal(), (503, "ServiceUnavailable"));
}

#[test]
fn health_fails_after_a_failed_write_and_a_restart_has_what_was_acknowledged() {
    let home = Home::new();
    let server = home.serve_after("trap '' XFSZ && ulimit -f 8192", "");
    Request::create_queue("q").to(server.address).ok();
    let send = Request::send("q", &"x".repeat(500_000));
    let mut replies = (0..30).map(|_| send.to(server.address)).enumerate();
    let (acknowledged, failure) = replies.find(|(_, reply)| reply.status != 200).unwrap();
    assert_eq!(failure.refusal(), (500, "InternalFailure"));
    assert!(!failure.body.contains("laneq-data") && home.log().contains("laneq-data"));
    assert_eq!(Request::get("/health").to(server.address).status, 503);
    drop(server);

    let server = home.serve("");
    let counts = Request::attributes("q").to(server.address).json();
    let waiting = counts["Attributes"]["ApproximateNumberOfMessages"].as_str().unwrap();
    let in_doubt = waiting.parse::<usize>().unwrap().checked_sub(acknowledged);
    assert!(acknowledged > 0 && matches!(in_doubt, Some(0 | 1)), "{waiting} of {acknowledged}");
}

#[test]
fn an_embedded_server_frees_its_port_and_leaves_the_broker_open() {
    let Embedded { address, broker, running, runtime, .. } = Embedded::start(Server::new());
    Request::send("q", "kept").to(address).ok();
    runtime.block_on(running.shutdown());

    let again = runtime.block_on(Server::new().listen(address).start(broker)).unwrap();
    let mut connection = Connection::open(address).unwrap();
    let received = connection.call(&Request::receive("q", 0)).unwrap().json();
    assert_eq!(received["Messages"][0]["Body"], "kept");
    drop(again);
    assert_eq!(connection.rest(), b"");
}
