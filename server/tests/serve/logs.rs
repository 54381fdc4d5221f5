//! What is logged, and what never is.

use laneq_server::Server;
use serde_json::json;

use crate::client::{Connection, Request};
use crate::servers::Home;

const SECRET: &str = "hunter2";
const BODY: &str = "confidential";

#[test]
fn each_level_has_its_own_lines() {
    let home = Home::new();
    for (line, levels) in [
        ("--log-level error", ""),
        ("LANEQ_LOG_LEVEL=WARN", ""),
        ("", "INFO"),
        ("--log-level debug", "DEBUG INFO"),
        ("LANEQ_LOG_LEVEL=debug", "DEBUG INFO"),
    ] {
        let server = home.serve(&format!("--memory {line}"));
        Request::create_queue("q").to(server.address).ok();
        let change = json!({ "QueueUrl": "q", "Attributes": { "DelaySeconds": "1" } });
        Request::json("SetQueueAttributes", change).to(server.address).ok();
        let log = home.log();
        let seen = ["DEBUG", "INFO"].into_iter().filter(|level| log.contains(level));
        assert_eq!(Vec::from_iter(seen).join(" "), levels, "{line}: {log}");
    }
}

/// Every other level logs a part of what `debug` does.
#[test]
fn no_secret_body_or_forged_line_is_logged() {
    let home = Home::new();
    let queues = "[{ name = 'q.fifo', dead-letter-queue = 'd.fifo', max-receive-count = 1 }, { name = 'd.fifo' }]";
    home.write("c.toml", format!("access-keys = ['id:{SECRET}']\nqueues = {queues}"));
    let server = home.serve("--config c.toml --log-level debug");
    let mut private = vec![SECRET.to_owned(), BODY.to_owned()];
    let mut call = |request: Request| {
        let request = request.signed("id", SECRET);
        private.push(request.headers["authorization"].rsplit('=').next().unwrap().to_owned());
        request.to(server.address)
    };

    let text = format!("{BODY}\nERROR forged\u{9B}2J");
    let attributes = json!({ "a": { "DataType": "String", "StringValue": text } });
    let send = json!({ "QueueUrl": "q.fifo", "MessageBody": text, "MessageAttributes": attributes, "MessageGroupId": "g", "MessageDeduplicationId": "1" });
    call(Request::json("SendMessage", send)).ok();
    let peek = |queue| {
        Request::json("ReceiveMessage", json!({ "QueueUrl": queue, "VisibilityTimeout": 0 }))
    };
    let handle = call(peek("q.fifo")).json()["Messages"][0]["ReceiptHandle"].take();
    call(peek("q.fifo")).ok();
    assert_eq!(call(Request::receive("d.fifo", 20)).json()["Messages"][0]["Body"], text);
    for request in [
        Request::json("DeleteMessage", json!({ "QueueUrl": "q.fifo", "ReceiptHandle": handle })),
        Request::json("TagQueue", json!({ "QueueUrl": "q.fifo", "Tags": { "k": text } })),
        Request::json("SendMessage", json!({ "DelaySeconds": text })),
        Request::send("q.fifo", &format!("{text}\0")),
        Request::send(&text, &text),
        Request::query(&[("Action", &text)]),
        Request::get(&format!("/q.fifo?Action=SendMessage&MessageBody={BODY}")),
    ] {
        call(request);
    }
    Request::list_queues().signed(SECRET, "swapped").to(server.address).refusal();
    Connection::begin(server.address, format!("{text}\r\n\r\n").as_bytes()).rest();

    let log = home.log();
    assert!(
        ["dead-letter", "SendMessage", "refused"].iter().all(|line| log.contains(line)),
        "{log}"
    );
    private.push(handle.as_str().unwrap().into());
    for text in private {
        assert!(!log.contains(&text), "{text} is in {log}");
    }
    for line in log.lines() {
        assert!(line.starts_with("20") && !line.contains(char::is_control), "{line:?}");
    }
}

#[test]
fn a_mistake_in_a_key_does_not_print_it() {
    let home = Home::new();
    let refuses = |line: &str| {
        let error = home.refuses(line, "error");
        assert!(!error.contains(SECRET), "{error}");
    };
    refuses(&format!("--access-key {SECRET}"));
    refuses(&format!("--access-key {SECRET}/:id"));
    refuses(&format!("LANEQ_ACCESS_KEYS=id:a,{SECRET}"));
    for text in [
        format!("access-keys = 'id:{SECRET}'"),
        format!("access-keys = [id:{SECRET}]"),
        format!("access-keys = ['id:{SECRET}"),
        format!("access-keys = [{{ id = '{SECRET}' }}]"),
        format!("access-key = ['id:{SECRET}']"),
        format!("[[queues]]\nname = 'q'\naccess-keys = ['id:{SECRET}']"),
    ] {
        home.write("c.toml", text);
        refuses("--config c.toml");
    }
}

#[test]
fn neither_the_help_nor_debug_shows_a_secret() {
    let help = Home::new().command(&format!("LANEQ_ACCESS_KEYS=id:{SECRET} --help")).output();
    let help = String::from_utf8(help.unwrap().stdout).unwrap();
    assert!(help.contains("LANEQ_ACCESS_KEYS") && !help.contains(SECRET), "{help}");
    let debug = format!("{:?}", Server::new().access_key("the-id", SECRET));
    assert!(debug.contains("the-id") && !debug.contains(SECRET), "{debug}");
}
