"""Queues: their attributes, URLs, lists, tags and policies."""

import json

import pytest

from harness.client import refused
from harness.queue import Queue, bodies


def test_a_new_queue_has_the_defaults_of_sqs(queue, clock):
    now = f"{clock.advance(0):.0f}"
    fifo_only = {
        "FifoQueue": "true",
        "ContentBasedDeduplication": "false",
        "DeduplicationScope": "queue",
        "FifoThroughputLimit": "perQueue",
    }
    assert queue.attributes() == {
        "QueueArn": queue.arn,
        "CreatedTimestamp": now,
        "LastModifiedTimestamp": now,
        "ApproximateNumberOfMessages": "0",
        "ApproximateNumberOfMessagesNotVisible": "0",
        "ApproximateNumberOfMessagesDelayed": "0",
        "VisibilityTimeout": "30",
        "DelaySeconds": "0",
        "MessageRetentionPeriod": "345600",
        "MaximumMessageSize": "1048576",
        "ReceiveMessageWaitTimeSeconds": "0",
        "SqsManagedSseEnabled": "true",
        **(fifo_only if queue.is_fifo else {}),
    }


def test_creating_it_again_compares_only_the_attributes_given(sqs):
    queue = Queue(sqs, "jobs", VisibilityTimeout=5, DelaySeconds=1)
    assert Queue(sqs, "jobs", DelaySeconds=1).url == queue.url
    assert queue.attributes()["VisibilityTimeout"] == "5"


def test_a_refused_change_changes_nothing(standard):
    with refused("InvalidAttributeValue", "VisibilityTimeout"):
        standard.configure(DelaySeconds=5, VisibilityTimeout=43_201)
    with refused("InvalidAttributeName", "Unknown Attribute"):
        standard.configure(DelaySeconds=5, FifoQueue=False)
    assert standard.attributes()["DelaySeconds"] == "0"


def test_the_name_and_the_kind_must_agree(sqs):
    with refused("InvalidParameterValue", ".fifo"):
        sqs.create_queue(QueueName="jobs.fifo")
    with refused("InvalidParameterValue", ".fifo"):
        sqs.create_queue(QueueName="jobs", Attributes={"FifoQueue": "true"})
    assert "QueueUrls" not in sqs.list_queues()


@pytest.mark.flags("--region", "eu-west-2", "--account", "111122223333")
def test_a_url_has_the_host_that_the_client_called(server, connect):
    by_name = f"http://localhost:{server.port}"
    queue = Queue(connect(by_name), "jobs")
    assert queue.url == f"{by_name}/111122223333/jobs"
    assert queue.attributes()["QueueArn"] == "arn:aws:sqs:eu-west-2:111122223333:jobs"

    by_address = connect(server.url)
    assert by_address.list_queues()["QueueUrls"] == [f"{server.url}/111122223333/jobs"]
    by_address.send_message(QueueUrl=queue.url, MessageBody="a")
    assert bodies(queue.receive()) == ["a"]


def test_paginators_visit_each_queue_once(sqs):
    dead = Queue(sqs, "dead")
    urls = [Queue(sqs, f"q{n}", RedrivePolicy=dead.as_dead_letter_queue(3)).url for n in range(5)]
    for call, key, options in [
        ("list_queues", "QueueUrls", {"QueueNamePrefix": "q"}),
        ("list_dead_letter_source_queues", "queueUrls", {"QueueUrl": dead.url}),
    ]:
        pages = sqs.get_paginator(call).paginate(PaginationConfig={"PageSize": 2}, **options)
        assert [page[key] for page in pages] == [urls[:2], urls[2:4], urls[4:]]


def test_tags(sqs):
    sqs.create_queue(QueueName="jobs", tags={"team": "a", "Team": "b", "old": "c"})
    queue = Queue(sqs, "jobs")
    queue.tag_queue(Tags={"team": "<&>", "empty": ""})
    queue.untag_queue(TagKeys=["old", "unknown"])
    assert queue.list_queue_tags()["Tags"] == {"team": "<&>", "Team": "b", "empty": ""}


def test_a_permission_is_a_statement_of_the_policy(standard):
    standard.add_permission(Label="send", AWSAccountIds=["111122223333"], Actions=["SendMessage"])
    assert json.loads(standard.attributes()["Policy"])["Statement"] == [
        {
            "Sid": "send",
            "Effect": "Allow",
            "Principal": {"AWS": "arn:aws:iam::111122223333:root"},
            "Action": "SQS:SendMessage",
            "Resource": standard.arn,
        }
    ]
    standard.remove_permission(Label="send")
    assert "Policy" not in standard.attributes()


def test_a_purge_or_a_deletion_needs_no_wait(sqs, standard):
    standard.send_all("in flight", "visible")
    standard.receive(1)
    standard.send("delayed", DelaySeconds=900)
    standard.purge_queue()
    assert standard.counts() == (0, 0, 0)
    standard.purge_queue()
    standard.send("a")
    standard.delete_queue()
    assert Queue(sqs, standard.name).receive() == []


@pytest.mark.flags("--strict")
def test_a_strict_server_waits_a_minute_after_each(sqs, standard, fifo, clock):
    standard.purge_queue()
    fifo.delete_queue()
    clock.advance(59)
    with pytest.raises(sqs.exceptions.PurgeQueueInProgress):
        standard.purge_queue()
    with pytest.raises(sqs.exceptions.QueueDeletedRecently):
        Queue(sqs, fifo.name)
    clock.advance(1)
    standard.purge_queue()
    Queue(sqs, fifo.name)
