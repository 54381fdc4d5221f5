"""Bodies, attributes and their digests."""

import hashlib
import struct

import pytest

from harness.client import refused
from harness.queue import bodies, numbered

AWKWARD = " a\r\nb\rc\t<&> ]]> &amp; \"'\\ +%20 \u00e9\u0085\u2028\ufffd \U0001f980\n"
ATTRIBUTES = {
    "text": {"DataType": "String", "StringValue": AWKWARD},
    "text.labelled": {"DataType": "String.json", "StringValue": "{}"},
    "Bytes": {"DataType": "Binary.gzip", "BinaryValue": bytes(range(256))},
    "integer": {"DataType": "Number", "StringValue": "-42"},
    "long": {"DataType": "Number.big", "StringValue": "1234567890" * 3 + ".25"},
}


def digest_of(attributes):
    def framed(data):
        return struct.pack(">I", len(data)) + data

    digest = hashlib.md5()
    for name, attribute in sorted(attributes.items()):
        digest.update(framed(name.encode()) + framed(attribute["DataType"].encode()))
        if "BinaryValue" in attribute:
            digest.update(b"\2" + framed(attribute["BinaryValue"]))
        else:
            digest.update(b"\1" + framed(attribute["StringValue"].encode()))
    return digest.hexdigest()


@pytest.mark.parametrize("body", [AWKWARD, " ", "\r"], ids=["awkward", "space", "return"])
def test_a_body_comes_back_byte_for_byte(standard, body):
    sent = standard.send(body)
    [message] = standard.receive()
    assert (message["MessageId"], message["Body"]) == (sent["MessageId"], body)
    digest = hashlib.md5(body.encode()).hexdigest()
    assert message["MD5OfBody"] == sent["MD5OfMessageBody"] == digest


def test_the_largest_body_is_one_mebibyte(standard):
    # Each protocol escapes these, to three times their size.
    largest = "\u00e9" * (1 << 19)
    standard.send(largest)
    with refused("InvalidParameterValue", "must be shorter than"):
        standard.send(largest + "x")
    assert bodies(standard.receive()) == [largest]


def test_attributes_come_back_with_their_types_and_digest(queue):
    sent = queue.send("A1", MessageAttributes=ATTRIBUTES)
    [message] = queue.receive()
    assert message["MessageAttributes"] == ATTRIBUTES
    assert message["MD5OfMessageAttributes"] == digest_of(ATTRIBUTES)
    assert sent["MD5OfMessageAttributes"] == digest_of(ATTRIBUTES)


def test_only_the_attributes_that_are_asked_for_are_returned_and_digested(standard):
    standard.send("a", MessageAttributes=ATTRIBUTES)
    asked = {"MessageAttributeNames": ["text.*", "long"], "AttributeNames": ["SentTimestamp"]}
    [message] = standard.receive(VisibilityTimeout=0, **asked)
    assert set(message["MessageAttributes"]) == {"text", "text.labelled", "long"}
    assert message["MD5OfMessageAttributes"] == digest_of(message["MessageAttributes"])
    assert set(message["Attributes"]) == {"SentTimestamp"}

    [bare] = standard.receive_message()["Messages"]
    assert set(bare) == {"MessageId", "ReceiptHandle", "MD5OfBody", "Body"}


def test_a_number_is_digested_as_sent_and_received_normalised(standard):
    price = {"price": {"DataType": "Number", "StringValue": "01.50"}}
    assert standard.send("a", MessageAttributes=price)["MD5OfMessageAttributes"] == digest_of(price)
    [message] = standard.receive()
    assert message["MessageAttributes"]["price"]["StringValue"] == "1.5"
    assert message["MD5OfMessageAttributes"] == digest_of(message["MessageAttributes"])


def test_system_attributes(fifo, clock):
    trace = {"AWSTraceHeader": {"DataType": "String", "StringValue": "Root=1-5759e988-bd862e3f"}}
    sent_at = clock.advance(0)
    sent = fifo.send("A1", MessageSystemAttributes=trace)
    assert sent["MD5OfMessageSystemAttributes"] == digest_of(trace)
    received_at = clock.advance(2)
    [message] = fifo.receive()
    assert "MessageAttributes" not in message
    assert message["Attributes"] == {
        "SenderId": "000000000000",
        "SentTimestamp": f"{sent_at * 1000:.0f}",
        "ApproximateFirstReceiveTimestamp": f"{received_at * 1000:.0f}",
        "ApproximateReceiveCount": "1",
        "SequenceNumber": sent["SequenceNumber"],
        "MessageDeduplicationId": "A1",
        "MessageGroupId": "A",
        "AWSTraceHeader": trace["AWSTraceHeader"]["StringValue"],
    }


def test_a_group_on_a_standard_queue_blocks_nothing(standard):
    for body in "ab":
        standard.send(body, MessageGroupId="tenant")
        [message] = standard.receive()
        assert (message["Body"], message["Attributes"]["MessageGroupId"]) == (body, "tenant")


def test_a_bad_entry_fails_alone(standard):
    standard.configure(MaximumMessageSize=1024)
    entries = numbered({"MessageBody": body} for body in ("a", "\0", "x" * 1025, "", "b"))
    reply = standard.send_message_batch(Entries=entries)
    assert [entry["Id"] for entry in reply["Successful"]] == ["0", "4"]
    assert [(entry["Id"], entry["Code"], entry["SenderFault"]) for entry in reply["Failed"]] == [
        ("1", "InvalidMessageContents", True),
        ("2", "InvalidParameterValue", True),
        ("3", "EmptyValue", True),
    ]
    assert bodies(standard.receive()) == ["a", "b"]


def test_parameters_out_of_range_are_refused(standard):
    with refused("MissingParameter", "MessageBody"):
        standard.send("")
    with refused("InvalidParameterValue", "DelaySeconds"):
        standard.send("a", DelaySeconds=901)
    with refused("InvalidParameterValue", "MaxNumberOfMessages"):
        standard.receive(11)
    with refused("InvalidParameterValue", "WaitTimeSeconds"):
        standard.receive(WaitTimeSeconds=21)
    with refused("InvalidParameterValue", "AWS.mine"):
        standard.send("a", MessageAttributes={"AWS.mine": ATTRIBUTES["integer"]})


@pytest.mark.flags("--max-backlog-bytes", "4096")
def test_a_full_queue_refuses_sends_until_it_has_room(standard):
    standard.send("a" * 3000)
    with refused("OverLimit", "--max-backlog-bytes", status=403):
        standard.send("b" * 3000)
    assert len(standard.drain()) == 1
    standard.send("b" * 3000)
