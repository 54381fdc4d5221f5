"""Groups of a FIFO queue: what blocks one, and what never does."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from threading import Barrier

import pytest

from harness.queue import bodies, numbered


def test_a_group_is_blocked_until_its_head_is_deleted(fifo, clock):
    fifo.send("A1")
    [head] = fifo.receive()
    fifo.send("A2")
    assert fifo.receive() == []
    assert fifo.counts() == (1, 1, 0)
    fifo.delete(head)
    assert bodies(fifo.receive()) == ["A2"]


def test_one_of_eight_receivers_gets_the_head(fifo):
    fifo.send_all(*(f"A{n}" for n in range(1, 21)))
    together = Barrier(8)

    def receive(_):
        together.wait()
        return bodies(fifo.receive(1))

    with ThreadPoolExecutor(8) as threads:
        assert sorted(threads.map(receive, range(8))) == [[]] * 7 + [["A1"]]


def test_a_receive_empties_one_group_before_it_takes_from_another(fifo):
    fifo.send_all("A1", "B1", "A2", "A3")
    assert bodies(fifo.receive()) == ["A1", "A2", "A3", "B1"]


@pytest.mark.parametrize("extended", range(3))
def test_a_group_yields_only_what_is_ahead_of_an_extended_message(fifo, clock, extended):
    run = ["A1", "A2", "A3"]
    fifo.send_all(*run)
    fifo.hide(fifo.receive(VisibilityTimeout=10)[extended], 15)
    clock.advance(12)
    ahead = fifo.receive()
    assert bodies(ahead) == run[:extended]
    fifo.delete(*ahead)
    clock.advance(4)
    assert bodies(fifo.receive()) == run[extended:]


def test_batches_sent_at_one_instant_keep_their_order(fifo, clock):
    sent = [f"A{n}" for n in range(100)]
    fifo.send_all(*sent)
    messages = fifo.drain()
    assert bodies(messages) == sent
    numbers = [int(message["Attributes"]["SequenceNumber"]) for message in messages]
    assert numbers == sorted(set(numbers))


def test_a_retry_keeps_its_place_and_delays_no_other_group(fifo, clock):
    fifo.send_all("A1", "A2", "A3", "B1")
    seen = []
    for _ in range(2):
        [head] = fifo.receive(1)
        fifo.hide(head, 1)
        seen += bodies([head, *fifo.drain()])
        clock.advance(1)
    assert seen + bodies(fifo.drain()) == ["A1", "B1", "A1", "A1", "A2", "A3"]


def test_a_blocked_group_of_130_000_starves_no_other(server, fifo, clock):
    def load(batches):
        # Through botocore this would take a minute.
        headers = {
            "Content-Type": "application/x-amz-json-1.0",
            "X-Amz-Target": "AmazonSQS.SendMessageBatch",
        }
        with closing(HTTPConnection("127.0.0.1", server.port)) as connection:
            for batch in batches:
                entries = numbered(fifo.entry(f"A{batch}-{n}") for n in range(10))
                request = json.dumps({"QueueUrl": fifo.url, "Entries": entries}).encode()
                connection.request("POST", "/", request, headers)
                connection.getresponse().read()

    with ThreadPoolExecutor(16) as threads:
        list(threads.map(load, (range(first, 13_000, 16) for first in range(16))))
    assert len(fifo.receive(1)) == 1
    assert fifo.counts() == (129_999, 1, 0)
    fifo.send("B1")
    assert bodies(fifo.receive()) == ["B1"]
