"""Redrive policies and move tasks."""

import json

import pytest

from harness.client import refused
from harness.queue import Queue, bodies, receive_count
from harness.waiting import until


@pytest.fixture
def dead(sqs, queue):
    dead = Queue(sqs, f"dead-{queue.name}")
    queue.configure(RedrivePolicy=dead.as_dead_letter_queue(2))
    return dead


def fail_twice(queue):
    for count in (1, 2):
        [message] = queue.receive(1)
        assert receive_count(message) == count
        queue.hide(message, 0)
    return message


def last_task(dead):
    return dead.sqs.list_message_move_tasks(SourceArn=dead.arn)["Results"][0]


def test_a_message_moves_after_its_last_receive(queue, dead, clock):
    assert json.loads(queue.attributes()["RedrivePolicy"]) == dead.as_dead_letter_queue(2)
    queue.send("A1")
    failed = fail_twice(queue)
    assert queue.receive() == []

    [letter] = dead.receive()
    assert (letter["MessageId"], letter["Body"]) == (failed["MessageId"], "A1")
    assert letter["Attributes"]["DeadLetterQueueSourceArn"] == queue.arn
    assert receive_count(letter) == 3


@pytest.mark.parametrize("queue", ["fifo"], indirect=True)
def test_the_group_of_a_dead_letter_goes_on(queue, dead):
    queue.send_all("A1", "A2")
    assert fail_twice(queue)["Body"] == "A1"
    assert bodies(queue.receive()) == ["A2"]


def test_an_expiry_moves_it_with_no_further_receive(queue, dead, clock):
    queue.send("A1")
    for _ in range(2):
        assert bodies(queue.receive()) == ["A1"]
        clock.advance(30)
    until(lambda: dead.counts() == (1, 0, 0))
    assert queue.counts() == (0, 0, 0)


def test_a_redrive_is_never_dropped_as_a_duplicate(sqs, queue, dead, clock):
    queue.send("A1")
    ids = set()
    for _ in range(2):
        ids.add(fail_twice(queue)["MessageId"])
        assert (queue.counts(), dead.counts()) == ((0, 0, 0), (1, 0, 0))
        clock.advance(10)
        sqs.start_message_move_task(SourceArn=dead.arn)
        until(lambda: last_task(dead)["Status"] == "COMPLETED")
        assert last_task(dead)["ApproximateNumberOfMessagesMoved"] == 1
    [message] = queue.receive()
    assert (message["Body"], len(ids | {message["MessageId"]})) == ("A1", 3)


def test_a_move_task_keeps_its_rate_and_can_be_cancelled(sqs, queue, dead, clock):
    dead.send_all(*(f"A{n}" for n in range(10)))
    task = {"SourceArn": dead.arn, "DestinationArn": queue.arn, "MaxNumberOfMessagesPerSecond": 2}
    started_at = clock.advance(0)
    handle = sqs.start_message_move_task(**task)["TaskHandle"]
    with refused("InvalidParameterValue", "already a task running"):
        sqs.start_message_move_task(**task)

    clock.advance(2)
    until(lambda: last_task(dead)["ApproximateNumberOfMessagesMoved"])
    assert last_task(dead) == task | {
        "TaskHandle": handle,
        "Status": "RUNNING",
        "StartedTimestamp": started_at * 1000,
        "ApproximateNumberOfMessagesMoved": 4,
        "ApproximateNumberOfMessagesToMove": 10,
    }
    assert sqs.cancel_message_move_task(TaskHandle=handle)["ApproximateNumberOfMessagesMoved"] == 4
    assert last_task(dead)["Status"] == "CANCELLED"
    assert bodies(queue.drain()) == ["A0", "A1", "A2", "A3"]
    assert dead.counts() == (6, 0, 0)


def test_a_target_must_be_of_the_same_kind_and_allow_its_source(sqs, standard, fifo):
    with refused("InvalidParameterValue", "same type"):
        standard.configure(RedrivePolicy=fifo.as_dead_letter_queue(1))
    closed = Queue(sqs, "closed", RedriveAllowPolicy={"redrivePermission": "denyAll"})
    with refused("InvalidParameterValue", "RedriveAllowPolicy"):
        standard.configure(RedrivePolicy=closed.as_dead_letter_queue(1))
    with refused("InvalidParameterValue", "Dead Letter Queue"):
        sqs.start_message_move_task(SourceArn=closed.arn)
