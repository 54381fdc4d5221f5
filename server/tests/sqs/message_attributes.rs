//! The user's attributes of a message, and the system's.

use crate::harness::*;

const DIGEST: &str = "MD5OfMessageAttributes";
/// Of the one attribute `a`, the `String` `b`.
const DIGEST_OF_A: &str = "bef8bf215374a0a228d67533b1a488be";

fn typed(data_type: &str, value: &str) -> Value {
    let field = if data_type.starts_with("Binary") { "BinaryValue" } else { "StringValue" };
    json!({ "DataType": data_type, field: value })
}

fn send(queue: &Queue, attributes: &Value) -> Reply {
    queue.send("A1", json!({ "MessageAttributes": attributes }))
}

fn the_digests_match_known_vectors(t: &Fixture) {
    let queue = t.standard();
    let mixed = json!({
        "Beta": typed("Binary", "AAH/"),
        "alpha": typed("String", "é"),
        "zeta": typed("Number.int", "42"),
    });
    let timestamp = json!({ "timestamp": typed("Number", "1493147359900") });
    for (attributes, digest) in [
        (json!({ "a": typed("String", "b") }), DIGEST_OF_A),
        (timestamp, "235c5c510d26fb653d073faed50ae77c"),
        (mixed, "ab7cd688bafdd7a3d0551cb135c90900"),
    ] {
        assert_eq!(send(&queue, &attributes).ok()[DIGEST], digest);
        let [message] = queue.take("A1");
        assert_eq!((&message["MessageAttributes"], text(&message[DIGEST])), (&attributes, digest));
    }
}

fn ten_of_every_type_come_back_as_they_were_sent(t: &Fixture) {
    let queue = t.standard();
    let mut attributes = json!({
        "n".repeat(256): typed(&format!("String.{}", "t".repeat(249)), "a\r\n<&>"),
        "a.b-c_D9": typed("String", "42"),
        "größe": typed("Binary.png", "AA=="),
        "AWS": typed("Number", "-9223372036854775809"),
        "AWSome.x": typed("Number", &"9".repeat(38)),
        "Value": typed("Number.float", "0.1"),
        "Attributes": typed("Number", "0.10000000000000000001"),
        "1": typed("String.a.b", "true"),
        "y": typed("Number", "0"),
        "z": typed("String", " "),
    });
    let sent = send(&queue, &attributes).ok();
    let [message] = queue.take("A1");
    assert_eq!((&message["MessageAttributes"], &message[DIGEST]), (&attributes, &sent[DIGEST]));
    attributes["eleventh"] = typed("String", "x");
    send(&queue, &attributes).refused(INVALID, "exceeds the allowed maximum [10]");
}

fn a_number_is_hashed_as_sent_and_received_normalised(t: &Fixture) {
    let queue = t.standard();
    let number = |text| json!({ "n": typed("Number", text) });
    let [padded, normal] = ["1.50", "1.5"].map(|text| send(&queue, &number(text)).ok());
    assert_ne!(padded[DIGEST], normal[DIGEST]);
    let [message] = queue.take("A1");
    assert_eq!(
        (&message["MessageAttributes"], &message[DIGEST]),
        (&number("1.5"), &normal[DIGEST])
    );
}

fn a_bad_attribute_is_refused(t: &Fixture) {
    let queue = t.standard();
    for name in ["", ".a", "a.", "a..b", "a b", "a*", "aWs.a", "AMAZON.a", &"n".repeat(257)] {
        send(&queue, &json!({ name: typed("String", "x") })).refused(INVALID, "attribute");
    }
    for value in [
        typed("", "x"),
        typed("string", "x"),
        typed("Strings", "x"),
        typed("String.", "x"),
        typed(&format!("String.{}", "t".repeat(250)), "x"),
        typed("String", ""),
        typed("String", "\0"),
        typed("Binary", ""),
        typed("Number", "one"),
        typed("Number", "1e127"),
        json!({ "StringValue": "x" }),
        json!({ "DataType": "Binary", "StringValue": "x" }),
        json!({ "DataType": "String", "StringValue": "x", "BinaryValue": "AA==" }),
    ] {
        send(&queue, &json!({ "a": value })).refused(INVALID, "attribute \"a\"");
    }
    send(&queue, &json!({ "a": { "DataType": "String", "StringListValues": ["x"] } }))
        .refused("AWS.SimpleQueueService.UnsupportedOperation", "list values");
    assert_eq!(queue.counts(), [0, 0, 0]);
}

fn a_receive_gets_and_hashes_only_those_that_it_asks_for(t: &Fixture) {
    let queue = t.create("jobs", json!({ "VisibilityTimeout": "0" }));
    let b = typed("String", "b");
    send(&queue, &json!({ "a": b, "Hello": typed("String.x", "b"), "Help.me": b })).ok();
    let receive =
        |patterns: &[&str]| queue.receive(json!({ "MessageAttributeNames": patterns })).remove(0);
    let names = |patterns: &[&str]| {
        let message = receive(patterns);
        assert_eq!(message.get(DIGEST).is_some(), message.get("MessageAttributes").is_some());
        let names = message["MessageAttributes"].as_object().into_iter().flatten();
        Vec::from_iter(names.map(|(name, _)| name.as_str())).join(" ")
    };
    for all in ["All", "*", ".*"] {
        assert_eq!(names(&[all]), "Hello Help.me a");
    }
    assert_eq!(names(&["Hel.*"]), "Hello Help.me");
    assert_eq!(names(&["Hello", "a", "absent"]), "Hello a");
    assert_eq!(names(&["Hel", "A", "all", "a b", "AWS.*"]), "");
    assert_eq!(names(&[]), "");
    assert_eq!(receive(&["a"])[DIGEST], DIGEST_OF_A);
}

fn system_attributes_tell_a_messages_history(t: &Fixture) {
    let millis = |seconds: u64| ((START + seconds) * 1000).to_string();
    let (standard, fifo) = (t.standard(), t.fifo());
    standard.call("SendMessage", json!({ "MessageBody": "A1" })).ok();
    let sent = fifo.send("A1", json!({})).ok();
    t.advance(2);
    standard.fail("A1");
    fifo.fail("A1");
    t.advance(3);
    let mut expected = json!({
        "SenderId": "000000000000",
        "SentTimestamp": millis(0),
        "ApproximateFirstReceiveTimestamp": millis(2),
        "ApproximateReceiveCount": "2",
    });
    assert_eq!(standard.consume()[0]["Attributes"], expected);
    expected["SequenceNumber"] = sent["SequenceNumber"].clone();
    expected["MessageGroupId"] = json!("A");
    expected["MessageDeduplicationId"] = json!("A1");
    assert_eq!(fifo.consume()[0]["Attributes"], expected);
}

fn both_ways_of_asking_for_system_attributes_add_up(t: &Fixture) {
    let queue = t.fifo();
    queue.put("A1");
    let asked = json!({
        "AttributeNames": ["MessageGroupId", "Colour"],
        "MessageSystemAttributeNames": ["ApproximateReceiveCount", "AWSTraceHeader"],
    });
    let expected = json!({ "MessageGroupId": "A", "ApproximateReceiveCount": "1" });
    assert_eq!(queue.receive(asked)[0]["Attributes"], expected);
}

fn a_trace_header_comes_from_the_message_or_else_the_request(t: &Fixture) {
    let queue = t.standard();
    let send = |system: Value| {
        let input = json!({ "QueueUrl": queue.url, "MessageBody": "A1", "MessageSystemAttributes": system });
        t.client().call_at("/", &[("X-Amzn-Trace-Id", "Root=request")], "SendMessage", &input)
    };
    let own = send(json!({ "AWSTraceHeader": typed("String", "Root=own") })).ok();
    assert_eq!(own["MD5OfMessageSystemAttributes"], "b473b8886b8f365ec04d1ff199e04320");
    assert_eq!(send(json!({})).ok().get("MD5OfMessageSystemAttributes"), None);
    for (message, header) in queue.take::<2>("A1 A1").iter().zip(["Root=own", "Root=request"]) {
        assert_eq!(message["Attributes"]["AWSTraceHeader"], header);
        assert_eq!(message.get("MessageAttributes"), None);
    }
    send(json!({ "SenderId": typed("String", "me") })).refused(INVALID, "Only AWSTraceHeader");
    send(json!({ "AWSTraceHeader": typed("Number", "1") })).refused(INVALID, "String");
}

cases! {
    the_digests_match_known_vectors,
    ten_of_every_type_come_back_as_they_were_sent,
    a_number_is_hashed_as_sent_and_received_normalised,
    a_bad_attribute_is_refused,
    a_receive_gets_and_hashes_only_those_that_it_asks_for,
    system_attributes_tell_a_messages_history,
    both_ways_of_asking_for_system_attributes_add_up,
    a_trace_header_comes_from_the_message_or_else_the_request,
}
