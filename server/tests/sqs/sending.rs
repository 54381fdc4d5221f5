//! `SendMessage`: bodies, IDs, delays and retention.

use laneq_server::Server;

use crate::harness::*;

fn send_body(queue: &Queue, body: &str) -> Reply {
    queue.call("SendMessage", json!({ "MessageBody": body }))
}

fn a_message_arrives_with_its_id_and_digest_and_nothing_unasked(t: &Fixture) {
    let queue = t.standard();
    let sent = send_body(&queue, "abc").ok();
    let (id, digest) = (text(&sent["MessageId"]), "900150983cd24fb0d6963f7d28e17f72");
    assert_eq!(sent, json!({ "MessageId": id, "MD5OfMessageBody": digest }));
    assert_eq!(Vec::from_iter(id.split('-').map(str::len)), [8, 4, 4, 4, 12]);

    send_body(&queue, "only one comes by default").ok();
    let received = queue.call("ReceiveMessage", json!({})).ok();
    let handle = &received["Messages"][0]["ReceiptHandle"];
    let message =
        json!({ "MessageId": id, "MD5OfBody": digest, "Body": "abc", "ReceiptHandle": handle });
    assert_eq!(received, json!({ "Messages": [message] }));
}

fn a_body_comes_back_byte_for_byte(t: &Fixture) {
    let queue = t.standard();
    let edges = "\t \u{7F}\u{85}\u{2028}\u{D7FF}\u{E000}\u{FFFD}\u{10000}\u{10FFFF}";
    for body in ["a\r\nb\rc\n<&>\"' 🎉 ]]> &#13; &amp; + %41 \\u0041", " ", "\r", edges] {
        let sent = send_body(&queue, body).ok();
        let [message] = queue.take(body);
        assert_eq!(message["MD5OfBody"], sent["MD5OfMessageBody"]);
    }
}

fn a_body_must_be_there_and_fit_in_xml(t: &Fixture) {
    let queue = t.standard();
    for character in ['\0', '\u{8}', '\u{B}', '\u{C}', '\u{E}', '\u{1F}', '\u{FFFE}', '\u{FFFF}'] {
        let code = format!("#x{:X}", u32::from(character));
        send_body(&queue, &format!("a{character}")).refused("InvalidMessageContents", &code);
    }
    send_body(&queue, "").refused(MISSING, "MessageBody");
    queue.call("SendMessage", json!({})).refused(MISSING, "MessageBody");
    assert_eq!(queue.counts(), [0, 0, 0]);
}

fn the_size_counts_bytes_of_the_body_and_the_users_attributes(t: &Fixture) {
    let queue = t.standard();
    send_body(&queue, &"a".repeat(1_048_577)).refused(INVALID, "must be shorter than 1048576");
    send_body(&queue, &"a".repeat(1_048_576)).ok();
    assert_eq!(queue.offers().len(), 1_048_576);

    queue.set(json!({ "MaximumMessageSize": "1024" })).ok();
    let send = |body: String| {
        let more = json!({
            "MessageBody": body,
            // 1 + 6 + 3 bytes.
            "MessageAttributes": { "k": { "DataType": "Binary", "BinaryValue": "AAH/" } },
            "MessageSystemAttributes": {
                "AWSTraceHeader": { "DataType": "String", "StringValue": "Root=1" },
            },
        });
        queue.send("A1", more)
    };
    send("é".repeat(507)).ok();
    send("é".repeat(507) + "a").refused(INVALID, "must be shorter than 1024");
}

fn a_fifo_message_needs_a_group_and_an_id(t: &Fixture) {
    let queue = t.fifo();
    let send =
        |name: &str, id: &str| queue.call("SendMessage", json!({ "MessageBody": "A1", name: id }));
    send("MessageDeduplicationId", "x").refused(MISSING, "MessageGroupId");
    send("MessageGroupId", "A").refused(INVALID, "ContentBasedDeduplication");

    let punctuation = r##"!"#$%&'()*+,-./:;<=>?@[\]^_`{|}~"##;
    for name in ["MessageGroupId", "MessageDeduplicationId"] {
        for bad in ["", "a b", "é", "\u{7F}", &"a".repeat(129)] {
            queue.send("A1", json!({ name: bad })).refused(INVALID, name);
        }
        for good in [punctuation, &"a".repeat(128)] {
            queue.send(&format!("A{}", good.len()), json!({ name: good })).ok();
            assert_eq!(queue.consume()[0]["Attributes"][name], good);
        }
    }
}

fn on_a_standard_queue_a_group_is_only_a_label(t: &Fixture) {
    let queue = t.standard();
    queue.put("A1 A1");
    let ([first], [_not_blocked]) = (queue.take("A1"), queue.take("A1"));
    assert_eq!(first["Attributes"]["MessageGroupId"], "A");
    queue.send("A1", json!({ "MessageGroupId": "a b" })).refused(INVALID, "MessageGroupId");
    queue.send("A1", json!({ "MessageDeduplicationId": "x" })).refused(INVALID, "queue type");
}

fn on_a_standard_queue_a_messages_delay_replaces_the_queues(t: &Fixture) {
    let queue = t.create("jobs", json!({ "DelaySeconds": "10" }));
    queue.put("A1");
    queue.send("B1", json!({ "DelaySeconds": 0 })).ok();
    queue.send("C1", json!({ "DelaySeconds": 900 })).ok();
    for bad in [-1, 901] {
        queue.send("D1", json!({ "DelaySeconds": bad })).refused(INVALID, "DelaySeconds");
    }
    assert_eq!(queue.counts(), [1, 0, 2]);
    for (seconds, due) in [(9, "B1"), (1, "A1"), (889, ""), (1, "C1")] {
        t.advance(seconds);
        assert_eq!(bodies(&queue.consume()), due);
    }
}

fn a_fifo_queue_has_only_its_own_delay(t: &Fixture) {
    let queue = t.create("jobs.fifo", json!({ "DelaySeconds": "10" }));
    queue
        .send("A1", json!({ "DelaySeconds": 1 }))
        .refused(INVALID, "not valid for this queue type");
    queue.send("A1", json!({ "DelaySeconds": 0 })).ok();
    t.advance(9);
    assert_eq!(queue.offers(), "");
    t.advance(1);
    assert_eq!(queue.offers(), "A1");
}

fn a_new_delay_reaches_waiting_messages_only_on_a_fifo_queue(t: &Fixture) {
    for (name, offered) in [("jobs.fifo", "A1"), ("jobs", "")] {
        let queue = t.create(name, json!({ "DelaySeconds": "10" }));
        queue.put("A1");
        queue.set(json!({ "DelaySeconds": "0" })).ok();
        assert_eq!(queue.offers(), offered);
    }
}

fn retention_removes_stored_messages_even_in_flight(t: &Fixture) {
    for queue in [t.standard(), t.fifo()] {
        queue.put("A1 B1");
        queue.set(json!({ "MessageRetentionPeriod": "60", "VisibilityTimeout": "100" })).ok();
        let [in_flight] = queue.take("A1");
        t.advance(59);
        assert_eq!(queue.counts(), [1, 1, 0]);
        t.advance(1);
        assert_eq!(queue.counts(), [0, 0, 0]);
        queue.delete(&in_flight).ok();
    }
}

fn a_full_queue_refuses_and_remembers_no_id(t: &Fixture) {
    t.restart_as(Server::new().max_backlog_bytes(1024));
    let queue = t.fifo();
    queue.put("A1 B1 C1 D1");
    queue.send("F1", json!({})).refused("OverLimit", "--max-backlog-bytes");
    let batch = queue.call("SendMessageBatch", json!({ "Entries": [entry("F1")] })).ok();
    assert_eq!(batch["Failed"][0]["Code"], "OverLimit");
    assert_eq!(batch["Failed"][0]["SenderFault"], false);
    queue.consume();
    queue.put("F1");
    assert_eq!(queue.offers(), "F1");
}

cases! {
    a_message_arrives_with_its_id_and_digest_and_nothing_unasked,
    a_body_comes_back_byte_for_byte,
    a_body_must_be_there_and_fit_in_xml,
    the_size_counts_bytes_of_the_body_and_the_users_attributes,
    a_fifo_message_needs_a_group_and_an_id,
    on_a_standard_queue_a_group_is_only_a_label,
    on_a_standard_queue_a_messages_delay_replaces_the_queues,
    a_fifo_queue_has_only_its_own_delay,
    a_new_delay_reaches_waiting_messages_only_on_a_fifo_queue,
    retention_removes_stored_messages_even_in_flight,
    a_full_queue_refuses_and_remembers_no_id,
}
