//! Queues and messages that pass between the library and SQS clients.

use std::time::Duration;

use laneq::{AttributeValue, Bytes, Message, QueueConfig};

use crate::harness::*;

fn create(t: &Fixture, name: &str, config: QueueConfig) -> laneq::Queue {
    wait(t.broker().create_queue(name, config)).unwrap()
}

fn every_queue_of_the_library_has_a_name_in_sqs(t: &Fixture) {
    let long = "n".repeat(100);
    for (name, config, public) in [
        ("plain", QueueConfig::standard(), "plain".to_owned()),
        ("orders", QueueConfig::fifo(), "orders.fifo".into()),
        ("named.fifo", QueueConfig::fifo(), "named.fifo".into()),
        ("eu/büro", QueueConfig::fifo(), "eu_b_ro--x8411ab8abd035eca.fifo".into()),
        ("not.fifo", QueueConfig::standard(), "not_fifo--x333a9717dfa8f392".into()),
        (&long, QueueConfig::standard(), format!("{}--x4e9d823140bd9805", &long[..48])),
    ] {
        wait(create(t, name, config).send(Message::new("A1").group("A"))).unwrap();
        let queue = t.queue(&public);
        assert_eq!(t.call("ListQueues", json!({})).ok()["QueueUrls"], json!([queue.url]));
        assert_eq!((text(&queue.attributes()["QueueArn"]), &*queue.offers()), (&*queue.arn, "A1"));
        queue.call("DeleteQueue", json!({})).ok();
        assert!(wait(t.broker().queue(name)).is_err());
    }
}

fn a_client_cannot_take_over_the_name_of_another_kind_of_queue(t: &Fixture) {
    let direct = create(t, "orders", QueueConfig::fifo());
    t.call("GetQueueUrl", json!({ "QueueName": "orders" })).refused(NO_QUEUE, "");
    t.call("CreateQueue", json!({ "QueueName": "orders" })).refused("QueueAlreadyExists", "kind");
    t.create("orders.fifo", json!({})).put("A1");
    assert_eq!(wait(direct.receive()).unwrap().body(), "A1");
}

fn settings_that_sqs_lacks_are_shown_at_its_limits_and_kept(t: &Fixture) {
    let config = QueueConfig::fifo().visibility_timeout(None).max_body_bytes(1 << 30).hold_after(3);
    let direct = create(t, "orders", config.label("owner", "billing"));
    let queue = t.queue("orders.fifo");
    let shown = ["VisibilityTimeout", "MessageRetentionPeriod", "MaximumMessageSize"];
    assert_eq!(shown.map(|name| queue.attributes()[name].take()), ["43200", "1209600", "1048576"]);
    assert_eq!(queue.tags(), Value::Null);

    let before = wait(direct.config()).unwrap();
    queue.set(json!({ "DelaySeconds": "5", "RedrivePolicy": "" })).ok();
    let after = wait(direct.config()).unwrap().without_label("sqs.LastModifiedTimestamp");
    assert_eq!(after, before.delay(Duration::from_secs(5)));
}

fn a_program_that_declares_a_queue_keeps_what_clients_have_set(t: &Fixture) {
    let (queue, _) = t.with_dead_letters(".fifo", 3);
    queue.call("TagQueue", json!({ "Tags": { "team": "billing" } })).ok();
    let before = (queue.attributes(), queue.tags());
    create(t, "jobs.fifo", QueueConfig::fifo());
    assert_eq!((queue.attributes(), queue.tags()), before);
}

fn one_body_sent_through_each_side_is_delivered_once(t: &Fixture) {
    t.create("theirs.fifo", json!({ "ContentBasedDeduplication": "true" }));
    for name in ["theirs.fifo", "ours.fifo"] {
        let direct = create(t, name, QueueConfig::fifo().content_dedup(true));
        let first = wait(direct.send(Message::new("abc").group("A"))).unwrap();
        let retry = json!({ "MessageBody": "abc", "MessageGroupId": "A" });
        let second = t.queue(name).call("SendMessage", retry).ok();
        assert_eq!(second["MessageId"], first.id().to_string());
    }
}

fn a_group_that_the_library_holds_on_purpose_stays_held(t: &Fixture) {
    create(t, "orders", QueueConfig::fifo().hold_after(1));
    let queue = t.queue("orders.fifo");
    queue.put("A1");
    queue.fail("A1");
    queue.set(json!({ "RedrivePolicy": "" })).ok();
    t.advance(3600);
    assert_eq!(queue.offers(), "");
}

fn a_dead_letter_queue_of_the_library_goes_by_its_name_in_sqs(t: &Fixture) {
    create(t, "dead", QueueConfig::fifo());
    create(t, "orders", QueueConfig::fifo().dead_letter_after(1, "dead"));
    let (queue, dead) = (t.queue("orders.fifo"), t.queue("dead.fifo"));
    assert_eq!(queue.policy("RedrivePolicy")["deadLetterTargetArn"], dead.arn);
    queue.set(dead.as_target(2)).ok();
    queue.put("A1");
    queue.fail("A1 A1");
    assert_eq!(dead.consume()[0]["Attributes"]["DeadLetterQueueSourceArn"], queue.arn);
}

fn a_body_that_sqs_cannot_hold_comes_as_base64_and_says_so(t: &Fixture) {
    let direct = create(t, "jobs", QueueConfig::standard());
    let marked = json!({ "laneq.encoding": { "DataType": "String", "StringValue": "base64" } });
    for (body, shown, attributes) in
        [(&b"\xFF\xFE"[..], "//4=", &marked), (b"a\0", "YQA=", &marked), (b"", "", &Value::Null)]
    {
        wait(direct.send(Message::new(body))).unwrap();
        let message = t.queue("jobs").call("ReceiveMessage", json!({})).ok()["Messages"][0].take();
        assert_eq!((text(&message["Body"]), &message["MessageAttributes"]), (shown, attributes));
    }
}

fn the_librarys_attributes_get_the_nearest_type(t: &Fixture) {
    let message = Message::new("A1")
        .group("a\0b")
        .attribute("text", "é")
        .attribute("integer", -7)
        .attribute("float", 2.5)
        .attribute("infinite", f64::INFINITY)
        .attribute("flag", true)
        .attribute("bytes", Bytes::from_static(&[0, 1, 255]))
        .attribute("control", "\0")
        .attribute("empty", "");
    wait(create(t, "jobs", QueueConfig::fifo()).send(message)).unwrap();
    let [message] = t.queue("jobs.fifo").take("A1");
    let expected = json!({
        "text": { "DataType": "String", "StringValue": "é" },
        "integer": { "DataType": "Number", "StringValue": "-7" },
        "float": { "DataType": "Number", "StringValue": "2.5" },
        "infinite": { "DataType": "String", "StringValue": "inf" },
        "flag": { "DataType": "String", "StringValue": "true" },
        "bytes": { "DataType": "Binary", "BinaryValue": "AAH/" },
        "control": { "DataType": "Binary", "BinaryValue": "AA==" },
    });
    assert_eq!(message["MessageAttributes"], expected);
    assert_eq!(message["Attributes"]["MessageGroupId"], "a\u{FFFD}b");
}

fn the_library_receives_what_a_client_sent(t: &Fixture) {
    let queue = t.create("jobs.fifo", json!({ "VisibilityTimeout": "7" }));
    let attributes = json!({
        "bytes": { "DataType": "Binary", "BinaryValue": "AAH/" },
        "float": { "DataType": "Number", "StringValue": "2.50" },
        "integer": { "DataType": "Number", "StringValue": "7" },
        "text": { "DataType": "String", "StringValue": "7" },
    });
    let sent = queue.send("A1", json!({ "MessageAttributes": attributes })).ok();
    let direct = wait(t.broker().queue("jobs.fifo")).unwrap();
    let timeout = wait(direct.config()).unwrap().get_visibility_timeout();
    assert_eq!(timeout, Some(Duration::from_secs(7)));
    assert!(
        wait(direct.send(Message::new("B1").group("B").dedup_id("A1"))).unwrap().is_duplicate()
    );

    let delivery = wait(direct.receive()).unwrap();
    assert_eq!(sent["MessageId"], delivery.id().to_string());
    assert_eq!((&**delivery.body(), delivery.group()), (&b"A1"[..], "A"));
    let expected: [AttributeValue; 4] =
        [Bytes::from_static(&[0, 1, 255]).into(), 2.5.into(), 7.into(), "7".into()];
    assert_eq!(Vec::from_iter(delivery.attributes().map(|(_, value)| value.clone())), expected);
    wait(delivery.ack()).unwrap();
    assert_eq!(queue.counts(), [0, 0, 0]);
}

cases! {
    every_queue_of_the_library_has_a_name_in_sqs,
    a_client_cannot_take_over_the_name_of_another_kind_of_queue,
    settings_that_sqs_lacks_are_shown_at_its_limits_and_kept,
    a_program_that_declares_a_queue_keeps_what_clients_have_set,
    one_body_sent_through_each_side_is_delivered_once,
    a_group_that_the_library_holds_on_purpose_stays_held,
    a_dead_letter_queue_of_the_library_goes_by_its_name_in_sqs,
    a_body_that_sqs_cannot_hold_comes_as_base64_and_says_so,
    the_librarys_attributes_get_the_nearest_type,
    the_library_receives_what_a_client_sent,
}
