"""The server against botocore's model of SQS: every action, and its errors as typed exceptions."""

import json

import boto3
import pytest

from harness import shapes
from harness.queue import Queue, numbered


def test_botocore_speaks_the_protocol_under_test(sqs, protocol):
    assert sqs.meta.service_model.protocol == protocol
    content_type = sqs.list_queues()["ResponseMetadata"]["HTTPHeaders"]["content-type"]
    assert ("xml" if protocol == "query" else "json") in content_type


def test_every_action_succeeds(sqs, clock):
    called = set()
    sqs.meta.events.register("after-call", lambda model, **_: called.add(model.name))

    dead = Queue(sqs, "dead")
    queue = Queue(sqs, "jobs")
    queue.configure(RedrivePolicy=dead.as_dead_letter_queue(5))
    assert sqs.get_queue_url(QueueName="jobs")["QueueUrl"] == queue.url
    assert sqs.list_queues()["QueueUrls"] == [dead.url, queue.url]
    assert dead.list_dead_letter_source_queues()["queueUrls"] == [queue.url]
    queue.tag_queue(Tags={"a": "1", "b": "2"})
    queue.untag_queue(TagKeys=["a"])
    assert queue.list_queue_tags()["Tags"] == {"b": "2"}
    queue.add_permission(Label="read", AWSAccountIds=["111122223333"], Actions=["ReceiveMessage"])
    queue.remove_permission(Label="read")

    queue.send("a")
    queue.send_all("b", "c", "d")
    a, b, c, d = queue.receive()
    queue.delete(a)
    queue.delete_message_batch(Entries=numbered([{"ReceiptHandle": b["ReceiptHandle"]}]))
    queue.hide(c, 60)
    release = {"ReceiptHandle": d["ReceiptHandle"], "VisibilityTimeout": 0}
    queue.change_message_visibility_batch(Entries=numbered([release]))
    assert queue.counts() == (1, 1, 0)
    queue.purge_queue()

    dead.send("e")
    task = sqs.start_message_move_task(
        SourceArn=dead.arn, DestinationArn=queue.arn, MaxNumberOfMessagesPerSecond=1
    )
    assert sqs.list_message_move_tasks(SourceArn=dead.arn)["Results"][0]["Status"] == "RUNNING"
    sqs.cancel_message_move_task(TaskHandle=task["TaskHandle"])
    queue.delete_queue()

    assert called == set(sqs.meta.service_model.operation_names)
    assert len(called) == 23


def send_batch(queue, *ids, body="x"):
    queue.send_message_batch(Entries=[{"Id": id, "MessageBody": body} for id in ids])


def recreate(queue):
    queue.delete_queue()
    Queue(queue.sqs, queue.name)


def permit(queue, actions):
    queue.add_permission(Label="many", AWSAccountIds=["111122223333"], Actions=actions)


LIST_VALUE = {"a": {"DataType": "String", "StringListValues": ["b"]}}
PREFIX = "AWS.SimpleQueueService."
ERRORS = {
    "BatchEntryIdsNotDistinct": (PREFIX + "*", 400, lambda q: send_batch(q, "a", "a")),
    "BatchRequestTooLong": (PREFIX + "*", 400, lambda q: send_batch(q, *"ab", body="x" * 600_000)),
    "EmptyBatchRequest": (PREFIX + "*", 400, send_batch),
    "InvalidAttributeName": ("*", 400, lambda q: q.configure(Colour="red")),
    "InvalidBatchEntryId": (PREFIX + "*", 400, lambda q: send_batch(q, "a.b")),
    "InvalidMessageContents": ("*", 400, lambda q: q.send("\0")),
    "OverLimit": ("*", 403, lambda q: permit(q, ["SendMessage"] * 8)),
    "PurgeQueueInProgress": (PREFIX + "*", 403, lambda q: [q.purge_queue(), q.purge_queue()]),
    "QueueDeletedRecently": (PREFIX + "*", 400, recreate),
    "QueueDoesNotExist": (PREFIX + "NonExistentQueue", 400, lambda q: q.send("a", QueueUrl="no")),
    "QueueNameExists": ("QueueAlreadyExists", 400, lambda q: Queue(q.sqs, q.name, DelaySeconds=1)),
    "ReceiptHandleIsInvalid": ("*", 404, lambda q: q.delete_message(ReceiptHandle="made-up")),
    "ResourceNotFoundException": (
        "*",
        404,
        lambda q: q.sqs.list_message_move_tasks(SourceArn=q.arn + "-gone"),
    ),
    "TooManyEntriesInBatchRequest": (PREFIX + "*", 400, lambda q: send_batch(q, *"abcdefghijk")),
    "UnsupportedOperation": (
        PREFIX + "*",
        400,
        lambda q: q.send("a", MessageAttributes=LIST_VALUE),
    ),
}


@pytest.mark.flags("--strict")
@pytest.mark.parametrize("name", ERRORS)
def test_an_error_is_raised_as_its_own_class(sqs, standard, name):
    code, status, provoke = ERRORS[name]
    with pytest.raises(getattr(sqs.exceptions, name)) as caught:
        provoke(standard)
    assert caught.value.response["Error"]["Code"] == code.replace("*", name)
    assert caught.value.response["Error"]["Message"]
    assert caught.value.response["ResponseMetadata"]["HTTPStatusCode"] == status


@pytest.mark.parametrize(
    ("right", "wrong"), [("MD5OfMessageBody", "Md5OfMessageBody"), ("true", "1")]
)
def test_the_shape_check_rejects_a_wrong_reply(sqs, standard, protocol, right, wrong):
    replies = []
    sqs.meta.events.register("after-call", lambda http_response, **_: replies.append(http_response))
    standard.send_message_batch(Entries=numbered([{"MessageBody": "a"}, {"MessageBody": "\0"}]))

    check = getattr(shapes, "check_json" if protocol == "json" else "check_xml")
    operation = sqs.meta.service_model.operation_model("SendMessageBatch")
    with pytest.raises(AssertionError, match=r"MD5OfMessageBody|Md5OfMessageBody|SenderFault"):
        check(operation, replies[0].text.replace(right, wrong).encode())


def test_the_resource_interface(server):
    sqs = boto3.resource("sqs", endpoint_url=server.url)
    sqs.create_queue(QueueName="jobs")
    queue = sqs.get_queue_by_name(QueueName="jobs")
    queue.send_message(MessageBody=json.dumps({"id": 7}))
    [message] = queue.receive_messages()
    assert json.loads(message.body) == {"id": 7}
    message.delete()
    assert queue.attributes["ApproximateNumberOfMessagesNotVisible"] == "0"
    assert list(sqs.queues.all()) == [queue]
