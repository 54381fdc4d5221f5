"""The 5-minute window."""

import hashlib

import pytest

from harness.client import refused
from harness.queue import Queue, bodies, numbered


def test_the_window_outlasts_a_delete_and_is_not_restarted_by_a_duplicate(fifo, clock):
    fifo.send("A1")
    assert bodies(fifo.drain()) == ["A1"]
    clock.advance(299)
    fifo.send("A1")
    assert fifo.receive() == []
    clock.advance(2)
    fifo.send("A1")
    assert bodies(fifo.receive()) == ["A1"]


def test_a_duplicate_gets_the_first_identity_and_its_own_digest(fifo):
    first = fifo.send("A1", MessageDeduplicationId="x")
    second = fifo.send("A2", MessageDeduplicationId="x")
    assert second["MessageId"] == first["MessageId"]
    assert second["SequenceNumber"] == first["SequenceNumber"]
    assert second["MD5OfMessageBody"] == hashlib.md5(b"A2").hexdigest()
    assert bodies(fifo.drain()) == ["A1"]


def test_duplicates_in_one_batch_all_succeed(fifo):
    entries = numbered(fifo.entry(body) | {"MessageDeduplicationId": "x"} for body in ("A1", "A2"))
    first, second = fifo.send_message_batch(Entries=entries)["Successful"]
    assert first["MessageId"] == second["MessageId"]
    assert bodies(fifo.drain()) == ["A1"]


@pytest.mark.parametrize(("scope", "groups"), [("queue", ["A"]), ("messageGroup", ["A", "B"])])
def test_the_scope_decides_whether_groups_share_ids(sqs, scope, groups):
    queue = Queue(sqs, "jobs.fifo", ContentBasedDeduplication=True, DeduplicationScope=scope)
    for group in "AB":
        queue.send_message(MessageBody="same", MessageGroupId=group)
    assert [message["Attributes"]["MessageGroupId"] for message in queue.drain()] == groups


def test_a_content_id_is_the_sha256_of_the_body(sqs):
    queue = Queue(sqs, "jobs.fifo", ContentBasedDeduplication=True)
    digest = hashlib.sha256(b"A1").hexdigest()
    queue.send_message(MessageBody="A1", MessageGroupId="A")
    queue.send("A2", MessageDeduplicationId=digest)
    [message] = queue.drain()
    assert message["Attributes"]["MessageDeduplicationId"] == digest


def test_a_purge_forgets_the_ids(fifo):
    fifo.send("A1")
    fifo.purge_queue()
    assert fifo.receive() == []
    fifo.send("A1")
    assert bodies(fifo.receive()) == ["A1"]


def test_a_fifo_send_needs_both_ids(fifo):
    with refused("MissingParameter", "MessageGroupId"):
        fifo.send_message(MessageBody="a", MessageDeduplicationId="x")
    with refused("InvalidParameterValue", "ContentBasedDeduplication"):
        fifo.send_message(MessageBody="a", MessageGroupId="A")
    with refused("InvalidParameterValue", "MessageGroupId"):
        fifo.send_message_batch(Entries=numbered([fifo.entry("A1"), {"MessageBody": "a"}]))
    assert fifo.receive() == []
