//! What outlasts a restart. Move tasks and cooldowns have their cases in their own files.

use crate::harness::*;

fn queues_keep_their_attributes_tags_and_policies(t: &Fixture) {
    let (queue, dead) = t.with_dead_letters(".fifo", 3);
    t.advance(5);
    let attributes = json!({
        "VisibilityTimeout": "1",
        "DelaySeconds": "2",
        "ReceiveMessageWaitTimeSeconds": "3",
        "MessageRetentionPeriod": "400",
        "MaximumMessageSize": "5000",
        "KmsMasterKeyId": "k",
        "KmsDataKeyReusePeriodSeconds": "600",
        "ContentBasedDeduplication": "true",
        "DeduplicationScope": "messageGroup",
        "FifoThroughputLimit": "perMessageGroupId",
        "RedriveAllowPolicy": r#"{"redrivePermission":"denyAll"}"#,
        "Policy": r#"{"Version":"2012-10-17"}"#,
    });
    queue.set(attributes).ok();
    queue.call("TagQueue", json!({ "Tags": { "team": "é", "empty": "" } })).ok();
    t.standard().call("DeleteQueue", json!({})).ok();
    let state = || [queue.attributes(), queue.tags(), dead.attributes()];
    let before = state();
    t.advance(5);
    t.restart();
    assert_eq!(state(), before);
    assert_eq!(items(&t.call("ListQueues", json!({})).ok()["QueueUrls"]).len(), 2);
}

fn a_message_keeps_all_that_a_receiver_sees(t: &Fixture) {
    for queue in [t.standard(), t.fifo()] {
        let more = json!({
            "MessageAttributes": {
                "a": { "DataType": "Number.float", "StringValue": "0.1" },
                "b": { "DataType": "Binary", "BinaryValue": "AAH/" },
            },
            "MessageSystemAttributes": {
                "AWSTraceHeader": { "DataType": "String", "StringValue": "Root=1" },
            },
        });
        queue.send("A1", more).ok();
        let [mut expected] = queue.take("A1");
        t.restart();
        t.advance(30);
        let [message] = queue.take("A1");
        expected["ReceiptHandle"] = message["ReceiptHandle"].clone();
        expected["Attributes"]["ApproximateReceiveCount"] = json!("2");
        assert_eq!(message, expected);
    }
}

fn leases_keep_their_deadlines_and_their_handles(t: &Fixture) {
    for queue in [t.standard(), t.fifo()] {
        queue.put("A1 B1 C1 D1");
        let [a, b, c, _] = queue.take("A1 B1 C1 D1");
        queue.hide(&c, 40).ok();
        t.advance(29);
        t.restart();
        assert_eq!(queue.offers(), "");
        queue.delete(&a).ok();
        queue.hide(&b, 43_200 - 28).refused(INVALID, "beyond the limit");
        queue.hide(&b, 21).ok();
        for (seconds, due) in [(1, "D1"), (10, "C1"), (10, "B1")] {
            t.restart();
            t.advance(seconds);
            assert_eq!(bodies(&queue.consume()), due);
        }
        assert_eq!(queue.counts(), [0, 0, 0]);
    }
}

fn order_and_the_window_go_on(t: &Fixture) {
    let queue = t.fifo();
    let first = queue.send("A1", json!({})).ok();
    queue.consume();
    let second = queue.send("A2", json!({})).ok();
    t.restart();
    assert_eq!(queue.send("A1", json!({})).ok(), first);
    let third = queue.send("A3", json!({})).ok();
    assert!(text(&third["SequenceNumber"]) > text(&second["SequenceNumber"]));
    assert_eq!(queue.offers(), "A2 A3");
}

fn a_receive_can_be_retried(t: &Fixture) {
    let queue = t.fifo();
    queue.put("A1 A2");
    let attempt = || queue.receive(json!({ "ReceiveRequestAttemptId": "x" }));
    let first = attempt();
    assert_eq!(bodies(&first), "A1 A2");
    for _ in 0..2 {
        t.advance(20);
        t.restart();
        assert_eq!(attempt(), first);
    }
}

fn receives_go_on_counting_towards_the_dead_letter_queue(t: &Fixture) {
    let (queue, dead) = t.with_dead_letters("", 2);
    queue.put("A1");
    for _ in 0..2 {
        queue.fail("A1");
        t.restart();
    }
    assert_eq!(queue.offers(), "");
    assert_eq!(dead.consume()[0]["Attributes"]["DeadLetterQueueSourceArn"], queue.arn);
}

cases! {
    queues_keep_their_attributes_tags_and_policies,
    a_message_keeps_all_that_a_receiver_sees,
    leases_keep_their_deadlines_and_their_handles,
    order_and_the_window_go_on,
    a_receive_can_be_retried,
    receives_go_on_counting_towards_the_dead_letter_queue,
}
