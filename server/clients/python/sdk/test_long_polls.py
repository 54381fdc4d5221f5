"""What wakes a waiting receive. With the clock stopped, one that is not woken fails its test."""

import pytest
from botocore.config import Config
from botocore.exceptions import ReadTimeoutError

from harness.queue import bodies, receive_count
from harness.waiting import long_poll, until


def test_a_send_wakes_it(queue, clock):
    poll = long_poll(queue, WaitTimeSeconds=20)
    queue.send("A1")
    assert bodies(poll.result()) == ["A1"]


def test_an_expiry_wakes_it(queue, clock):
    queue.send("A1")
    queue.receive(VisibilityTimeout=5)
    poll = long_poll(queue, WaitTimeSeconds=20)
    clock.advance(5)
    assert bodies(poll.result()) == ["A1"]


def test_a_release_wakes_it(queue, clock):
    queue.send("A1")
    [message] = queue.receive()
    poll = long_poll(queue, WaitTimeSeconds=20)
    queue.hide(message, 0)
    assert bodies(poll.result()) == ["A1"]


def test_the_delete_of_a_head_wakes_it(fifo, clock):
    fifo.send_all("A1", "A2")
    [head] = fifo.receive(1)
    poll = long_poll(fifo, WaitTimeSeconds=20)
    fifo.delete(head)
    assert bodies(poll.result()) == ["A2"]


def test_the_end_of_a_delay_wakes_it(queue, clock):
    queue.configure(DelaySeconds=5)
    queue.send("A1")
    poll = long_poll(queue, WaitTimeSeconds=20)
    clock.advance(5)
    assert bodies(poll.result()) == ["A1"]


def test_the_wait_of_the_queue_applies_unless_one_is_given(standard, clock):
    standard.configure(ReceiveMessageWaitTimeSeconds=10)
    assert standard.receive(WaitTimeSeconds=0) == []
    poll = long_poll(standard)
    until(lambda: clock.advance(10) and poll.done())
    assert poll.result() == []


def test_a_poll_whose_client_has_gone_takes_no_message(server, connect, queue):
    impatient = connect(server.url, config=Config(read_timeout=0.2))
    with pytest.raises(ReadTimeoutError):
        impatient.receive_message(QueueUrl=queue.url, WaitTimeSeconds=20)
    queue.send("A1")
    [message] = queue.receive()
    assert receive_count(message) == 1
