"""The AWS CLI."""

import json
import subprocess
import sys

import pytest


@pytest.fixture
def aws(server):
    def run(*arguments):
        # For SQS, version 1 of the CLI ignores AWS_ENDPOINT_URL.
        command = [sys.executable, "-m", "awscli", "--endpoint-url", server.url, "sqs", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        return json.loads(done.stdout or "{}")

    return run


@pytest.mark.flags("--access-key", "dummy:dummy")
def test_the_life_of_a_message(aws, sqs):
    attributes = "FifoQueue=true,ContentBasedDeduplication=true"
    url = aws("create-queue", "--queue-name", "jobs.fifo", "--attributes", attributes)["QueueUrl"]
    aws("send-message", "--queue-url", url, "--message-group-id", "A", "--message-body", "<\u00e9>")
    [message] = aws("receive-message", "--queue-url", url)["Messages"]
    assert message["Body"] == "<\u00e9>"
    aws("delete-message", "--queue-url", url, "--receipt-handle", message["ReceiptHandle"])
    counts = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]
    assert counts["ApproximateNumberOfMessagesNotVisible"] == "0"


def test_it_follows_pages(aws, standard, fifo):
    assert aws("list-queues", "--page-size", "1")["QueueUrls"] == [standard.url, fifo.url]


def test_an_error_is_named(aws):
    with pytest.raises(subprocess.CalledProcessError) as caught:
        aws("get-queue-url", "--queue-name", "missing")
    assert "(AWS.SimpleQueueService.NonExistentQueue)" in caught.value.stderr


def test_a_host_that_is_not_exempt_meets_the_dead_proxy(aws, monkeypatch):
    monkeypatch.delenv("no_proxy")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    with pytest.raises(subprocess.CalledProcessError) as caught:
        aws("list-queues")
    assert "Failed to connect to proxy" in caught.value.stderr
