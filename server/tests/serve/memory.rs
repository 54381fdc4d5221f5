//! The binary under a cap on its memory, which ends it at an allocation beyond that.
//!
//! `--nocapture` shows each peak.

use std::sync::Barrier;
use std::thread::scope;

use serde_json::{Value, json};

use crate::admin::call;
use crate::client::{Connection, Reply, Request};
use crate::servers::{Home, Process};

const MIB: usize = 1 << 20;
const CLIENTS: usize = 150;

/// The cap counts stacks too, so the number of threads must not depend on the machine.
fn cap(mebibytes: usize) -> String {
    format!("ulimit -d {} && export TOKIO_WORKER_THREADS=2", mebibytes << 10)
}

/// A server that has ten messages of 1 MiB on disk, in `q` and in its history.
fn with_large_messages(home: &Home, character: &str) -> Process {
    let server = home.serve("");
    let queue =
        json!({ "queue": "q", "kind": "standard", "settings": { "keep_history_seconds": 600 } });
    call("create", queue).to(server.address).ok();
    let send = Request::send("q", &character.repeat(MIB));
    (0..20).for_each(|_| _ = send.to(server.address).ok());
    let mut taken = call("receive", json!({ "queue": "q", "limit": 10 })).to(server.address).json();
    let messages = taken["messages"].as_array_mut().unwrap().iter_mut();
    let receipts = Value::from_iter(messages.map(|message| message["receipt"].take()));
    assert_eq!(receipts.as_array().unwrap().len(), 10);
    call("ack", json!({ "queue": "q", "receipts": receipts })).to(server.address).ok();
    drop(server);
    home.serve_after(&cap(1000), "--request-timeout 600")
}

/// No client reads before all have asked, so the replies are in the server's memory together.
fn all_at_once(server: &Process, request: &Request, is_served: impl Fn(Reply) -> bool + Sync) {
    let asked = Barrier::new(CLIENTS);
    scope(|scope| {
        for _ in 0..CLIENTS {
            scope.spawn(|| {
                let mut connection = Connection::begin(server.address, &request.bytes());
                // A client waits while all the others are served.
                connection
                    .0
                    .get_ref()
                    .set_read_timeout(Some(20 * crate::client::WAIT_TIMEOUT))
                    .unwrap();
                asked.wait();
                // A long poll can run out while the others have the messages.
                let later = (0..5).map(|_| request.to(server.address));
                assert!(connection.reply().into_iter().chain(later).any(&is_served));
            });
        }
    });
}

#[track_caller]
fn assert_peak_below(mebibytes: u64, server: &Process, case: &str) {
    let peak = server.peak_mebibytes();
    println!("{case}: {peak} MiB");
    assert!(peak < mebibytes, "{case}: {peak} MiB");
}

fn each_gets_messages(case: &str, character: &str, request: Request) {
    let home = Home::new();
    let server = with_large_messages(&home, character);
    all_at_once(&server, &request, |reply| reply.ok().len() > MIB);
    assert_peak_below(256, &server, case);
}

/// With no visibility timeout, every receive finds all ten again.
#[test]
fn receives_of_large_messages_wait_for_room() {
    let input = json!({ "QueueUrl": "q", "MaxNumberOfMessages": 10, "VisibilityTimeout": 0, "WaitTimeSeconds": 20 });
    each_gets_messages("JSON receives", "x", Request::json("ReceiveMessage", input));
}

#[test]
fn so_do_those_that_grow_sixfold_as_xml() {
    let form = "Action=ReceiveMessage&QueueUrl=q&MaxNumberOfMessages=10&VisibilityTimeout=0&WaitTimeSeconds=20";
    each_gets_messages("Query receives", "\"", Request::post(form));
}

#[test]
fn so_do_the_admin_routers_receives() {
    let input =
        json!({ "queue": "q", "limit": 100, "visibility_timeout_seconds": 0, "wait_seconds": 20 });
    each_gets_messages("admin receives", "x", call("receive", input));
}

#[test]
fn so_do_its_peeks() {
    each_gets_messages("peeks", "x", call("peek", json!({ "queue": "q", "limit": 100 })));
}

#[test]
fn so_do_its_pages_of_history() {
    each_gets_messages("histories", "x", call("history", json!({ "queue": "q" })));
}

#[test]
fn idle_long_polls_leave_room_for_a_full_batch() {
    let home = Home::new();
    let server = home.serve_after(&cap(1000), "--memory --log-level debug");
    for name in ["idle", "q"] {
        Request::create_queue(name).to(server.address).ok();
    }
    let receive = |queue| {
        let input = json!({ "QueueUrl": queue, "MaxNumberOfMessages": 10, "WaitTimeSeconds": 20 });
        Request::json("ReceiveMessage", input)
    };
    let poll = || Connection::begin(server.address, &receive("idle").bytes());
    let _polls = Vec::from_iter((0..CLIENTS).map(|_| poll()));
    home.wait_for_polls(CLIENTS);
    (0..10).for_each(|_| _ = Request::send("q", &"x".repeat(MIB)).to(server.address).ok());
    assert_eq!(receive("q").to(server.address).json()["Messages"].as_array().unwrap().len(), 10);
}

#[test]
fn an_admin_request_with_too_much_in_it_is_refused_before_it_is_decoded() {
    let home = Home::new();
    let server = home.serve_after(&cap(100), "--memory");
    let list =
        |entry: &str, count: usize| format!("[{}{entry}]", format!("{entry},").repeat(count - 1));
    let attributes =
        format!(r#"[{{"attributes":{{"a":{}}}}}]"#, list(&list(r#"{"":0}"#, 1000), 1000));
    for (operation, field, value, cause) in [
        ("send", "messages", list("{}", 2_600_000), "a list of over 10000 entries"),
        ("ack", "receipts", list(r#""""#, 2_600_000), "a list of over 10000 entries"),
        ("send", "messages", attributes, "150000 values"),
    ] {
        let request = call(operation, json!({})).body(format!(r#"{{"{field}":{value}}}"#));
        let reply = request.to(server.address);
        assert!(reply.status == 400 && reply.body.contains(cause), "{reply:?}");
    }
    assert_peak_below(64, &server, "refused admin requests");
}

#[test]
fn the_largest_admin_send_fits() {
    let home = Home::new();
    let server = home.serve_after(&cap(200), "--memory");
    call("create", json!({ "queue": "q" })).to(server.address).ok();
    let attributes = serde_json::Map::from_iter((0..10).map(|n| (format!("a{n}"), json!(n))));
    let message = json!({ "body": "b".repeat(600), "group": "g", "attributes": attributes });
    let send = call("send", json!({ "queue": "q", "messages": vec![message; 10_000] }));
    assert_eq!(send.to(server.address).ok().matches("sequence").count(), 10_000);
    assert_peak_below(128, &server, "the largest admin send");
}

#[test]
fn a_file_that_is_too_large_or_endless_is_refused() {
    let home = Home::new();
    home.write("cert.pem", include_bytes!("tls/cert.pem"));
    std::fs::File::create(home.path("huge")).unwrap().set_len(1 << 32).unwrap();
    // Each is refused before it would connect.
    let (server, database) = ("https://127.0.0.1:1", "postgres://u@127.0.0.1:1/d");
    for file in ["huge", "/dev/zero", "/dev/urandom"] {
        for line in [
            format!("laneq serve --config {file}"),
            format!("laneq serve --tls-cert {file} --tls-key cert.pem"),
            format!("laneq serve --tls-cert cert.pem --tls-key {file}"),
            format!("laneq serve --listen 127.0.0.1:0 --postgres {database}?sslrootcert={file}"),
            format!("laneq queues --server {server} --ca-cert {file}"),
            format!("SSL_CERT_FILE={file} laneq queues --server {server}"),
            format!("SSL_CERT_FILE={file} laneq queues --postgres {database}?sslmode=verify-full"),
        ] {
            let error = home.error_of(&format!("{} && {line}", cap(64)));
            assert!(error.contains(file) && error.contains("1048576 bytes"), "{line}: {error}");
        }
    }
}

#[test]
fn the_densest_config_file_is_read_within_a_cap() {
    let home = Home::new();
    home.write("c.toml", format!("allow-hosts = [{}]", "{a=0},".repeat(MIB / 6 - 3)));
    let error = home.error_of(&format!("{} && laneq serve --config c.toml", cap(400)));
    assert!(error.contains("line 1: expected a string"), "{error}");
}
