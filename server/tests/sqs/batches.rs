//! What fails a whole batch, and what fails one entry.

use crate::harness::*;

fn call(queue: &Queue, action: &str, entries: &[Value]) -> Reply {
    queue.call(action, json!({ "Entries": entries }))
}

fn code(name: &str) -> String {
    format!("AWS.SimpleQueueService.{name}")
}

/// Each entry's ID, with its code if it failed.
#[track_caller]
fn outcomes(reply: Reply) -> String {
    let reply = reply.ok();
    assert_ne!(reply.get("Failed"), Some(&json!([])));
    let successes = items(&reply["Successful"]).into_iter().map(|one| text(&one["Id"]).to_owned());
    let failures = items(&reply["Failed"]).into_iter().map(|one| {
        assert!(one["SenderFault"] == true && !text(&one["Message"]).is_empty(), "{one}");
        format!("{}:{}", text(&one["Id"]), text(&one["Code"]))
    });
    Vec::from_iter(successes.chain(failures)).join(" ")
}

fn the_number_and_the_ids_of_entries_are_checked_first(t: &Fixture) {
    let queue = t.standard();
    for action in ["SendMessageBatch", "DeleteMessageBatch", "ChangeMessageVisibilityBatch"] {
        let with_ids = |ids: &[&str]| {
            call(&queue, action, &Vec::from_iter(ids.iter().map(|id| json!({ "Id": id }))))
        };
        let eleven = ["a", "A", "_-9", "d", "e", "f", "g", "h", "i", &"j".repeat(80), "k"];
        assert_eq!(items(&with_ids(&eleven[..10]).ok()["Failed"]).len(), 10);
        with_ids(&eleven).refused(&code("TooManyEntriesInBatchRequest"), "You have sent 11");
        with_ids(&[]).refused(&code("EmptyBatchRequest"), "at least one");
        with_ids(&["a", "b", "a"]).refused(&code("BatchEntryIdsNotDistinct"), "Id a repeated");
        for bad in ["", "a.b", "é", &"j".repeat(81)] {
            with_ids(&["a", bad]).refused(&code("InvalidBatchEntryId"), "batch entry id");
        }
    }
}

fn a_batch_has_one_mebibyte_at_most(t: &Fixture) {
    let queue = t.standard();
    let half = |id, more: usize| json!({ "Id": id, "MessageBody": "a".repeat(524_288 + more) });
    call(&queue, "SendMessageBatch", &[half("a", 0), half("b", 1)])
        .refused(&code("BatchRequestTooLong"), "1048577");
    assert_eq!(outcomes(call(&queue, "SendMessageBatch", &[half("a", 0), half("b", 0)])), "a b");
    assert_eq!(queue.counts(), [2, 0, 0]);
}

fn a_fifo_entry_without_a_group_or_an_id_fails_the_whole_call(t: &Fixture) {
    let queue = t.fifo();
    for (name, words) in
        [("MessageGroupId", "MessageGroupId"), ("MessageDeduplicationId", "ContentBased")]
    {
        let mut lacking = entry("A2");
        lacking.as_object_mut().unwrap().remove(name);
        call(&queue, "SendMessageBatch", &[entry("A1"), lacking]).refused(INVALID, words);
    }
    assert_eq!(queue.counts(), [0, 0, 0]);
}

fn a_bad_message_fails_alone(t: &Fixture) {
    let queue = t.create("jobs.fifo", json!({ "MaximumMessageSize": "1024" }));
    let mut entries = ["A1", "A2", "A3", "A4", "A5", "A6"].map(entry);
    entries[0]["MessageBody"] = json!("");
    entries[2]["MessageBody"] = json!("\0");
    entries[3]["MessageBody"] = json!("a".repeat(1025));
    entries[4]["DelaySeconds"] = json!(5);
    assert_eq!(
        outcomes(call(&queue, "SendMessageBatch", &entries)),
        format!("A2 A6 A1:EmptyValue A3:InvalidMessageContents A4:{INVALID} A5:{INVALID}")
    );
    assert_eq!(queue.offers(), "A2 A6");
}

fn each_entry_gets_its_own_reply_and_equal_ids_the_firsts_identity(t: &Fixture) {
    let queue = t.fifo();
    let mut entries = ["A0", "A1", "A2", "A3"].map(entry);
    entries[0]["MessageBody"] = json!("");
    entries[2]["MessageAttributes"] = json!({ "a": { "DataType": "String", "StringValue": "b" } });
    entries[3]["MessageDeduplicationId"] = json!("A1");
    let sent = call(&queue, "SendMessageBatch", &entries).ok()["Successful"].take();
    let received = queue.consume();
    assert_eq!(bodies(&received), "A1 A2");
    for (sent, message) in items(&sent).iter().zip([0, 1, 0].map(|index| &received[index])) {
        assert_eq!(sent["MessageId"], message["MessageId"]);
        assert_eq!(sent["SequenceNumber"], message["Attributes"]["SequenceNumber"]);
        assert_eq!(sent["MD5OfMessageAttributes"], message["MD5OfMessageAttributes"]);
        assert_eq!(sent["MD5OfMessageBody"] == message["MD5OfBody"], sent["Id"] != "A3");
    }
}

fn a_bad_or_expired_handle_fails_alone(t: &Fixture) {
    let queue = t.fifo();
    queue.put("A1 B1 C1 D1");
    let [a, b, c, d] = queue.take("A1 B1 C1 D1").map(|mut message| message["ReceiptHandle"].take());
    let hide = |id, handle: &Value, seconds: i64| json!({ "Id": id, "ReceiptHandle": handle, "VisibilityTimeout": seconds });
    let entries = [hide("a", &a, 0), hide("b", &b, 60), hide("c", &c, -1), hide("d", &d, 60)];
    let changed = call(&queue, "ChangeMessageVisibilityBatch", &entries);
    assert_eq!(outcomes(changed), format!("a b d c:{INVALID}"));
    assert_eq!(queue.counts(), [1, 3, 0]);

    t.advance(30);
    let late = call(&queue, "ChangeMessageVisibilityBatch", &[hide("c", &c, 5)]);
    assert_eq!(outcomes(late), "c:ReceiptHandleIsInvalid");
    let entries = [("b", b), ("c", c), ("x", json!("x")), ("d", d)];
    let entries = entries.map(|(id, handle)| json!({ "Id": id, "ReceiptHandle": handle }));
    assert_eq!(
        outcomes(call(&queue, "DeleteMessageBatch", &entries)),
        "b d c:ReceiptHandleIsInvalid x:ReceiptHandleIsInvalid"
    );
    assert_eq!(queue.offers(), "A1 C1");
}

cases! {
    the_number_and_the_ids_of_entries_are_checked_first,
    a_batch_has_one_mebibyte_at_most,
    a_fifo_entry_without_a_group_or_an_id_fails_the_whole_call,
    a_bad_message_fails_alone,
    each_entry_gets_its_own_reply_and_equal_ids_the_firsts_identity,
    a_bad_or_expired_handle_fails_alone,
}
