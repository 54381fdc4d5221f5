//! Long polls and their connections.

use std::thread::{scope, sleep};
use std::time::Duration;

use laneq_server::Server;
use serde_json::json;

use crate::client::{Connection, Request};
use crate::servers::{Embedded, Home, wait_until};

#[test]
fn a_poll_whose_client_has_gone_takes_no_message() {
    let poll = Request::receive("q.fifo", 20).bytes();
    let send = json!({ "QueueUrl": "q.fifo", "MessageBody": "A1", "MessageGroupId": "A", "MessageDeduplicationId": "1" });
    for store in ["--memory", ""] {
        let home = Home::new();
        home.write("c.toml", "queues = [{ name = 'q.fifo' }]");
        let server = home.serve(&format!("--config c.toml --log-level debug {store}"));
        let gone = Connection::begin(server.address, &poll);
        home.wait_for_polls(1);
        drop(gone);

        Request::json("SendMessage", send.clone()).to(server.address).ok();
        let message = &Request::receive("q.fifo", 5).to(server.address).json()["Messages"][0];
        assert_eq!(message["Body"], "A1", "{store}");
        assert_eq!(message["Attributes"]["ApproximateReceiveCount"], "1");
    }
}

#[test]
fn requests_sent_ahead_of_a_polls_answer_are_answered_in_turn() {
    let server = Embedded::start(Server::new());
    let large = "x".repeat(40_000);
    let requests =
        [Request::receive("q", 20), Request::send("q", &large), Request::receive("q", 0)];
    let mut connection = Connection::begin(server.address, &requests.map(|r| r.bytes()).concat());
    Request::send("q", "first").to(server.address).ok();
    assert_eq!(connection.reply().unwrap().json()["Messages"][0]["Body"], "first");
    connection.reply().unwrap().ok();
    assert!(connection.reply().unwrap().json()["Messages"][0]["Body"] == large);
}

#[test]
fn a_poll_outlasts_the_request_timeout() {
    let timeout = Duration::from_millis(400);
    let server = Embedded::start(Server::new().request_timeout(timeout));
    let mut poll = Connection::begin(server.address, &Request::receive("q", 20).bytes());
    sleep(3 * timeout);
    Request::send("q", "late").to(server.address).ok();
    assert_eq!(poll.reply().unwrap().json()["Messages"][0]["Body"], "late");
}

#[test]
fn a_poll_follows_the_brokers_clock() {
    let server = Embedded::start(Server::new());
    let (began, address) = (server.clock.now(), server.address);
    scope(|scope| {
        let poll = scope.spawn(|| Request::receive("q", 20).to(address).json());
        wait_until("the poll ends", || {
            server.clock.advance(Duration::from_secs(1));
            poll.is_finished()
        });
        assert_eq!(poll.join().unwrap(), json!({}));
    });
    assert!(server.clock.now() >= began + Duration::from_secs(20));
}
