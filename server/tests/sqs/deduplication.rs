//! The five-minute window of a FIFO queue.

use crate::harness::*;

const SHA_256_OF_ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

fn by_content<'a>(t: &'a Fixture, scope: &str) -> Queue<'a> {
    let attributes = json!({ "ContentBasedDeduplication": "true", "DeduplicationScope": scope });
    t.create(&format!("{scope}.fifo"), attributes)
}

fn send_abc(queue: &Queue, group: &str) -> Value {
    queue.call("SendMessage", json!({ "MessageBody": "abc", "MessageGroupId": group })).ok()
}

fn an_id_outlives_its_message_for_five_minutes_from_the_first_send(t: &Fixture) {
    let queue = t.fifo();
    queue.put("A1");
    queue.consume();
    for (seconds, offered) in [(299, ""), (2, "A1")] {
        t.advance(seconds);
        queue.put("A1");
        assert_eq!(queue.offers(), offered);
    }
}

fn a_duplicate_gets_the_first_identity_and_its_own_digests(t: &Fixture) {
    let queue = t.fifo();
    let first = queue.send("A1", json!({})).ok();
    let changed = json!({
        "MessageBody": "abc",
        "MessageAttributes": { "a": { "DataType": "String", "StringValue": "b" } },
    });
    let expected = json!({
        "MessageId": first["MessageId"],
        "SequenceNumber": first["SequenceNumber"],
        "MD5OfMessageBody": "900150983cd24fb0d6963f7d28e17f72",
        "MD5OfMessageAttributes": "bef8bf215374a0a228d67533b1a488be",
    });
    assert_eq!(queue.send("A1", changed).ok(), expected);
    assert_eq!(queue.offers(), "A1");
}

fn a_content_id_is_the_sha_256_of_the_body_alone(t: &Fixture) {
    let queue = by_content(t, "queue");
    let first = send_abc(&queue, "A");
    let with_attribute = json!({
        "MessageBody": "abc",
        "MessageGroupId": "A",
        "MessageAttributes": { "a": { "DataType": "String", "StringValue": "b" } },
    });
    assert_eq!(queue.call("SendMessage", with_attribute).ok()["MessageId"], first["MessageId"]);
    let spelt_out = queue.send("A2", json!({ "MessageDeduplicationId": SHA_256_OF_ABC })).ok();
    assert_eq!(spelt_out["MessageId"], first["MessageId"]);
    queue.send("A3", json!({ "MessageBody": "abc" })).ok();
    let ids = queue.take("abc abc").map(|mut m| m["Attributes"]["MessageDeduplicationId"].take());
    assert_eq!(ids, [SHA_256_OF_ABC, "A3"]);
}

fn the_scope_decides_whether_groups_share_their_ids(t: &Fixture) {
    for (scope, offered) in [("queue", "abc"), ("messageGroup", "abc abc")] {
        let queue = by_content(t, scope);
        ["A", "B", "A"].into_iter().for_each(|group| _ = send_abc(&queue, group));
        assert_eq!(queue.offers(), offered);
    }
}

fn a_change_of_scope_keeps_the_ids(t: &Fixture) {
    let queue = by_content(t, "queue");
    let first = send_abc(&queue, "A");
    queue.set(json!({ "DeduplicationScope": "messageGroup" })).ok();
    assert_eq!(send_abc(&queue, "A")["MessageId"], first["MessageId"]);
}

fn a_purge_forgets_the_ids(t: &Fixture) {
    let queue = t.fifo();
    queue.put("A1");
    queue.call("PurgeQueue", json!({})).ok();
    queue.put("A1");
    assert_eq!(queue.offers(), "A1");
}

fn of_equal_sends_at_the_same_time_one_is_kept(t: &Fixture) {
    let queue = t.fifo();
    let calls = [(); 8].map(|()| queue.begin("SendMessage", entry("A1")));
    let ids = calls.map(|call| call.finish().ok()["MessageId"].take());
    let kept = queue.consume();
    assert_eq!(bodies(&kept), "A1");
    assert_eq!(ids, [text(&kept[0]["MessageId"]); 8]);
}

cases! {
    an_id_outlives_its_message_for_five_minutes_from_the_first_send,
    a_duplicate_gets_the_first_identity_and_its_own_digests,
    a_content_id_is_the_sha_256_of_the_body_alone,
    the_scope_decides_whether_groups_share_their_ids,
    a_change_of_scope_keeps_the_ids,
    a_purge_forgets_the_ids,
    of_equal_sends_at_the_same_time_one_is_kept,
}
